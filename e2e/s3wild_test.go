package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/miniotest"
)

// freeze answers for a bucket's blobs as AWS does once a lifecycle rule has
// archived them. It counts the attempts to write one.
func (b *bucket) freeze() *atomic.Int64 {
	var writes atomic.Int64
	b.meddle(func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case forBlob(r, http.MethodGet):
			return refuse(http.StatusForbidden, "InvalidObjectState")(w, r)
		case forBlob(r, http.MethodHead):
			w.Header().Set("X-Amz-Storage-Class", "GLACIER")
		case forBlob(r, http.MethodPut):
			writes.Add(1)
		case r.URL.Query().Has("list-type"):
			listing := httptest.NewRecorder()
			httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: b.server.Address}).ServeHTTP(listing, r)
			for _, entry := range strings.SplitAfter(listing.Body.String(), "</Contents>") {
				if strings.Contains(entry, "<Key>gems/blobs/") {
					entry = strings.Replace(entry, "STANDARD", "GLACIER", 1)
				}
				_, _ = fmt.Fprint(w, entry)
			}
			return true
		}
		return false
	})
	return &writes
}

func TestAColdCopyCountsButIsNotReliedOn(t *testing.T) {
	l, b := mixedLab(t, twoCopies, "")
	writes := b.freeze()
	for _, line := range []string{"audit", "audit --verify"} {
		audit := ask[client.AuditReport](l, 0, line)
		l.expect(audit.Missing+audit.Corrupt+audit.Unreachable == 0 && audit.Stores[0].Cold == 1, "one cold copy", audit)
		l.run(0, "repair")
	}
	l.run(0, "put f f")
	l.returns("f", "f")
	l.heldBy("f", "a", "s")
	l.expect(writes.Load() == 0 && l.healthy(), "the copy to be left alone")

	l.configure("rules: [{name: all, copies: 1, stores: [s]}]\n", b.as("s"), "a")
	l.run(anyExit, "gc --yes").says("could not all be reread")
	l.heldBy("f", "a", "s")
	l.remove(l.copyOf("f", "a"))
	l.run(anyExit, "get f returned").says("cold storage", "restore-object")

	b.behave()
	l.returns("f", "f")
	l.expect(ask[client.AuditReport](l, anyExit, "audit --verify").Stores[0].Cold == 0, "the restored copy to be verified")
}

func TestLockedObjectsAreLeftUntilTheLockEnds(t *testing.T) {
	l := emptyLab(t)
	b := l.bucket()
	b.name += "-locked"
	l.env = append(l.env, "LOCKED="+b.server.SecretKey)
	server := b.server.Client()
	l.must(server.MakeBucket(t.Context(), b.name, minio.MakeBucketOptions{ObjectLocking: true}))
	l.must(server.SetObjectLockConfig(t.Context(), b.name, new(minio.Governance), new(uint(1)), new(minio.Days)))
	l.configure(twoCopies+noTrash, strings.Replace(b.as("s"), b.secretVariable(), "LOCKED", 1), "a")
	l.run(0, "init")
	l.stock(100*kB, "f", "kept")
	key := "gems/" + l.extents("f")[0].Blob.ObjectName()
	l.run(0, "rm f")
	for range 2 {
		l.run(0, "gc").says("object lock")
		l.sound()
	}
	l.run(0, "status").says("object lock")
	l.run(0, "log").omits("found")
	l.expect(len(b.objects("blobs/")) == 2 && len(l.files("a/blobs")) == 1, "only the locked copy to be left")

	l.must(server.PutObjectRetention(t.Context(), b.name, key, minio.PutObjectRetentionOptions{GovernanceBypass: true}))
	l.run(0, "gc")
	l.expect(len(b.objects("blobs/")) == 1, "the copy to go with its lock", b.objects("blobs/"))
	l.returns("kept", "kept")
}

func TestThrottlingHarmsNothing(t *testing.T) {
	l, b := mixedLab(t, twoCopies+noTrash, "")
	var requests atomic.Int64
	b.meddle(func(w http.ResponseWriter, r *http.Request) bool {
		switch requests.Add(1) % 10 {
		case 1, 2:
			return refuse(http.StatusServiceUnavailable, "SlowDown")(w, r)
		case 7:
			return refuse(http.StatusTooManyRequests, "TooManyRequests")(w, r)
		}
		return false
	})
	l.stock(100*kB, "g")
	l.heldBy("g", "a", "s")
	l.sound()
	l.run(0, "rm f")
	l.run(0, "gc")
	l.run(0, "log").omits("unreachable", "lost")
	l.expect(len(b.objects("blobs/")) == 1, "f to be deleted")
}

func TestAStoredChecksumThatDisagreesProvesCorruption(t *testing.T) {
	l, b := mixedLab(t, twoCopies, "")
	zeros := minio.ChecksumSHA256.ChecksumBytes(make([]byte, l.bytesIn("a/blobs")))
	b.overwrite("f", map[string]string{minio.ChecksumSHA256.Key(): zeros.Encoded()})
	l.run(0, "put f f")
	l.run(0, "log").says("corrupt")
	l.sound()
}

func TestAProfileAndAPrivateAuthority(t *testing.T) {
	l := emptyLab(t)
	server := miniotest.SecureMinIO.Require(t)
	bucket := fmt.Sprintf(`s, url: "s3://lab/gems", endpoint: %q, ca_file: %q, addressing: path, storage_class: REDUCED_REDUNDANCY`, server.Endpoint, server.CAFile)
	l.write(".aws/credentials", fmt.Appendf(nil, "[lab]\naws_access_key_id = %s\naws_secret_access_key = %s\n", server.AccessKey, server.SecretKey))
	l.configure(twoCopies, bucket+", profile: lab", "a")
	l.run(0, "init")
	l.stock(100*kB, "f")
	l.sound()

	l.remove(".aws")
	l.run(3, "audit").says(`AWS profile "lab"`)
	l.configure(twoCopies, bucket, "a")
	l.env = []string{"AWS_ACCESS_KEY_ID=" + server.AccessKey, "AWS_SECRET_ACCESS_KEY=" + server.SecretKey}
	l.sound()
	l.noTrace(server.SecretKey, "a", "gems.state")
}
