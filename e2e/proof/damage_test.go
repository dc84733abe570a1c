package proof

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/internal/store"
)

func isBlob(object string) bool { return strings.HasPrefix(object, blob.Folder) }

func (l *lab) expect(holds bool, format string, args ...any) {
	l.t.Helper()
	if !holds {
		l.fatalf(format, args...)
	}
}

// rot flips a bit of a file, in one of its extents, on a store.
func (l *lab) rot(d *disk, path client.Path, extent int, at int) {
	x := must(l.Where(ctx, client.WhereRequest{Path: path}))(l).Extents[extent]
	d.Damage(x.Blob.ObjectName(), int(x.Offset)+at)
}

func (l *lab) plant(d *disk, object string, data []byte) {
	l.check(d.Put(ctx, object, store.Body{Data: data}))
}

func TestCorruptSourceIsBlamed(t *testing.T) {
	l := newLab(t, 3, rule("rest", 2))
	l.store(l.file("f", 100))
	object := l.blobOf("f")
	source, dear := l.holders(object)[0], l.holders(object)[1]
	l.rot(source, "f", 0, 7)
	dear.egress = 1
	l.setRules(rule("rest", 3))
	l.check(l.do(l.repair(true)))
	l.expect(len(l.holders(object)) == 3, "some store lacks a good copy")
	blamed := slices.DeleteFunc(must(l.Log(ctx, client.LogRequest{}))(l), func(e client.Event) bool { return e.Action != "lost" && e.Action != "failed" })
	l.expect(len(blamed) == 1 && blamed[0].Store == source.name, "only %s should be blamed: %+v", source.name, blamed)
}

func TestHealsFromGoodParts(t *testing.T) {
	for name, damage := range map[string]func(*lab){
		"segments": func(l *lab) {
			l.store(l.file("large", blob.TargetSize+100))
			l.rot(l.disks[0], "large", 0, 5)
			l.rot(l.disks[1], "large", 1, 5)
		},
		"places in one segment": func(l *lab) {
			l.store(l.file("large", blob.PackBelow))
			l.rot(l.disks[0], "large", 0, 5)
			l.rot(l.disks[1], "large", 0, 500_000)
		},
		"members": func(l *lab) {
			l.store(l.file("a", 100), l.file("b", 100))
			l.rot(l.disks[0], "a", 0, 5)
			l.rot(l.disks[1], "b", 0, 5)
		},
		"the same header": func(l *lab) {
			l.store(l.file("a", 100), l.file("b", 100))
			l.rot(l.disks[0], "b", 0, -500)
			l.rot(l.disks[1], "b", 0, -500)
		},
	} {
		for _, read := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/read first=%t", name, read), func(t *testing.T) {
				l := newLab(t, 2, rule("rest", 2))
				if damage(l); read {
					l.checkReadable()
				}
				l.converge()
			})
		}
	}
}

// hopeless returns a lab in which the file "lost" is damaged in every copy of its pack.
func hopeless(t *testing.T) *lab {
	l := newLab(t, 2, rule("rest", 2))
	l.store(l.file("before", 100), l.file("lost", 100), l.file("then", 100))
	for _, d := range l.disks {
		l.rot(d, "lost", 0, 5)
	}
	return l
}

func (l *lab) lostProblem() client.Problem {
	l.t.Helper()
	problems := must(l.Problems(ctx, client.ProblemsRequest{All: true}))(l)
	l.expect(len(problems) == 1 && problems[0].Kind == client.ProblemLost && slices.Equal(problems[0].Paths, []client.Path{"lost"}), "problems: %+v", problems)
	return problems[0]
}

func TestIntactFilesOutliveTheirPack(t *testing.T) {
	l := hopeless(t)
	l.expect(slices.Equal(l.unreadable(), []string{"lost"}), "unreadable: %q", l.unreadable())
	pack := l.blobOf("lost")
	l.check(l.do(l.audit(true)))
	l.check(l.do(l.repair(true)))
	l.check(l.do(l.gc(true)))
	l.lostProblem()
	l.expect(len(l.holders(l.blobOf("before"))) == 2 && len(l.holders(l.blobOf("then"))) == 2, "the intact files were not made safe")
	l.expect(l.disks[0].Bytes(pack) != nil && l.disks[1].Bytes(pack) != nil, "a damaged copy went before a good one replaced it")

	// Putting the file again is the cure that problems advises.
	l.store(l.records[1])
	l.converge()
}

