package s3

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/gems-archive/gems/internal/store"
	st "github.com/gems-archive/gems/internal/store/storetest"
)

const (
	someBlob   = "blobs/ab/object"
	testAccess = "test-access-key"
	testSecret = "test-secret-key"
)

var someData = []byte("some data")

func open(t testing.TB, o Options) *Store {
	s, err := New(o)
	st.Must(t, err)
	t.Cleanup(s.Close)
	return s
}

func at(t testing.TB, endpoint string) *Store {
	return open(t, Options{URL: "s3://bucket/lab/gems", Endpoint: endpoint, AccessKey: testAccess, SecretKey: testSecret})
}

func serve(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func fakeS3() http.HandlerFunc { return gofakes3.New(s3mem.New()).Server().ServeHTTP }

func TestConformanceOnAFake(t *testing.T) {
	st.Conformance(t, func(t *testing.T) store.Store { return at(t, serve(t, fakeS3())) })
}

func TestBadOptionsAreRefusedWithoutSecrets(t *testing.T) {
	awsFiles(t, "", "")
	for want, cases := range map[string][]Options{
		"addressing":     {{URL: "s3://bucket", Addressing: "dns"}, {URL: "s3://bucket", Endpoint: "http://127.0.0.1", Addressing: "host"}},
		"storage_class":  {{URL: "s3://bucket", StorageClass: "DEEP_ARCHIVE"}},
		"either profile": {{URL: "s3://bucket", Profile: "lab", SecretKey: "hunter2"}},
		"url":            {{URL: "bucket"}, {URL: "s3://"}, {URL: "s3://a:hunter2@bucket"}, {URL: "s3://bucket/../x"}, {URL: "s3://bucket/a//b"}},
		"endpoint": {
			{URL: "s3://bucket", Endpoint: "ftp://127.0.0.1"}, {URL: "s3://bucket", Endpoint: "http://127.0.0.1/path"},
			{URL: "s3://bucket", Endpoint: "http://a:hunter2@127.0.0.1"},
		},
		"secret_key": {{URL: "s3://bucket"}, {URL: "s3://bucket", AccessKey: "a"}, {URL: "s3://bucket", SecretKey: "hunter2"}},
	} {
		for _, options := range cases {
			_, err := New(options)
			st.Fails(t, err, nil, want)
			if strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%q shows a secret", err)
			}
		}
	}
}

func TestAListingCutBetweenPagesFails(t *testing.T) {
	const page = `<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>next</NextContinuationToken>` +
		`<Contents><Key>lab/gems/a</Key></Contents></ListBucketResult>`
	for _, second := range []string{"", page[:100], "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>"} {
		s := at(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Has("continuation-token") {
				_, _ = fmt.Fprint(w, second)
			} else {
				_, _ = fmt.Fprint(w, page)
			}
		}))
		st.Fails(t, st.TryList(t, s, ""), nil)
	}
}

func TestAShortOrShiftedBodyIsNotAShortObject(t *testing.T) {
	for _, c := range []struct{ length, span string }{{"8", "bytes 2-9/10"}, {"4", "bytes 2-5/10"}, {"4", "bytes 0-3/4"}, {"4", ""}} {
		s := at(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Last-Modified", "Mon, 02 Jan 2006 15:04:05 GMT")
			w.Header().Set("Content-Length", c.length)
			w.Header().Set("Content-Range", c.span)
			_, _ = fmt.Fprint(w, "1234")
		}))
		_, err := s.Read(t.Context(), someBlob, 2, make([]byte, 16), store.NoTick)
		st.Fails(t, err, nil)
	}
}
