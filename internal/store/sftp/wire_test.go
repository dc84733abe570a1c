package sftp

import (
	"testing"
	"time"

	. "github.com/gems-archive/gems/internal/store/storetest"
)

func TestWindowFollowsTheLink(t *testing.T) {
	w := newWindow()
	for _, c := range []struct {
		took time.Duration
		want int64
	}{{3 * promptly, minWindow}, {0, maxWindow}} {
		for range 200 {
			Must(t, w.room.Acquire(t.Context(), maxChunk))
			w.leave(maxChunk, c.took)
		}
		if !w.room.TryAcquire(c.want) || w.room.TryAcquire(1) {
			t.Fatalf("after answers in %s the window is not %d", c.took, c.want)
		}
		w.room.Release(c.want)
	}
}

func FuzzAnswers(f *testing.F) {
	f.Add([]byte(request(packetName).uint32(1).text("a").text("").mode(modeFolder)[4:]))
	f.Add([]byte(request(packetAttrs).uint32(attrExtended).uint32(1 << 31)[4:]))
	f.Add([]byte(request(packetStatus)[4:]))
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) < 5 {
			return
		}
		r := &reply{done: make(chan struct{}), settled: func() {}}
		r.settle(data, nil)
		if entries, _ := await(t.Context(), r, packetName, (*fields).entries); len(entries) > len(data) {
			t.Errorf("%d entries in %d bytes", len(entries), len(data))
		}
		if a, err := r.attributes(t.Context()); err == nil && a.size < 0 {
			t.Errorf("a size of %d", a.size)
		}
		if r.ok(t.Context()) == nil && (len(data) < 9 || data[0] != packetStatus) {
			t.Error("success without a status")
		}
	})
}
