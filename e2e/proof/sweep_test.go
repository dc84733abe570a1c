package proof

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/store/storetest"
	"github.com/gems-archive/gems/policies"
)

// scenario is a command, and the state in which it has the most to do.
type scenario struct {
	name    string
	prepare func(*lab)
	command func(*lab) command
	// reaches lists the operations that the sweep has to meet.
	reaches []storetest.Op
}

var scenarios = []scenario{{
	name:    "put",
	prepare: func(l *lab) { l.store(l.file("open/old", 100), l.file("open/kept", 700)) },
	command: func(l *lab) command {
		twin := record{path: "open/twin", content: l.records[1].content}
		return l.put(client.PutOptions{Replace: true}, l.file("open/old", 200), twin, l.file("open/empty", 0), l.file("secret/new", 300))
	},
	reaches: []storetest.Op{storetest.OpPut, storetest.OpStat, storetest.OpList, opCommit},
}, {
	name: "repair",
	prepare: func(l *lab) {
		l.store(l.file("open/lost", 100))
		l.store(l.file("secret/rotten", 100))
		lost, rotten := l.blobOf("open/lost"), l.blobOf("secret/rotten")
		l.holders(lost)[0].Drop(lost)
		l.holders(rotten)[0].Damage(rotten, 520)
		l.power(l.disks[2], false)
		l.check(l.do(l.put(client.PutOptions{FirstCopy: true}, l.file("open/single", 100))))
		l.power(l.disks[2], true)
		l.check(l.do(l.audit(true)))
	},
	command: func(l *lab) command { return l.repair(true) },
	reaches: []storetest.Op{storetest.OpPut, storetest.OpRead, opCommit},
}, {
	name: "gc",
	prepare: func(l *lab) {
		l.store(l.file("secret/removed", 100), l.file("secret/packmate", 100))
		l.setRules(rule("secret", 2, "s0", "s1"), rule("rest", 3))
		l.store(l.file("open/surplus", 100))
		l.setRules(sweepRules...)
		l.check(l.do(l.remove("secret/removed")))
		l.wait(11)
	},
	command: func(l *lab) command {
		c := l.gc(true)
		c.run = func() error {
			r, err := l.GC(ctx, client.GCRequest{Yes: true}, quiet)
			if l.calm() && r.ExpiredFiles*r.RewrittenPacks*r.CompactedEntries*r.DeletedCopies*r.TrimmedCopies == 0 {
				l.breach("gc did not take every step: %+v", r)
			}
			return err
		}
		return c
	},
	reaches: []storetest.Op{storetest.OpPut, storetest.OpRead, storetest.OpDelete, opCommit},
}, {
	name: "drain",
	prepare: func(l *lab) {
		l.power(l.disks[0], false)
		l.store(l.file("open/moved", 100))
		l.power(l.disks[0], true)
	},
	command: func(l *lab) command { return l.drain(l.disks[2]) },
	reaches: []storetest.Op{storetest.OpPut, storetest.OpRead, storetest.OpDelete, opCommit},
}}

var sweepRules = policies.Rules{rule("secret", 2, "s0", "s1"), rule("rest", 2)}

// blobOf names the first blob of a file.
func (l *lab) blobOf(path client.Path) string {
	l.t.Helper()
	return must(l.Where(ctx, client.WhereRequest{Path: path}))(l).Extents[0].Blob.ObjectName()
}

// tripwire fails one operation, counting from zero. After a crash every later one fails too.
type tripwire struct {
	crash, after bool
	at           int
	// only, if set, is the kind of operation that is counted.
	only storetest.Op

	mu    sync.Mutex
	fired storetest.Op
}

func (w *tripwire) hook(l *lab) hook {
	return func(d *disk, op storetest.Op, object string) storetest.Fault {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.fired != "" && w.crash {
			return storetest.Fault{Before: errInjected}
		}
		// Only a change can take effect and then fail.
		if w.fired != "" || w.after && op != storetest.OpPut && op != storetest.OpDelete && op != opCommit {
			return storetest.Fault{}
		}
		if w.only != "" && op != w.only {
			return storetest.Fault{}
		}
		if w.at--; w.at >= 0 {
			return storetest.Fault{}
		}
		w.fired = op
		l.shaken.Store(true)
		if l.note("fault at %s %.30s", op, object); w.after {
			return storetest.Fault{After: errInjected}
		}
		return storetest.Fault{Before: errInjected}
	}
}

func TestFaultAtEveryStep(t *testing.T) {
	empty := emptyCatalog(t)
	for _, s := range scenarios {
		origin := newLab(t, 3, sweepRules...)
		s.prepare(origin)
		catalog := origin.backup()
		for _, mode := range []struct{ crash, after bool }{{false, false}, {false, true}, {true, false}, {true, true}} {
			t.Run(fmt.Sprintf("%s/crash=%t,after=%t", s.name, mode.crash, mode.after), func(t *testing.T) {
				t.Parallel()
				met := map[storetest.Op]int{}
				// A crash at a read leaves what one before the next change does.
				kinds := []storetest.Op{storetest.OpPut, storetest.OpDelete, opCommit}
				if !mode.crash && !mode.after {
					kinds = append(kinds, storetest.OpRead, storetest.OpStat, storetest.OpList, storetest.OpSpace)
				}
				// Operations overlap in no fixed order, so one count over all kinds could pass the only put by.
				for _, op := range kinds {
					for {
						wire := &tripwire{crash: mode.crash, after: mode.after, at: met[op], only: op}
						if s.trip(origin.fork(t, catalog), wire, empty); wire.fired == "" {
							break
						}
						met[op]++
					}
				}
				t.Log("faults:", met)
				for _, op := range s.reaches {
					if met[op] == 0 && slices.Contains(kinds, op) {
						t.Errorf("no fault fired at a %s", op)
					}
				}
			})
		}
	}
}

func (s scenario) trip(l *lab, wire *tripwire, emptyCatalog []byte) {
	l.start()
	defer l.stop()
	c := s.command(l)
	l.inject(wire.hook(l))
	failure := l.attempt(c)
	if wire.fired == "" {
		l.check(failure)
	}
	// After a mere failure the engine lives on, as in the daemon.
	if l.hook.Store(nil); wire.crash {
		l.restart()
	}
	// The next command settles whatever is left of this one.
	must(l.Audit(ctx, client.AuditRequest{}, quiet))(l)
	l.conclude(failure)
	l.shaken.Store(false)
	l.checkReadable()
	if l.disks[2].resting {
		l.check(l.do(s.command(l)))
	}
	l.converge()
	l.checkRecoverable(emptyCatalog)
}