func TestHopelessBlobIsParked(t *testing.T) {
	l := hopeless(t)
	l.check(l.do(l.audit(true)))
	l.check(l.do(l.repair(false)))
	first := l.lostProblem()
	for i := range 8 {
		path := client.Path(fmt.Sprint("other", i))
		l.check(l.do(l.put(client.PutOptions{FirstCopy: true}, l.file(path, 100))))
		l.wait(7)
		l.restart()
		l.check(l.do(l.repair(false)))
		l.expect(len(l.holders(l.blobOf(path))) == 2, "%s was held up", path)
	}
	last := l.lostProblem()
	l.expect(!last.Since.After(first.Since), "its age was reset from %v to %v", first.Since, last.Since)
	l.expect(len(last.History) > 6 && strings.Contains(last.Reason, "put these files again"), "it does not ask for a person: %+v", last)
	l.expect(must(l.Status(ctx))(l).UnavailableFiles == 1, "status does not count it")
}

func TestCopyUnderAnotherNameIsMissing(t *testing.T) {
	for name, rename := range map[string]func(object string) string{
		"in a recycle bin": func(object string) string { return "#recycle/" + object },
		"renumbered":       func(object string) string { return "journal/000007-000000000007-" + object[len(object)-64:] },
		"misfiled": func(object string) string {
			if hash := object[len(object)-64:]; !isBlob(object) {
				return blob.Folder + hash[:2] + "/" + hash
			}
			return object + ".old"
		},
	} {
		l := newLab(t, 2, rule("rest", 2))
		l.store(l.file("f", 100))
		d := l.disks[0]
		objects := d.holdings()
		for _, object := range objects {
			l.plant(d, rename(object), d.Bytes(object))
			d.Drop(object)
		}
		report := must(l.Audit(ctx, client.AuditRequest{}, quiet))(l)
		l.expect(report.Missing == int64(len(objects)) && report.Unknown == report.Missing, "%s: %+v", name, report)
	}
}

func TestUnmountedIsNotLost(t *testing.T) {
	l := newLab(t, 2, rule("rest", 2))
	l.store(l.file("f", 100))
	for _, d := range l.disks {
		d.Wipe()
	}
	var reason string
	l.check(l.Fetch(ctx, client.FetchRequest{Files: []client.Wanted{{ID: l.listing()[0].ID}}}, func(pieces []client.Piece) error {
		reason = pieces[0].Lost
		return nil
	}))
	l.expect(strings.Contains(reason, "s1 is unreachable") && strings.Contains(reason, "mount it"), "the reason is %q", reason)
}

func TestBadEntryIsRefusedByName(t *testing.T) {
	for name, spoil := range map[string]func(data []byte) []byte{
		"flipped":   func(data []byte) []byte { return append([]byte{data[0] ^ 1}, data[1:]...) },
		"cut short": func(data []byte) []byte { return data[:len(data)/2] },
		"empty":     func([]byte) []byte { return nil },
		"oversized": func(data []byte) []byte { return append(data, make([]byte, blob.MaxSize)...) },
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, 2, rule("rest", 2))
			l.store(l.file("f", 100))
			entry := slices.Max(l.disks[0].under(journal.Folder))
			l.plant(l.disks[0], entry, spoil(l.disks[0].Bytes(entry)))
			l.disks[1].egress = 1
			report := l.recoverFrom(nil)
			l.expect(len(report.Damaged) == 1 && strings.Contains(report.Damaged[0], entry+" on s0 is refused"), "damaged: %q", report.Damaged)
			l.compare(l.records, l.listing())
			l.converge()
		})
	}
}

func TestEntryLostEverywhereIsWrittenAgain(t *testing.T) {
	l := newLab(t, 2, rule("rest", 2))
	l.store(l.file("f", 100))
	for _, d := range l.disks {
		for _, entry := range d.under(journal.Folder) {
			d.Damage(entry, 30)
		}
	}
	l.converge()
	l.checkRecoverable(nil)
}
