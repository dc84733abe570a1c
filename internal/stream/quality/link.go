package quality

import (
	"math"
	"time"
)

const (
	// jitter is the part of a delivery's time that says nothing of the link.
	jitter = 2 * time.Millisecond
	// trustedBounds is for how many latency bounds a large delivery outweighs the small ones after it.
	trustedBounds = 5
)

// link estimates how long a delivery takes, from those before it.
type link struct {
	bound time.Duration
	// base is the time of the quickest delivery, which is about a round trip.
	base time.Duration
	// bytes took seconds beyond that. Both fade with age.
	bytes, seconds float64
	seen           time.Time
	// large is the latest of the larger deliveries. A shaper lets small ones through
	// in a burst, so they make a link look wider than it is.
	large struct {
		bytes, seconds float64
		seen           time.Time
	}
}

// carrying is what some bytes add to a delivery. It is zero until the link has carried any.
func (l *link) carrying(bytes int) time.Duration {
	if l.bytes == 0 {
		return 0
	}
	perByte := max(l.seconds/l.bytes, l.large.seconds/l.large.bytes)
	return time.Duration(min(float64(bytes)*perByte, 1e6) * float64(time.Second))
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
	if float64(bytes) >= l.large.bytes/2 || now.Sub(l.large.seen)/trustedBounds > l.bound {
		l.large.bytes, l.large.seconds, l.large.seen = float64(bytes), spent.Seconds(), now
	}
}
