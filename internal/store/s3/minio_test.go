package s3

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/miniotest"
	"github.com/gems-archive/gems/internal/store"
	st "github.com/gems-archive/gems/internal/store/storetest"
)

// realServer hands out stores in buckets of their own.
type realServer struct {
	*miniotest.Server
	buckets int
}

func (r *realServer) options() Options {
	r.buckets++
	return Options{URL: fmt.Sprintf("s3://bucket-%d/gems", r.buckets), Endpoint: r.Endpoint, AccessKey: r.AccessKey, SecretKey: r.SecretKey}
}

func (r *realServer) adopted(t testing.TB) *Store {
	s := open(t, r.options())
	st.Adopt(t, s)
	return s
}

func TestOnMinIO(t *testing.T) {
	t.Parallel()
	server := &realServer{Server: miniotest.Require(t)}
	t.Run("Conformance", func(t *testing.T) {
		st.Conformance(t, func(t *testing.T) store.Store { return open(t, server.options()) })
	})
	t.Run("VersionedConformance", func(t *testing.T) {
		st.Conformance(t, func(t *testing.T) store.Store {
			s := server.adopted(t)
			st.Must(t, s.client.EnableVersioning(t.Context(), s.bucket))
			return s
		})
	})
	t.Run("ReceiverChecksTheBytes", server.receiverChecks)
	t.Run("DamageOnTheWay", server.damageOnTheWay)
	t.Run("SetupFaults", server.setupFaults)
	t.Run("Neighbours", server.neighbours)
	t.Run("Versions", server.versions)
	t.Run("ObjectLock", server.objectLock)
	t.Run("RottenDisk", server.rottenDisk)
	t.Run("Copying", server.copying)
	t.Run("Checksums", server.checksums)
	t.Run("StorageClass", server.storageClass)
	t.Run("Network", func(t *testing.T) {
		st.Network(t, func(*testing.T) (string, func(string) store.Store) {
			options := server.options()
			return server.Address, func(proxy string) store.Store {
				options.Endpoint = "http://" + proxy
				return open(t, options)
			}
		})
	})
	t.Run("Crash", server.crash)
}

func TestAPrivateAuthority(t *testing.T) {
	t.Parallel()
	server := &realServer{Server: miniotest.SecureMinIO.Require(t)}
	options := server.options()
	unreachable(t, open(t, options), "ca_file")
	options.CAFile = filepath.Join(t.TempDir(), "ca.pem")
	s := open(t, options)
	unreachable(t, s, "no such file", "ca_file")
	st.Must(t, os.WriteFile(options.CAFile, someData, 0o600))
	unreachable(t, s, "no PEM certificate")
	st.Must(t, os.Remove(options.CAFile))
	st.Must(t, os.Symlink(server.CAFile, options.CAFile))
	st.Adopt(t, s)
	st.Put(t, s, someBlob, someData)
	st.Holds(t, s, someBlob, someData)
}

func (r *realServer) copying(t *testing.T) { st.Copying(t, r.adopted(t), r.adopted(t)) }

func (r *realServer) checksums(t *testing.T) {
	s := r.adopted(t)
	st.Put(t, s, someBlob, someData)
	if object, err := s.Stat(t.Context(), someBlob); err != nil || object.SHA256 != blob.Sum(someData) {
		t.Fatalf("the server noted %+v (%v)", object, err)
	}
}

func (r *realServer) storageClass(t *testing.T) {
	source, options := r.adopted(t), r.options()
	options.StorageClass = "REDUCED_REDUNDANCY"
	s := open(t, options)
	st.Adopt(t, s)
	st.Put(t, s, someBlob, someData)
	st.Put(t, s, "journal/1", someData)
	st.Put(t, source, someBlob+"2", someData)
	st.Must(t, s.CopyFrom(t.Context(), source, store.Copy{Name: someBlob + "2", Check: func(context.Context, string) error { return nil }}))
	for object := range s.client.ListObjectsIter(t.Context(), s.bucket, minio.ListObjectsOptions{Recursive: true}) {
		if object.Err != nil || (object.StorageClass == options.StorageClass) != strings.Contains(object.Key, "blobs/") {
			t.Errorf("%s is in class %q (%v)", object.Key, object.StorageClass, object.Err)
		}
	}
	options.StorageClass = "UNHEARD_OF"
	st.Fails(t, open(t, options).Put(t.Context(), someBlob, st.Body(someData)), store.ErrNoRoom, "storage_class")
}

func (r *realServer) receiverChecks(t *testing.T) {
	s := r.adopted(t)
	for _, size := range []int{1, 2 << 20} {
		body := st.Body(st.Data(size, 0))
		body.Data[size/2] ^= 1
		st.Fails(t, s.Put(t.Context(), someBlob, body), store.ErrRefused, "hash")
		st.Lists(t, s, "blobs/")
	}
}

