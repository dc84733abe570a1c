package notify

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/version"
)

const (
	requestLimit = 15 * time.Second
	maxRedirects = 5
)

// web follows a redirect only on the same server, as the URL is a secret, and
// only with the same method, as a POST that became a GET would deliver nothing.
var web = &http.Client{CheckRedirect: func(next *http.Request, via []*http.Request) error {
	first := via[0]
	if len(via) > maxRedirects || next.Method != first.Method || next.URL.Scheme != first.URL.Scheme || next.URL.Host != first.URL.Host {
		return http.ErrUseLastResponse
	}
	return nil
}}

func post(ctx context.Context, address config.Secret, m Message) error {
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return request(ctx, http.MethodPost, address, body)
}

func ping(ctx context.Context, address config.Secret) error {
	return request(ctx, http.MethodGet, address, nil)
}

func request(ctx context.Context, method string, address config.Secret, body []byte) error {
	url, err := address.Resolve()
	if err != nil {
		return err
	}
	url = strings.TrimSpace(url)
	if err := config.CheckAddress(url); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return withoutAddress(err)
	}
	req.Close = true
	req.Header.Set("User-Agent", "gems/"+version.String())
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := web.Do(req)
	if err != nil {
		return withoutAddress(err)
	}
	_ = resp.Body.Close() // It is not read, as it may repeat the URL.
	switch code := resp.StatusCode; code / 100 {
	case 2:
		return nil
	case 3:
		return fmt.Errorf("the server redirects with %d, which is not safe to follow; give the final URL", code)
	default:
		return fmt.Errorf("the server answered %d %s; check the URL and the service", code, http.StatusText(code))
	}
}

// withoutAddress retells an error of net/http. Those quote the URL, and even its host can be the token.
func withoutAddress(err error) error {
	if errors.Is(err, context.Canceled) {
		return context.Canceled
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the server gave no answer (%w); it has to within %s", context.DeadlineExceeded, requestLimit)
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return fmt.Errorf("%w; check the URL and the network", errno)
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("the server's name could not be looked up; check the URL and the network")
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return errors.New("the server's certificate is not trusted; check the URL, or name its authority in $SSL_CERT_FILE")
	}
	return errors.New("the server gave no valid answer; check the URL, and whether it takes http or https")
}
