package proof

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/store/storetest"
)

// patience is how long gc is held for a rival, which may be waiting for gc's own locks.
const patience = 30 * time.Millisecond

// TestTrimRaces holds gc at each of its calls on blobs in turn, and lets another
// command run meanwhile. Every file has its copies afterwards, without a repair.
func TestTrimRaces(t *testing.T) {
	origin := newLab(t, 3, rule("rest", 3))
	surplus, removed, packmate, alone := origin.file("surplus", 100), origin.file("removed", 100), origin.file("packmate", 100), origin.file("alone", 100)
	origin.store(surplus)
	origin.store(removed, packmate)
	origin.store(alone)
	origin.check(origin.do(origin.remove(removed.path)))
	origin.check(origin.do(origin.remove(alone.path)))
	origin.wait(11)
	origin.setRules(rule("rest", 2))
	catalog := origin.backup()
	again := func(f record, copies int) func(*lab) command {
		return func(l *lab) command {
			return l.put(client.PutOptions{Copies: copies}, record{path: f.path + "-again", content: f.content})
		}
	}
	for name, rival := range map[string]func(*lab) command{
		"a repair":                    func(l *lab) command { return l.repair(true) },
		"an audit":                    func(l *lab) command { return l.audit(true) },
		"another trim":                func(l *lab) command { return l.gc(true) },
		"a put that needs the copy":   again(surplus, 3),
		"a put of a dead pack":        again(alone, 0),
		"a put of a dead member":      again(removed, 0),
		"a put of a member that goes": again(packmate, 3),
		"a higher count":              func(l *lab) command { return l.put(client.PutOptions{Copies: 3}, surplus, packmate) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			calls := 0
			for raceAt(origin.fork(t, catalog), int32(calls), rival) {
				calls++
			}
			if calls < 10 {
				t.Errorf("gc was held at only %d calls", calls)
			}
		})
	}
}

// raceAt reports whether gc made so many calls.
func raceAt(l *lab, call int32, rival func(*lab) command) bool {
	l.start()
	defer l.stop()
	var calls atomic.Int32
	var raced atomic.Bool
	begin, ended := make(chan struct{}), make(chan struct{})
	l.inject(func(_ *disk, op storetest.Op, object string) storetest.Fault {
		if isBlob(object) && calls.Add(1) == call+1 && raced.CompareAndSwap(false, true) {
			l.note("held at %s %.30s", op, object)
			close(begin)
			select {
			case <-ended:
			case <-time.After(patience):
			}
		}
		return storetest.Fault{}
	})
	gc, other := l.gc(true), rival(l)
	collect, run, held := gc.run, other.run, true
	gc.run = func() error {
		err := collect()
		if held = !raced.CompareAndSwap(false, true); !held {
			close(begin)
		}
		return err
	}
	other.run = func() error {
		defer close(ended)
		<-begin
		return run()
	}
	l.check(l.do(gc, other))
	l.check(l.shortage(map[string]bool{}))
	l.converge()
	return held
}
