package s3

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/store"
	st "github.com/gems-archive/gems/internal/store/storetest"
)

func TestAddressing(t *testing.T) {
	for addressing, want := range map[string]string{"": "s3.test/bucket/" + someBlob, "path": "s3.test/bucket/" + someBlob, "host": "bucket.s3.test/" + someBlob} {
		var got string
		address := strings.TrimPrefix(serve(t, func(_ http.ResponseWriter, r *http.Request) { got = r.Host + r.URL.Path }), "http://")
		s := open(t, Options{URL: "s3://bucket", Endpoint: "http://s3.test", Addressing: addressing, AccessKey: testAccess, SecretKey: testSecret})
		s.transport.inner.DialContext = func(context.Context, string, string) (net.Conn, error) { return net.Dial("tcp", address) }
		if _ = st.TryRead(t, s, someBlob); got != want {
			t.Errorf("addressing %q asked for %s", addressing, got)
		}
	}
}

func TestThrottlingIsToldFromFailure(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		status           int
		code, retryAfter string
		throttled        bool
		after            time.Duration
	}{
		{503, "SlowDown", "", true, 0}, {429, "TooManyRequests", "7", true, 7 * time.Second}, {503, "ServiceUnavailable", "2", true, 2 * time.Second},
		{429, "", "soon", true, 0}, {503, "ServiceUnavailable", "", false, 0}, {503, "SlowDownRead", "60", false, 0},
	} {
		s := at(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Retry-After", c.retryAfter)
			refusing(c.status, c.code, "")(w, r)
		}))
		for _, err := range []error{st.TryRead(t, s, someBlob), st.TryStat(t, s, someBlob), st.TryList(t, s, ""), s.Put(t.Context(), someBlob, st.Body(someData)), s.Delete(t.Context(), someBlob)} {
			if throttled, ok := errors.AsType[store.Throttled](err); ok != c.throttled || throttled.After != c.after {
				t.Errorf("%+v gave %v, to be tried after %s", c, err, throttled.After)
			}
		}
	}
}

func TestAThrottledListingGoesOnWhereItStopped(t *testing.T) {
	s := at(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch query := r.URL.Query(); {
		case query.Has("continuation-token"):
			refusing(503, "SlowDown", "")(w, r)
		case query.Get("start-after") == "lab/gems/a":
			_, _ = fmt.Fprint(w, `<ListBucketResult><Contents><Key>lab/gems/b</Key></Contents></ListBucketResult>`)
		default:
			_, _ = fmt.Fprint(w, `<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>next</NextContinuationToken><Contents><Key>lab/gems/a</Key></Contents></ListBucketResult>`)
		}
	}))
	st.Lists(t, s, "", "a", "b")
}

func TestAServerThatRefusesChecksums(t *testing.T) {
	var refusals atomic.Int32
	fake := fakeS3()
	endpoint := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(checksumHeader)+r.Header.Get("X-Amz-Checksum-Mode") == "" {
			fake(w, r)
			return
		}
		refusals.Add(1)
		refusing(400, "InvalidArgument", "<Message>Unsupported header</Message>")(w, r)
	})
	writer, reader := at(t, endpoint), at(t, endpoint)
	st.Adopt(t, writer)
	for range 3 {
		st.Put(t, writer, someBlob, someData)
		st.Must(t, st.TryStat(t, reader, someBlob))
	}
	if refusals.Load() != 2 {
		t.Fatalf("%d requests were refused, want one of each store", refusals.Load())
	}
}

func TestColdObjectsAreRecognised(t *testing.T) {
	const restored, restoring = `ongoing-request="false", expiry-date="Fri, 21 Dec 2040 00:00:00 GMT"`, `ongoing-request="true"`
	for _, c := range []struct {
		class, archive, restore string
		cold                    bool
	}{
		{"GLACIER", "", "", true}, {"DEEP_ARCHIVE", "", restoring, true}, {"INTELLIGENT_TIERING", "ARCHIVE_ACCESS", "", true},
		{"GLACIER", "", restored, false}, {"INTELLIGENT_TIERING", "", "", false}, {"GLACIER_IR", "", "", false},
	} {
		s := at(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Last-Modified", "Mon, 02 Jan 2006 15:04:05 GMT")
			w.Header().Set("X-Amz-Storage-Class", c.class)
			w.Header().Set("X-Amz-Archive-Status", c.archive)
			w.Header().Set("X-Amz-Restore", c.restore)
		}))
		if object, err := s.Stat(t.Context(), someBlob); err != nil || object.Cold != c.cold {
			t.Errorf("%+v gave %+v (%v)", c, object, err)
		}
	}
}

func TestOnlyAWSIsBelievedAboutACopy(t *testing.T) {
	good, bad := blob.Sum(someData), blob.Sum(nil)
	errChecked := errors.New("it was read back")
	for _, c := range []struct {
		server string
		sum    blob.Hash
		want   error
	}{{"AmazonS3", good, nil}, {"AmazonS3", bad, store.ErrDamaged}, {"Other", good, errChecked}} {
		named := false
		s := at(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
			switch w.Header().Set("Server", c.server); r.Method {
			case http.MethodPut:
				named = named || strings.HasSuffix(r.URL.Path, someBlob)
				_, _ = fmt.Fprintf(w, "<CopyObjectResult><ETag>1</ETag><ChecksumSHA256>%s</ChecksumSHA256></CopyObjectResult>", base64.StdEncoding.EncodeToString(c.sum[:]))
			case http.MethodDelete:
				w.WriteHeader(http.StatusNoContent)
			default:
				_, _ = fmt.Fprint(w, "<VersioningConfiguration/>")
			}
		}))
		err := s.CopyFrom(t.Context(), s, store.Copy{Name: someBlob, SHA256: good, Check: func(context.Context, string) error { return errChecked }})
		if !errors.Is(err, c.want) || named != (c.want == nil) {
			t.Errorf("%+v gave %v; final name given: %t", c, err, named)
		}
	}
}
