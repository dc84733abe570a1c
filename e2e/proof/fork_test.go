package proof

import (
	"sync/atomic"
	"testing"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/store/storetest"
)

// churn commits several entries, and has gc make them void.
func (l *lab) churn(folder client.Path) {
	for _, name := range []client.Path{"a", "b", "c"} {
		l.store(l.file(folder.Join(name), 100))
	}
	l.check(l.do(l.remove(folder.Join("a"))))
	l.check(l.do(l.gc(true)))
}

// mend recovers with every store back. Nothing that either line of history stored may be lost.
func (l *lab) mend(unseen reference) {
	l.t.Helper()
	for _, d := range l.disks {
		l.power(d, true)
	}
	l.records = append(l.records, unseen...)
	must(l.Recover(ctx, quiet))(l)
	l.compare(l.records, l.listing())
	l.converge()
	l.checkRecoverable(nil)
}

func TestBackupThatCannotTellItIsBehind(t *testing.T) {
	l := newLab(t, 3, rule("secret", 1, "s0"), rule("rest", 2))
	backup := l.backup()
	l.store(l.file("secret/f", 100))
	unseen := l.records
	l.power(l.disks[0], false)
	l.restore(backup)
	l.records = nil
	l.start()
	l.churn("open")
	l.mend(unseen)
}

func TestRecoveryFromAStoreThatMissedAnEpoch(t *testing.T) {
	l := newLab(t, 3, rule("rest", 2))
	stale := l.disks[0].Clone()
	l.recoverFrom(nil)
	l.churn("first")
	l.disks[0].Store = stale
	unseen := l.records
	for _, d := range l.disks {
		l.power(d, d == l.disks[0])
	}
	l.wait(1)
	l.records = nil
	l.recoverFrom(nil)
	l.store(l.file("second", 100))
	l.mend(unseen)
}

func TestTwoControllersCommitAtOnce(t *testing.T) {
	l := newLab(t, 3, rule("secret", 1, "s0"), rule("rest", 2))
	other := l.fork(t, l.backup())
	other.start()
	other.contents = 100
	other.wait(1)
	other.store(other.file("secret/theirs", 100))
	l.store(l.file("ours", 100))
	l.check(l.do(l.move("ours", "moved")))
	for i, d := range other.disks {
		for _, object := range d.holdings() {
			l.plant(l.disks[i], object, d.Bytes(object))
		}
	}
	l.mend(other.records)
}

func TestInterruptedRecoveryStillSettlesAContestedPath(t *testing.T) {
	for failing, fired := int64(1), true; fired; failing++ {
		l := newLab(t, 1, rule("rest", 1))
		other := l.fork(t, l.backup())
		other.start()
		other.contents = 100
		other.wait(1)
		other.store(other.file("same", 200))
		l.store(l.file("same", 100))
		for _, object := range other.disks[0].holdings() {
			l.plant(l.disks[0], object, other.disks[0].Bytes(object))
		}
		var commits atomic.Int64
		l.inject(func(_ *disk, op storetest.Op, _ string) (fault storetest.Fault) {
			if op == opCommit && commits.Add(1) == failing {
				fault.Before = errInjected
			}
			return fault
		})
		_, _ = l.Recover(ctx, quiet) // the next one has to finish it
		fired = commits.Load() >= failing
		l.restart()
		must(l.Recover(ctx, quiet))(l)
		page := must(l.List(ctx, client.ListRequest{Path: "same"}))(l)
		if len(page.Files) != 1 || page.Files[0].Size != 200 {
			t.Fatalf("after commit %d failed, the path holds %+v", failing, page.Files)
		}
	}
}