func (r *realServer) damageOnTheWay(t *testing.T) {
	options := r.options()
	st.Adopt(t, open(t, options))
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: r.Address})
	forward.Transport = &http.Transport{DisableKeepAlives: true}
	options.Endpoint = serve(t, func(w http.ResponseWriter, request *http.Request) {
		if strings.HasSuffix(request.URL.Path, someBlob) {
			request.Body = io.NopCloser(bytes.NewReader(bytes.ToUpper(someData)))
		}
		forward.ServeHTTP(w, request)
	})
	s := open(t, options)
	// The second time, the store knows what kind of server it has.
	for range 2 {
		st.Fails(t, s.Put(t.Context(), someBlob, st.Body(someData)), store.ErrRefused, "hash")
		st.Put(t, s, "other", someData)
	}
	st.Lists(t, s, "blobs/")
}

func (r *realServer) setupFaults(t *testing.T) {
	options := r.options()
	unreachable(t, open(t, options), "bucket does not exist")
	st.Adopt(t, open(t, options))
	options.SecretKey = "wrong"
	unreachable(t, open(t, options), "check secret_key")
	options.AccessKey = "wrong"
	unreachable(t, open(t, options), "check access_key")
	st.Fails(t, open(t, options).Prepare(t.Context()), nil, "check access_key")
}

func (r *realServer) neighbours(t *testing.T) {
	options := r.options()
	ours := open(t, options)
	options.URL += "-other"
	theirs := open(t, options)
	st.Adopt(t, ours)
	st.Put(t, theirs, someBlob, someData)
	st.Put(t, ours, "notes/100% a+b\n", someData)
	st.Must(t, ours.Delete(t.Context(), someBlob))
	st.Lists(t, ours, "", store.MarkerName, "notes/100% a+b\n")
	st.Holds(t, theirs, someBlob, someData)
}

func (r *realServer) versions(t *testing.T) {
	s := r.adopted(t)
	// The store now remembers a bucket without versions.
	advises(t, s)
	st.Put(t, s, someBlob, someData)
	st.Put(t, s, someBlob+"2", someData)
	st.Must(t, s.client.EnableVersioning(t.Context(), s.bucket))
	for range 2 {
		st.Put(t, s, someBlob, someData)
		st.Put(t, s, someBlob, someData)
		st.Must(t, s.Delete(t.Context(), someBlob))
		for left := range s.client.ListObjectsIter(t.Context(), s.bucket, minio.ListObjectsOptions{Recursive: true, WithVersions: true}) {
			st.Must(t, left.Err)
			if left.Key == s.prefix+someBlob {
				t.Fatalf("version %s is left", left.VersionID)
			}
		}
		advises(t, s)
		st.Must(t, s.client.SuspendVersioning(t.Context(), s.bucket))
	}
	st.Lists(t, s, "", store.MarkerName, someBlob+"2")
}

func (r *realServer) objectLock(t *testing.T) {
	s := open(t, r.options())
	st.Must(t, s.client.MakeBucket(t.Context(), s.bucket, minio.MakeBucketOptions{ObjectLocking: true}))
	st.Must(t, s.client.SetObjectLockConfig(t.Context(), s.bucket, new(minio.Governance), new(uint(1)), new(minio.Days)))
	st.Put(t, s, someBlob, someData)
	st.Fails(t, s.Delete(t.Context(), someBlob), store.ErrLocked, "object lock")
	st.Holds(t, s, someBlob, someData)
	advises(t, s, "object lock")
}

// rottenDisk checks that rot under the server blames one object, not the store.
func (r *realServer) rottenDisk(t *testing.T) {
	const size = 4 << 20
	s := r.adopted(t)
	for _, offset := range []int{100, size / 2, size} {
		name := fmt.Sprint(someBlob, offset)
		st.Put(t, s, name, st.Data(size, 0))
		parts, err := filepath.Glob(filepath.Join(r.DataDir, s.bucket, s.prefix, name, "*", "part.1"))
		if len(parts) != 1 {
			t.Fatalf("the object is in %q (%v)", parts, err)
		}
		stored, err := os.ReadFile(parts[0])
		st.Must(t, err)
		stored[offset] ^= 1
		st.Must(t, os.WriteFile(parts[0], stored, 0o600))
		_, err = s.Read(t.Context(), name, 0, make([]byte, size), store.NoTick)
		st.Fails(t, err, store.ErrUnreadable)
		st.Put(t, s, name, st.Data(size, 0))
		st.Holds(t, s, name, st.Data(size, 0))
	}
}

func (r *realServer) crash(t *testing.T) {
	s := r.adopted(t)
	st.Put(t, s, someBlob, someData)
	r.Kill()
	unreachable(t, s)
	st.Must(t, r.Restart())
	st.Holds(t, s, someBlob, someData)
}
