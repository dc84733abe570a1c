package s3

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/minio/minio-go/v7"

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
	t.Run("SetupFaults", server.setupFaults)
	t.Run("Neighbours", server.neighbours)
	t.Run("Versions", server.versions)
	t.Run("ObjectLock", server.objectLock)
	t.Run("RottenDisk", server.rottenDisk)
	t.Run("Crash", server.crash)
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
	st.Fails(t, s.Delete(t.Context(), someBlob), store.ErrRefused, "object lock")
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
