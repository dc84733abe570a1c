package proof

import (
	"os"
	"sync"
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

func TestHigherCountFollowsARepack(t *testing.T) {
	l := newLab(t, 3, rule("rest", 2))
	kept := l.file("kept", 100)
	l.store(kept, l.file("removed", 100))
	l.check(l.do(l.remove("removed")))
	l.wait(11)
	// gc runs while put is looking for the copies of the old pack.
	gc, collected := l.gc(true), make(chan error, 1)
	var once sync.Once
	l.inject(func(_ *disk, op storetest.Op, _ string) storetest.Fault {
		if op == storetest.OpStat {
			once.Do(func() { collected <- gc.run() })
		}
		return storetest.Fault{}
	})
	l.check(l.do(command{gc.name, gc.effect, func() error { return <-collected }}, l.put(client.PutOptions{Copies: 3}, kept)))
	l.check(l.shortage(map[string]bool{}))
}

// reloading is a source that has the rules changed before its third file.
type reloading struct {
	source
	lab *lab
}

func (r *reloading) Next() (client.FileInfo, error) {
	if len(r.files) == 1 {
		if err := r.lab.Reload(ctx); err != nil {
			return client.FileInfo{}, err
		}
	}
	return r.source.Next()
}

func TestRulesChangeDuringAPut(t *testing.T) {
	l := newLab(t, 2, rule("rest", 2))
	l.check(os.WriteFile(l.config().File, []byte(`
state_dir: .
stores: [{name: s0, url: /s0}, {name: s1, url: /s1}]
rules: [{name: secret, match: ["secret/**"], copies: 1, stores: [s0]}, {name: rest, copies: 2}]
`), 0o600))
	late := l.file("secret/late", 100)
	files := []record{l.file("open", 100), l.file("secret/early", 100), late}
	must(l.Put(ctx, client.PutOptions{}, &reloading{source{files: files}, l}, quiet))(l)
	for _, f := range l.listing() {
		l.expect((f.Rule == "secret") == (f.Path != "open"), "%s is under rule %s", f.Path, f.Rule)
	}
	for _, object := range l.disks[1].holdings() {
		data := l.disks[1].Bytes(object)
		l.expect(!late.heldIn(object, data) && !late.namedIn(object, data), "%s gives the file away", object)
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
