package relay

import (
	"cmp"
	"math"
	"time"

	"github.com/gems-archive/gems/internal/mesh"
)

const (
	// memorySpan is the time constant of a path's rate, in seconds: short enough to notice a
	// collapse within a second. An expected rate counts as expectedSpan of measurement.
	memorySpan, expectedSpan = 0.4, 0.05
	// unknownRate is assumed where the planner expects nothing, in bytes a second.
	unknownRate = 16 << 20
	// After staleAfter unused, a path gets a new chance at its expected rate.
	staleAfter = 3 * time.Second
	// A path that failed is left alone for restFor, unless a job has no other.
	restFor = 2 * time.Second

	// A slow path takes less than a whole piece at a time: about pieceTime seconds' worth.
	pieceTime     = 0.15
	smallestPiece = rawSize
	// mostRequests bounds a path's connections, and allows 600 MB/s at 50 ms.
	mostRequests = 32
)

// path is how a route has been doing, for all the jobs that use it.
type path struct {
	// bytes and seconds are decaying sums over the time in which requests were out.
	bytes, seconds float64
	updated        time.Time
	// latency is the shortest recent wait for a first frame, in seconds.
	latency   float64
	latencyAt time.Time
	// requests are out, for owed more bytes.
	requests int
	owed     int64
	lastUsed time.Time
	// restUntil is when it may be tried again after a failure.
	restUntil time.Time
	// jobs counts the pulls that have it.
	jobs int
}

// advance brings the sums up to date. It comes before any change to requests.
func (p *path) advance(now time.Time) {
	if p.requests > 0 {
		decay := math.Exp(-now.Sub(p.updated).Seconds() / memorySpan)
		p.bytes, p.seconds = p.bytes*decay, p.seconds*decay+memorySpan*(1-decay)
		p.lastUsed = now
	}
	p.updated = now
}

// refresh forgets a rate that is too old to hold against the path.
func (p *path) refresh(now time.Time, expected float64) {
	if p.advance(now); now.Sub(p.lastUsed) > staleAfter {
		p.bytes, p.seconds, p.lastUsed = cmp.Or(expected, unknownRate)*expectedSpan, expectedSpan, now
	}
}

func (p *path) answered(now time.Time, after time.Duration) {
	if seconds := min(after.Seconds(), 0.5); seconds < p.latency || now.Sub(p.latencyAt) > 10*time.Second {
		p.latency, p.latencyAt = seconds, now
	}
}

// rate is in bytes a second.
func (p *path) rate() float64 { return max(p.bytes/p.seconds, 1) }

// window is how many bytes should be on their way. Twice what the latency needs lets the rate grow.
func (p *path) window() int64 { return int64(p.rate() * (2*p.latency + pieceTime/3)) }

// hasRoom allows two requests in any case, so that the link is busy between them.
func (p *path) hasRoom() bool {
	return p.requests < 2 || p.requests < mostRequests && p.owed < p.window()
}

// needs is the seconds in which it would deliver this much more than it owes.
func (p *path) needs(bytes int64) float64 { return p.latency + float64(p.owed+bytes)/p.rate() }

// pieceOf rounds a number of bytes to a size that may be asked for.
func pieceOf(bytes float64) int64 {
	return int64(min(max(bytes, smallestPiece), mesh.PieceSize)) / smallestPiece * smallestPiece
}
