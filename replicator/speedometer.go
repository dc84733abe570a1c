package replicator

import (
	"sync/atomic"
	"time"
)

// The speed is the mean over one to two speedWindows, which evens out the chunks of a capped repair.
const speedWindow = 15 * time.Second

// speedometer follows the running pass, which alone may write to it.
type speedometer struct {
	older, newer reading
	perSecond    atomic.Int64
}

type reading struct {
	at   time.Time
	sent int64
}

// see takes all the bytes that the pass has sent so far.
func (s *speedometer) see(now time.Time, sent int64) {
	if latest := (reading{now, sent}); s.newer.at.IsZero() {
		s.older, s.newer = latest, latest
	} else if now.Sub(s.newer.at) >= speedWindow {
		s.older, s.newer = s.newer, latest
	}
	if took := now.Sub(s.older.at); took >= time.Second {
		// What a failed copy had sent is taken back.
		s.perSecond.Store(int64(float64(max(sent-s.older.sent, 0)) / took.Seconds()))
	}
}

func (s *speedometer) stop() {
	s.newer = reading{}
	s.perSecond.Store(0)
}

// BytesPerSecond is how fast repairs are copying now, and zero between passes.
func (rep *Replicator) BytesPerSecond() int64 { return rep.speed.perSecond.Load() }
