package proof

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/storetest"
)

// littered returns a lab in which gc would trim a copy of "kept" and delete "removed".
func littered(t *testing.T) *lab {
	l := newLab(t, 3, rule("rest", 3))
	l.store(l.file("kept", 100))
	l.store(l.file("removed", 100))
	l.check(l.do(l.remove("removed")))
	l.wait(11)
	l.setRules(rule("rest", 2))
	return l
}

func (l *lab) inventory() (objects []string) {
	for _, d := range l.disks {
		for _, object := range d.holdings() {
			objects = append(objects, d.name+" "+object)
		}
	}
	return objects
}

// expectBraked runs gc, which has to say why it deletes nothing.
func (l *lab) expectBraked(reason string) {
	l.t.Helper()
	before := l.inventory()
	_, err := l.GC(ctx, client.GCRequest{Yes: true}, quiet)
	l.expect(err != nil && strings.Contains(err.Error(), reason), "gc should stop with %q, and gave: %v", reason, err)
	after := l.inventory()
	l.expect(!slices.ContainsFunc(before, func(object string) bool { return !slices.Contains(after, object) }), "gc deleted something")
}

// neighbour is another host with the very same stores.
func (l *lab) neighbour(catalog []byte) *lab {
	other := l.fork(l.t, catalog)
	other.disks, other.clock = l.disks, l.clock
	other.start()
	return other
}

func TestTrimRereadsWhatRemains(t *testing.T) {
	for rotten := range 3 {
		l := littered(t)
		object := l.blobOf("kept")
		l.rot(l.disks[rotten], "kept", 0, 5)
		l.check(l.do(l.gc(true)))
		l.expect(len(l.holders(object)) == 2, "a good copy was trimmed in favour of a rotten one on s%d", rotten)
		l.converge()
	}
}

func TestTrimNeedsAnswers(t *testing.T) {
	for _, cause := range []error{store.ErrUnreadable, errInjected} {
		l := littered(t)
		object := l.blobOf("kept")
		l.inject(func(_ *disk, op storetest.Op, name string) storetest.Fault {
			if op == storetest.OpRead && name == object {
				return storetest.Fault{Before: cause}
			}
			return storetest.Fault{}
		})
		l.check(l.do(l.gc(true)))
		l.check(l.do(l.gc(true)))
		l.expect(len(l.holders(object)) == 3, "a copy went although reads fail with %q", cause)
		l.restart()
		l.converge()
	}
}

func TestDryRunForetellsDeletions(t *testing.T) {
	l := littered(t)
	plan, done := must(l.GC(ctx, client.GCRequest{DryRun: true, Yes: true}, quiet))(l), must(l.GC(ctx, client.GCRequest{Yes: true}, quiet))(l)
	l.expect(done.DeletedCopies == 3 && plan.DeletedCopies == done.DeletedCopies && plan.TrimmedCopies == done.TrimmedCopies && plan.FreedBytes == done.FreedBytes,
		"planned %+v and did %+v", plan, done)
}

func TestCapStopsAndAsks(t *testing.T) {
	l := littered(t)
	object := l.blobOf("kept")
	l.setRules(rule("rest", 1))
	report := must(l.GC(ctx, client.GCRequest{}, quiet))(l)
	l.expect(report.Capped != "" && report.ExpiredFiles == 1 && len(l.holders(object)) == 3, "report: %+v", report)
	l.check(l.do(l.gc(true)))
	l.expect(len(l.holders(object)) == 1, "--yes did not lift the cap")
}

func TestNoClaimNoDeletion(t *testing.T) {
	l := littered(t)
	refuseOn := func(disks ...*disk) {
		l.inject(func(d *disk, op storetest.Op, name string) storetest.Fault {
			if op == storetest.OpPut && strings.HasPrefix(name, "claims/") && slices.Contains(disks, d) {
				return storetest.Fault{Before: store.ErrRefused}
			}
			return storetest.Fault{}
		})
	}
	refuseOn(l.disks...)
	l.expectBraked("claim")
	refuseOn(l.disks[0])
	before := l.disks[0].under(blob.Folder)
	l.check(l.do(l.gc(true)))
	l.expect(slices.Equal(before, l.disks[0].under(blob.Folder)), "gc deleted on a store without its claim")
	l.restart()
	l.converge()
}

func TestFullStoresCanBeFreed(t *testing.T) {
	l := littered(t)
	for _, d := range l.disks {
		d.SetSpace(1)
	}
	l.shaken.Store(true)
	_ = l.do(l.gc(true)) // the removal cannot be recorded
	l.expect(len(l.holders(l.blobOf("kept"))) == 2, "the surplus copy was not trimmed")
}

func TestTwoControllers(t *testing.T) {
	old := littered(t)
	old.check(old.do(old.audit(false)))
	restored := old.neighbour(old.backup())
	restored.expectBraked("takeover")
	old.expectBraked("takeover")

	must(restored.TakeOver(ctx))(restored)
	restored.converge()
	old.expectBraked("recover")
	restored.expectBraked("takeover")
}

func TestRivalAppearsDuringAPass(t *testing.T) {
	l := littered(t)
	object := l.blobOf("kept")
	l.inject(func(_ *disk, op storetest.Op, name string) storetest.Fault {
		if op == storetest.OpRead && name == object {
			l.plant(l.disks[0], "claims/other.here", nil)
			l.wait(1) // rereading took so long that the claim lapsed
		}
		return storetest.Fault{}
	})
	_, err := l.GC(ctx, client.GCRequest{Yes: true}, quiet)
	l.expect(err != nil && len(l.holders(object)) == 3, "gc trimmed under a lapsed claim (%v)", err)
}

