package s3

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gems-archive/gems/internal/store"
)

const (
	connectTimeout = 30 * time.Second
	// Servers drop idle connections after 20 s or so, and an upload that meets
	// such a close cannot be replayed.
	idleTimeout = 15 * time.Second
	// A server that refuses a large upload hangs up in mid-body, and its reason
	// is lost. So those ask first.
	askFirstFrom = 1 << 20
	// A document's root element, and an error's code, are within this many bytes of its start.
	documentHead = 512
)

var errNotS3 = errors.New("the endpoint answers like a web console or proxy, not like S3; set endpoint to the S3 API's address and port")

// redirect is an answer that points elsewhere. It is never followed.
type redirect struct {
	status int
	region string
}

func (r redirect) Error() string {
	return fmt.Sprintf("the endpoint answered with a redirect (%d), which gems does not follow; set endpoint and region to the bucket's own", r.status)
}

// transport stops answers that the S3 library would mistake for real ones.
type transport struct {
	inner *http.Transport
	// versioned is set once the bucket is known to keep versions.
	versioned atomic.Bool
	// checksSHA256 says that the server is of a kind that refuses an upload which
	// does not match its SHA-256, and checksChecksums that it takes that as a checksum too.
	checksSHA256, checksChecksums atomic.Bool
	// onAWS is set once the server has called itself that.
	onAWS  atomic.Bool
	caFile string
	// trusting guards the loading of caFile.
	trusting sync.Mutex
}

func newTransport(connections int, caFile string) *transport {
	return &transport{caFile: caFile, inner: &http.Transport{
		TLSClientConfig:       &tls.Config{},
		DialContext:           (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout:   connectTimeout,
		ExpectContinueTimeout: time.Second,
		IdleConnTimeout:       idleTimeout,
		MaxIdleConnsPerHost:   2 * connections,
		DisableCompression:    true,
	}}
}

// trust loads the private authorities before the first request, so that a file
// which is missing stops one store and not the program.
func (t *transport) trust() error {
	t.trusting.Lock()
	defer t.trusting.Unlock()
	if t.caFile == "" || t.inner.TLSClientConfig.RootCAs != nil {
		return nil
	}
	pem, err := os.ReadFile(t.caFile)
	if err != nil {
		return fmt.Errorf("%v; check ca_file", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return fmt.Errorf("%s holds no PEM certificate; check ca_file", t.caFile)
	}
	t.inner.TLSClientConfig.RootCAs = roots
	return nil
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := t.trust(); err != nil {
		return nil, err
	}
	if request.ContentLength >= askFirstFrom {
		request = request.Clone(request.Context())
		request.Header.Set("Expect", "100-continue")
	}
	response, err := t.inner.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if err := screen(request, response); err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	if response.Header.Get("X-Amz-Delete-Marker") == "true" {
		t.versioned.Store(true)
	}
	server := response.Header.Get("Server")
	t.onAWS.Store(server == "AmazonS3")
	t.checksSHA256.Store(server == "AmazonS3" || server == "MinIO")
	if request.Method == http.MethodPut && response.Header.Get(checksumHeader) != "" && t.checksSHA256.Load() {
		t.checksChecksums.Store(true)
	}
	return response, nil
}

func screen(request *http.Request, response *http.Response) error {
	status, header := response.StatusCode, response.Header
	isPage := strings.HasPrefix(header.Get("Content-Type"), "text/html") && header.Get("X-Amz-Request-Id") == ""
	// Some servers label the empty answer to an upload as HTML.
	isReceipt := request.Method == http.MethodPut && status == http.StatusOK && response.ContentLength == 0
	switch {
	case status/100 == 3:
		return redirect{status, header.Get("X-Amz-Bucket-Region")}
	case status == http.StatusTooManyRequests, status == http.StatusServiceUnavailable && asksToSlowDown(response):
		return store.Throttled{After: retryAfter(header.Get("Retry-After")), Said: strconv.Itoa(status) + " " + http.StatusText(status)}
	case isPage && status/100 == 5:
		return fmt.Errorf("a proxy answered %d %s; check the S3 server behind it", status, http.StatusText(status))
	case isPage && status != http.StatusNoContent && !isReceipt:
		return fmt.Errorf("status %d with HTML: %w", status, errNotS3)
	case status == http.StatusOK && request.URL.Query().Has("list-type"):
		return requireListing(response)
	}
	return nil
}

// asksToSlowDown tells a busy server's 503 from a broken one's. MinIO says
// SlowDownRead and SlowDownWrite when its disks fail, and those are not it.
func asksToSlowDown(response *http.Response) bool {
	head, _ := peek(response)
	switch {
	case bytes.Contains(head, []byte("<Code>SlowDown</Code>")), bytes.Contains(head, []byte("<Code>RequestLimitExceeded</Code>")):
		return true
	case bytes.Contains(head, []byte("<Code>SlowDown")), bytes.Contains(head, []byte("<Code>XMinio")):
		return false
	}
	// The answer to HEAD has no body to say why. Stat follows it with a GET.
	return response.Header.Get("Retry-After") != "" && response.Request.Method != http.MethodHead
}

func retryAfter(text string) time.Duration {
	if seconds, err := strconv.ParseUint(text, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if moment, err := http.ParseTime(text); err == nil {
		return max(time.Until(moment), 0)
	}
	return 0
}

// requireListing is needed because any XML at all decodes as an empty listing.
func requireListing(response *http.Response) error {
	head, err := peek(response)
	if err == nil && !bytes.Contains(head, []byte("ListBucketResult")) && !bytes.Contains(head, []byte("ListObjectsV2")) {
		return errNotS3
	}
	return err
}

// peek returns the start of a body, and leaves it to be read.
func peek(response *http.Response) ([]byte, error) {
	body := bufio.NewReader(response.Body)
	response.Body = struct {
		io.Reader
		io.Closer
	}{body, response.Body}
	head, err := body.Peek(documentHead)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return head, err
}
