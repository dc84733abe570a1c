package quality

import (
	"math"
	"time"
)

// jitter is the part of a delivery's time that says nothing of the link.
const jitter = 2 * time.Millisecond

// link estimates how long a delivery takes, from those before it.
type link struct {
	bound time.Duration
	// base is the time of the quickest delivery, which is about a round trip.
	base time.Duration
	// bytes took seconds beyond that. Both fade with age.
	bytes, seconds float64
	seen           time.Time
}

// carrying is what some bytes add to a delivery. It is zero until the link has carried any.
func (l *link) carrying(bytes int) time.Duration {
	if l.bytes == 0 {
		return 0
	}
	return time.Duration(min(float64(bytes)*l.seconds/l.bytes, 1e6) * float64(time.Second))
}

func (l *link) observe(bytes int, took time.Duration, now time.Time) {
	if l.base == 0 || took < l.base {
		l.base = took
	}
	if bytes == 0 {
		return
	}
	spent := max(took-l.base-jitter, 0)
	kept := math.Exp(-now.Sub(l.seen).Seconds() / l.bound.Seconds())
	// A link that has narrowed is believed at once.
	if spent > l.bound/10 && spent > l.carrying(bytes)*3/2 {
		kept = 0
	}
	l.bytes, l.seconds, l.seen = l.bytes*kept+float64(bytes), l.seconds*kept+spent.Seconds(), now
}
