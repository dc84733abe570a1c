package sleep

import (
	"math"
	"testing"
	"time"
)

func TestBackoffDoublesUpToItsLongest(t *testing.T) {
	b := Backoff{First: time.Second, Longest: 5 * time.Second}
	for failures, seconds := range map[int]int{0: 0, 1: 1, 2: 2, 3: 4, 4: 5, 35: 5, 65: 5, math.MaxInt: 5} {
		want := time.Duration(seconds) * time.Second
		if got := b.After(failures); got != want {
			t.Errorf("after %d failures it waits %v, want %v", failures, got, want)
		}
		if got := b.Jittered(failures); got < want/2 || got > want {
			t.Errorf("after %d failures it waits %v with jitter, want from half of %v to all", failures, got, want)
		}
	}
}
