package policies_test

import (
	"testing"
	"time"

	"github.com/gems-archive/gems/policies"
)

func TestHandlersFollowThroughput(t *testing.T) {
	now := time.Unix(1e9, 0)
	h := policies.NewHandlers(4, 8, now)
	// The link takes some handlers to fill, and that number changes.
	for _, useful := range []int{8, 1, 5, 2} {
		for copies := range 600 {
			count := h.Count(1000, false, false)
			if copies > 400 && (count < useful-1 || count > useful+1) {
				t.Fatalf("%d handlers run where %d fill the link", count, useful)
			}
			now = now.Add(time.Second / time.Duration(min(count, useful)))
			h.Finished(1e6, now)
		}
	}
}

func TestHandlersFollowTheQueue(t *testing.T) {
	h := policies.NewHandlers(3, 8, time.Time{})
	if got := [...]int{h.Count(100, false, false), h.Count(2, false, false), h.Count(100, true, false), h.Count(100, true, true)}; got != [...]int{3, 2, 8, 3} {
		t.Errorf("for a long queue, a short one, last copies, and those on a capped link: %v", got)
	}
}
