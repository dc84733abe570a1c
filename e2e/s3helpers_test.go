package e2e

import (
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/gems-archive/gems/internal/miniotest"
)

var (
	stopSharedMinIO = func() {}
	sharedMinIO     = sync.OnceValues(func() (*miniotest.Server, error) {
		server, err := miniotest.Start(filepath.Join(scratch, "minio"))
		if err == nil {
			stopSharedMinIO = server.Kill
		}
		return server, err
	})
)

// bucket is a store on MinIO.
type bucket struct {
	lab            *lab
	server         *miniotest.Server
	name, endpoint string
	// meddler, if set, sees each request to a proxied bucket first.
	meddler atomic.Pointer[meddler]
}

// meddler reports whether it has answered the request.
type meddler func(http.ResponseWriter, *http.Request) bool

// bucket makes one on the server that the tests share.
func (l *lab) bucket() *bucket {
	if _, err := exec.LookPath("minio"); err != nil {
		miniotest.Require(l) // skips, or fails in CI
	}
	server, err := sharedMinIO()
	l.must(err)
	return l.bucketOn(server)
}

func (l *lab) bucketOn(server *miniotest.Server) *bucket {
	b := &bucket{lab: l, server: server, name: strings.ToLower(rand.Text()), endpoint: server.Endpoint}
	l.must(server.MakeBucket(b.name))
	l.env = append(l.env, b.secretVariable()+"="+server.SecretKey)
	return b
}

func (b *bucket) secretVariable() string { return "SECRET_" + b.name }

// as is the bucket's part of a configuration.
func (b *bucket) as(store string) string {
	return fmt.Sprintf(`%s, url: "s3://%s/gems", endpoint: "%s", access_key: %s, secret_key: "${%s}"`,
		store, b.name, b.endpoint, b.server.AccessKey, b.secretVariable())
}

// proxied puts a proxy on loopback in front of the bucket.
func (b *bucket) proxied() *bucket {
	target, err := url.Parse(b.server.Endpoint)
	b.lab.must(err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorLog, forward.Transport = log.New(io.Discard, "", 0), &http.Transport{}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if m := b.meddler.Load(); m == nil || !(*m)(w, r) {
			forward.ServeHTTP(w, r)
		}
	}))
	b.lab.Cleanup(proxy.Close)
	b.endpoint = proxy.URL
	return b
}

func (b *bucket) meddle(m meddler) { b.meddler.Store(&m) }

func (b *bucket) behave() { b.meddler.Store(nil) }

// count counts the requests for blobs with this method from now on.
func (b *bucket) count(method string) *atomic.Int64 {
	var requests atomic.Int64
	b.meddle(func(_ http.ResponseWriter, r *http.Request) bool {
		if forBlob(r, method) {
			requests.Add(1)
		}
		return false
	})
	return &requests
}

func forBlob(r *http.Request, method string) bool {
	return r.Method == method && strings.Contains(r.URL.Path, "/blobs/")
}

// stall takes a request and says nothing more until the client gives up.
func stall(r *http.Request) bool {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
	return true
}

// objects lists every version of everything below a prefix of the store.
func (b *bucket) objects(prefix string) (keys []string) {
	options := minio.ListObjectsOptions{Prefix: "gems/" + prefix, Recursive: true, WithVersions: true}
	for object := range b.server.Client().ListObjects(b.lab.Context(), b.name, options) {
		b.lab.must(object.Err)
		keys = append(keys, object.Key)
	}
	return keys
}

// download copies the store to a folder.
func (b *bucket) download(folder string) {
	for _, key := range b.objects("") {
		b.lab.must(b.server.Client().FGetObject(b.lab.Context(), b.name, key, b.lab.path(folder+"/"+key), minio.GetObjectOptions{}))
	}
}

// failOnContact is for a bucket that nothing may ask.
func failOnContact(t *testing.T) meddler {
	return func(_ http.ResponseWriter, r *http.Request) bool {
		t.Errorf("unexpected request: %s %s", r.Method, r.URL)
		return false
	}
}
