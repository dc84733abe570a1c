package policies

import "time"

// Handlers finds how many copies to run at once. It tries one more or one fewer
// now and then, and keeps a handler only if it adds throughput.
type Handlers struct {
	count, most int
	// step is the last change, and before the throughput until then.
	step   int
	before float64

	began         time.Time
	bytes, copies int64
	// Rate is the bytes a second of the last full measurement.
	Rate float64
}

const (
	measureFor = 2 * time.Second
	// worthwhile is the share of throughput that a handler has to add.
	worthwhile = 0.05
)

// NewHandlers starts with some handlers, and never has more than most.
func NewHandlers(start, most int, now time.Time) *Handlers {
	return &Handlers{count: min(start, most), most: most, began: now}
}

// Count is how many copies to run now. Last copies get every handler that
// bandwidth can feed, and a short queue no more than it has blobs.
func (h *Handlers) Count(queued int64, lastCopies, capped bool) int {
	count := h.count
	if lastCopies && !capped {
		count = h.most
	}
	return int(min(int64(count), max(queued, 1)))
}

// Finished notes a copy that has ended well.
func (h *Handlers) Finished(bytes int64, now time.Time) {
	h.bytes, h.copies = h.bytes+bytes, h.copies+1
	took := now.Sub(h.began)
	if took < measureFor || h.copies < 2*int64(h.count) {
		return
	}
	h.Rate = float64(h.bytes) / took.Seconds()
	switch {
	case h.step == 0, h.step > 0 && h.Rate > h.before*(1+worthwhile), h.step < 0 && h.Rate < h.before*(1-worthwhile):
		h.step = 1
	default:
		h.step = -1
	}
	if next := h.count + h.step; next < 1 || next > h.most {
		h.step = -h.step
	}
	h.count = min(max(h.count+h.step, 1), h.most)
	h.before, h.began, h.bytes, h.copies = h.Rate, now, 0, 0
}