func TestUnreadStoreStopsDeletion(t *testing.T) {
	for name, cure := range map[string]func(*lab){
		"it returns": func(l *lab) { l.power(l.disks[2], true) },
		"it is forgotten": func(l *lab) {
			l.check(l.do(l.changeStore(client.ForgetStore, l.disks[2])))
			l.disks = l.disks[:2]
			l.restart()
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := littered(t)
			l.power(l.disks[2], false)
			report := l.recoverFrom(nil)
			l.expect(slices.Equal(report.Unread, []string{"s2"}), "report: %+v", report)
			l.expectBraked("s2 has not been read")
			l.store(l.file("new", 100))
			cure(l)
			l.converge()
		})
	}
}

func TestStoreIsNotReadUntilItsJournalIs(t *testing.T) {
	for name, hide := range map[string]func(*lab){
		"it is paused": func(l *lab) { l.check(l.do(l.changeStore(client.PauseStore, l.disks[0]))) },
		"an entry cannot be fetched": func(l *lab) {
			l.inject(func(_ *disk, op storetest.Op, name string) storetest.Fault {
				if op == storetest.OpRead && strings.HasPrefix(name, journal.Folder) {
					return storetest.Fault{Before: errInjected}
				}
				return storetest.Fault{}
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, 3, rule("secret", 1, "s0"), rule("rest", 2))
			l.store(l.file("secret/f", 100))
			l.power(l.disks[0], false)
			l.recoverFrom(nil)
			hide(l)
			l.power(l.disks[0], true)
			l.expectBraked("s0 has not been read")
		})
	}
}

func TestUnknownRecordStopsDeletion(t *testing.T) {
	l := littered(t)
	latest := l.entries(l.disks)[slices.Max(l.disks[0].under(journal.Folder))]
	entry := journal.Entry{Header: journal.Header{Format: journal.Format, Archive: latest.Archive, Version: journal.Version{Epoch: 1, Seq: 900}}}
	data := append(must(entry.Encode())(l), `{"type":"pin","id":"1"}`+"\n"...)
	name := journal.Name{Version: entry.Version, Hash: blob.Sum(data)}.String()
	for _, d := range l.disks {
		l.plant(d, name, data)
	}
	l.expectBraked("recover")
	must(l.Recover(ctx, quiet))(l)
	l.expectBraked(`"pin"`)

	// Writing the entry again from the catalog would drop the record.
	l.setRules(rule("kept", 2), rule("rest", 2))
	l.check(l.do(l.repair(true)))
	for _, e := range l.entries(l.disks) {
		l.expect(!e.Replaces.Has(entry.Version), "the entry was made void")
	}
	l.checkReadable()
}

func TestCatalogThatIsBehindChangesNothing(t *testing.T) {
	l := littered(t)
	backup := l.backup()
	l.store(l.file("later", 100))
	l.check(l.do(l.undelete("removed")))
	l.restore(backup)
	l.start()
	before := l.inventory()
	for _, c := range []command{
		l.put(client.PutOptions{}, l.file("new", 100)), l.remove("kept"), l.move("kept", "moved"), l.undelete("removed"),
		l.repair(true), l.gc(true), l.changeStore(client.ForgetStore, l.disks[0]),
	} {
		err := c.run()
		l.expect(err != nil && strings.Contains(err.Error(), "gemsctl recover"), "%s gave: %v", c.name, err)
	}
	l.expect(slices.Equal(before, l.inventory()), "the stores changed")
	must(l.Recover(ctx, quiet))(l)
	l.compare(l.records, l.listing())
	l.converge()
}

func TestRemovedStaysRemoved(t *testing.T) {
	for _, when := range []string{"never", "while it is away", "after its return"} {
		t.Run(fmt.Sprint("recover ", when), func(t *testing.T) {
			l := littered(t)
			absent := l.disks[0]
			l.power(absent, false)
			for range 3 {
				l.check(l.do(l.gc(true)))
			}
			l.expect(l.leftover(map[string]bool{l.blobOf("kept"): true}) != nil, "the absent store should still have the file")
			if when == "while it is away" {
				l.recoverFrom(nil)
			}
			if l.power(absent, true); when == "after its return" {
				l.recoverFrom(nil)
			}
			l.compare(l.records, l.listing())
			l.converge()
			l.expect(len(l.orphans) == 0, "orphans: %q", l.orphans)
			l.checkRecoverable(nil)
		})
	}
}

func TestStrangersFilesAreLeftAlone(t *testing.T) {
	l := littered(t)
	data := []byte("not ours")
	l.orphans = []string{"notes.txt", blob.Sum(data).ObjectName(), journal.Name{Version: journal.Version{Epoch: 9, Seq: 9}, Hash: blob.Sum(data)}.String()}
	for _, name := range l.orphans {
		l.plant(l.disks[0], name, data)
	}
	l.check(errors.Join(l.do(l.repair(true)), l.do(l.gc(true))))
	report := must(l.Audit(ctx, client.AuditRequest{}, quiet))(l)
	l.expect(report.Unknown == int64(len(l.orphans)), "audit: %+v", report)
}
