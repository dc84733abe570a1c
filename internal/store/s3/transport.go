package s3

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

const (
	connectTimeout = 30 * time.Second
	// Servers drop idle connections after 20 s or so, and an upload that meets
	// such a close cannot be replayed.
	idleTimeout = 15 * time.Second
	// A server that refuses a large upload hangs up in mid-body, and its reason
	// is lost. So those ask first.
	askFirstFrom = 1 << 20
	// A listing's root element is within this many bytes of its start.
	listingHead = 512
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
}

func newTransport(connections int) *transport {
	return &transport{inner: &http.Transport{
		DialContext:           (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout:   connectTimeout,
		ExpectContinueTimeout: time.Second,
		IdleConnTimeout:       idleTimeout,
		MaxIdleConnsPerHost:   2 * connections,
		DisableCompression:    true,
	}}
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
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
	case isPage && status/100 == 5:
		return fmt.Errorf("a proxy answered %d %s; check the S3 server behind it", status, http.StatusText(status))
	case isPage && status != http.StatusNoContent && !isReceipt:
		return fmt.Errorf("status %d with HTML: %w", status, errNotS3)
	case status == http.StatusOK && request.URL.Query().Has("list-type"):
		return requireListing(response)
	}
	return nil
}

// requireListing is needed because any XML at all decodes as an empty listing.
func requireListing(response *http.Response) error {
	body := bufio.NewReader(response.Body)
	head, err := body.Peek(listingHead)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if !bytes.Contains(head, []byte("ListBucketResult")) && !bytes.Contains(head, []byte("ListObjectsV2")) {
		return errNotS3
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{body, response.Body}
	return nil
}
