package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/gems-archive/gems/client"
)

// twins is two buckets, s and t, behind one proxy. Only s has data yet.
type twins struct {
	*lab
	s, t *bucket
	// uploads and copies count the requests that write blobs.
	uploads, copies atomic.Int64
}

// newTwins stores files, and then asks for one more copy of them, which only t can take.
// answer, if set, may answer a request to copy.
func newTwins(t *testing.T, keys string, answer meddler, files []string, others ...string) *twins {
	l := emptyLab(t)
	w := &twins{lab: l, s: l.bucket().proxied(), t: l.bucket()}
	w.t.endpoint = w.s.endpoint
	l.makeKey("key")
	stores := append([]string{w.s.as("s") + keys}, others...)
	l.configure(copiesOfAll(len(stores)), stores...)
	l.run(0, "init")
	l.stock(1500*kB, files...)
	l.configure(copiesOfAll(len(stores)+1), append(stores, w.t.as("t")+keys)...)
	l.run(0, "store init t")
	w.s.meddle(func(reply http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.Header.Get("X-Amz-Copy-Source"), "blobs") {
			w.copies.Add(1)
			return answer != nil && answer(reply, r)
		}
		if forBlob(r, http.MethodPut) && r.ContentLength > 0 {
			w.uploads.Add(1)
		}
		return false
	})
	return w
}

func copiesOfAll(count int) string { return fmt.Sprintf("rules: [{name: all, copies: %d}]\n", count) }

// overwrite puts other bytes of the same size in the place of a file's first blob.
func (b *bucket) overwrite(path string, headers map[string]string) {
	client, key := b.server.Client(), "gems/"+b.lab.extents(path)[0].Blob.ObjectName()
	info, err := client.StatObject(b.lab.Context(), b.name, key, minio.StatObjectOptions{})
	b.lab.must(err)
	_, err = minio.Core{Client: client}.PutObject(b.lab.Context(), b.name, key, bytes.NewReader(make([]byte, info.Size)), info.Size, "", "", minio.PutObjectOptions{UserMetadata: headers})
	b.lab.must(err)
}

func TestBucketsOfOneServerCopyDirectly(t *testing.T) {
	for name, keys := range map[string]string{"plain": "", "encrypted": encrypted} {
		t.Run(name, func(t *testing.T) {
			w := newTwins(t, keys, nil, []string{"f"})
			w.run(0, "repair")
			w.expect(w.copies.Load() == 1 && w.uploads.Load() == 0, "a copy and no upload", w.copies.Load(), w.uploads.Load())
			w.run(0, "log").says("copied directly from s")
			w.heldBy("f", "s", "t")
			w.expect(len(w.t.objects("tmp/")) == 0, "no temporary object")
			w.sound()
		})
	}
}

func TestACorruptSourceOfADirectCopyIsBlamed(t *testing.T) {
	w := newTwins(t, "", nil, []string{"f"})
	w.s.overwrite("f", nil)
	w.run(anyExit, "repair")
	w.expect(w.copies.Load() == 1 && len(w.t.objects("blobs/"))+len(w.t.objects("tmp/")) == 0, "the bad bytes not to spread", w.t.objects(""))
	copies := w.extents("f")[0].Stores
	w.expect(len(copies) == 1 && copies[0].Store == "s" && copies[0].State == "corrupt", "only s to be blamed", copies)
	w.storeIs("t", client.StoreOK)
}

func TestACorruptSourceOfADirectCopyIsReplacedByAnother(t *testing.T) {
	w := newTwins(t, "", nil, []string{"f"}, "a")
	w.s.overwrite("f", nil)
	w.run(0, "repair")
	w.expect(w.copies.Load() > 0, "the direct route to be tried")
	w.heldBy("f", "a", "s", "t")
	w.sound()
}

func TestARefusedOrStalledRouteIsTriedOnce(t *testing.T) {
	for name, answer := range map[string]meddler{
		"refused": refuse(http.StatusForbidden, "AccessDenied"),
		"stalled": func(_ http.ResponseWriter, r *http.Request) bool { return stall(r) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newTwins(t, ", stall_timeout: 3s, transfers: 2", answer, numbered("f", 5))
			w.run(0, "repair")
			w.expect(w.copies.Load() == 1 && w.uploads.Load() == 5, "one try, and five uploads", w.copies.Load(), w.uploads.Load())
			w.run(0, "log").omits("directly", "unreachable")
			w.sound()
		})
	}
}
