package replicator

import (
	"testing"
	"time"
)

func TestSpeedIsThatOfTheLastWindow(t *testing.T) {
	var rep Replicator
	start := time.Now()
	for _, step := range []struct{ second, sent, want int64 }{{0, 500, 0}, {2, 2500, 1000}, {20, 4500, 200}, {40, 4500, 0}, {45, 100, 0}, {50, 7500, 100}} {
		if rep.speed.see(start.Add(time.Duration(step.second)*time.Second), step.sent); rep.BytesPerSecond() != step.want {
			t.Errorf("%+v: got %d", step, rep.BytesPerSecond())
		}
	}
	rep.speed.stop()
	if rep.speed.see(start.Add(time.Hour), 1e6); rep.BytesPerSecond() != 0 {
		t.Errorf("a new pass starts at %d", rep.BytesPerSecond())
	}
}
