package sleep

import (
	"math/rand/v2"
	"time"
)

// Backoff is the wait before another try, which doubles with each failure in a row.
type Backoff struct{ First, Longest time.Duration }

// After is First after one failure, and zero after none.
func (b Backoff) After(failures int) time.Duration {
	if failures < 1 {
		return 0
	}
	if doublings := failures - 1; b.First <= b.Longest>>doublings {
		return b.First << doublings
	}
	return b.Longest
}

// Jittered is from half of After up to all of it, so that those who failed together do not try again together.
func (b Backoff) Jittered(failures int) time.Duration {
	wait := b.After(failures)
	return wait - rand.N(wait/2+1)
}
