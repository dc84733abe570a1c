package mirror

import (
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/store/dir"
)

const (
	minSegment, maxSegment = 16 << 10, 4 << 20
	// keepFree is left on the disk for the machine's other users, or a twentieth of a small one.
	keepFree = 256 << 20
)

// Used is the bytes that streams take on the node's disk.
func (h *Holder) Used() int64 { return h.used.Load() + h.aside.Load() }

// segmentSize leaves room for several readers at different places.
func (h *Holder) segmentSize() int64 { return min(max(h.Space/32, minSegment), maxSegment) }

// reserve counts bytes as used, and makes room for them by removing what was used longest ago.
func (h *Holder) reserve(bytes int64) error {
	h.reserving.Lock()
	defer h.reserving.Unlock()
	limit := h.Space
	if h.Spare != nil {
		limit = min(limit, h.Spare(h.life))
	}
	if disk, err := dir.New(h.StateDir).Space(h.life); err == nil {
		limit = min(limit, h.Used()+disk.Free-min(keepFree, disk.Total/20))
	}
	for h.Used()+bytes > limit {
		if bytes > limit || !h.evict() {
			return client.Errorf(client.CodeFailed, "the node has no room for more than %s of streams; seal sooner, free its disk, or raise stream_space in its %s",
				humanize.Bytes(uint64(max(limit, 0))), config.NodeFile)
		}
	}
	h.used.Add(bytes)
	return nil
}

func (h *Holder) evict() bool {
	var oldest kept
	var victim *kept
	var owner *replica
	for _, r := range h.all() {
		r.locked(func() {
			for _, k := range r.spare() {
				if victim == nil || k.used.Before(oldest.used) {
					oldest, victim, owner = *k, k, r
				}
			}
		})
	}
	if victim == nil {
		return false
	}
	owner.locked(func() {
		if slices.Contains(owner.spare(), victim) {
			owner.remove(victim)
		}
	})
	return true
}
