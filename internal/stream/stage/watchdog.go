package stage

import (
	"sync"
	"time"
)

// watchdog limits how long a live command may sit on its input. Time does not
// count while there is nothing to give it, or while its output is held back.
type watchdog struct {
	// limit is zero for none.
	limit time.Duration
	bark  func()

	mu              sync.Mutex
	timer           *time.Timer
	expecting, held bool
}

func (w *watchdog) set(flag *bool, value bool) {
	if w.limit == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	*flag = value
	switch counting := w.expecting && !w.held; {
	case counting && w.timer == nil:
		w.timer = time.AfterFunc(w.limit, w.bark)
	case counting:
		w.timer.Reset(w.limit)
	case w.timer != nil:
		w.timer.Stop()
	}
}

func (w *watchdog) expect() { w.set(&w.expecting, true) }

func (w *watchdog) rest() { w.set(&w.expecting, false) }

func (w *watchdog) excuse() (end func()) {
	w.set(&w.held, true)
	return func() { w.set(&w.held, false) }
}
