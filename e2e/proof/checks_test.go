package proof

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/internal/store"
)

func (l *lab) breach(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.breaches = append(l.breaches, fmt.Sprintf(format, args...))
}

// guarded notices every write that a rule forbids.
type guarded struct {
	*disk
	lab *lab
}

func (g guarded) Put(ctx context.Context, name string, body store.Body) error {
	g.lab.mu.Lock()
	records, rules := slices.Concat(g.lab.records, g.lab.pending), g.lab.rules
	g.lab.mu.Unlock()
	for _, r := range records {
		if r.shelf == gone || r.need(rules).Allows(g.name) {
			continue
		}
		// Bytes that another file has or had may go where that one's may.
		excuses := func(o record) bool {
			return o.content == r.content && (o.shelf == gone || o.need(rules).Allows(g.name))
		}
		if r.namedIn(name, body.Data) || r.heldIn(name, body.Data) && !slices.ContainsFunc(records, excuses) {
			g.lab.breach("%s was written to %s, and gives away %s", name, g.name, r.row())
		}
	}
	return g.disk.Put(ctx, name, body)
}

func (r record) namedIn(object string, data []byte) bool {
	return strings.HasPrefix(object, journal.Folder) && bytes.Contains(data, []byte(`"path":"`+r.path+`"`))
}

func (r record) heldIn(object string, data []byte) bool {
	// No pack here is as large as a segment, which shows its tag at once.
	if len(data) >= blob.PackBelow {
		data = data[:min(len(data), 2*tagLength)]
	}
	return r.tag != nil && strings.HasPrefix(object, blob.Folder) && bytes.Contains(data, r.tag)
}

// listing returns the records on every shelf, without asking the stores.
func (l *lab) listing() []client.File {
	l.t.Helper()
	kept := must(l.List(ctx, client.ListRequest{Versions: true, Folders: true}))(l)
	trash := must(l.List(ctx, client.ListRequest{Trash: true, Folders: true}))(l)
	return append(kept.Files, trash.Files...)
}

func (l *lab) compare(ref reference, listing []client.File) {
	l.t.Helper()
	excess := map[row]int{}
	for _, f := range listing {
		excess[rowOf(f)]++
	}
	for _, r := range ref {
		excess[r.row()]--
	}
	if maps.DeleteFunc(excess, func(r row, n int) bool { return n == 0 || r.shelf == gone }); len(excess) > 0 {
		l.fatalf("the listing less the reference is %v", excess)
	}
}

// unreadable fetches every file, and lists those that did not come back.
func (l *lab) unreadable() (lost []string) {
	l.t.Helper()
	var request client.FetchRequest
	want, paths, got := map[client.FileID][]byte{}, map[client.FileID]client.Path{}, map[client.FileID]int{}
	for _, f := range l.listing() {
		if f.Size > 0 {
			request.Files, paths[f.ID] = append(request.Files, client.Wanted{ID: f.ID}), f.Path
			want[f.ID] = l.records[slices.IndexFunc(l.records, func(r record) bool { return r.hash == f.SHA256 })].data
		}
	}
	var mu sync.Mutex
	l.check(l.Fetch(ctx, request, func(pieces []client.Piece) error {
		mu.Lock()
		defer mu.Unlock()
		for _, p := range pieces {
			if got[p.ID] += len(p.Data); !bytes.HasPrefix(want[p.ID][p.Offset:], p.Data) {
				return fmt.Errorf("%s came back with wrong bytes", paths[p.ID])
			}
		}
		return nil
	}))
	for id, data := range want {
		if got[id] != len(data) {
			lost = append(lost, string(paths[id]))
		}
	}
	slices.Sort(lost)
	return lost
}

func (l *lab) checkReadable() {
	l.t.Helper()
	if lost := l.unreadable(); len(lost) > 0 {
		l.fatalf("%q cannot be read", lost)
	}
}

// intact reports whether a store has an object with the hash that its name ends in.
func (d *disk) intact(object string) bool {
	return strings.HasSuffix(object, blob.Sum(d.Bytes(object)).String())
}

func (l *lab) holders(object string) []*disk {
	return slices.DeleteFunc(slices.Clone(l.disks), func(d *disk) bool { return !d.intact(object) })
}

// entries reads the intact entries on some stores.
func (l *lab) entries(disks []*disk) map[string]*journal.Entry {
	entries := map[string]*journal.Entry{}
	for _, d := range disks {
		for _, object := range d.under(journal.Folder) {
			if name, _ := journal.ParseName(object); entries[object] == nil && d.intact(object) {
				entries[object] = must(journal.Decode(name, d.Bytes(object)))(l)
			}
		}
	}
	return entries
}

// noteOrphans lists the objects that only a catalog could know: the blobs that
// no entry names, and entries with no intact copy. Once it is lost, gems has to
// leave them alone.
func (l *lab) noteOrphans() {
	named := map[string]bool{}
	for object, e := range l.entries(l.disks) {
		named[object] = true
		for _, f := range e.Files {
			for _, x := range f.Extents {
				named[x.Blob.ObjectName()] = true
			}
		}
	}
	for _, d := range l.disks {
		l.orphans = append(l.orphans, slices.DeleteFunc(d.holdings(), func(object string) bool { return named[object] })...)
	}
}

func (l *lab) isOrphan(object string) bool { return slices.Contains(l.orphans, object) }

// converge puts the stores right and runs the roles until all is in order.
func (l *lab) converge() {
	l.t.Helper()
	for _, d := range l.disks {
		l.power(d, true)
	}
	for _, d := range l.disks {
		if d.resting {
			l.check(l.do(l.changeStore(client.ResumeStore, d)))
		}
	}
	const rounds = 4
	for round := 1; ; round++ {
		l.check(l.do(l.audit(true)))
		l.check(l.do(l.repair(false)))
		l.check(l.do(l.gc(true)))
		if err := l.disorder(); err == nil {
			break
		} else if round == rounds {
			l.fatalf("the archive does not converge: %v\nproblems: %+v\ngc: %+v", err,
				must(l.Problems(ctx, client.ProblemsRequest{All: true}))(l), must(l.GC(ctx, client.GCRequest{Yes: true}, quiet))(l))
		}
	}
	l.checkReadable()
}

// disorder names the first way in which the stores' bytes differ from what the
// reference calls for, or from what gems says of them.
func (l *lab) disorder() error {
	used := map[string]bool{}
	if err := l.shortage(used); err != nil {
		return err
	}
	if err := l.leftover(used); err != nil {
		return err
	}
	if problems := must(l.Problems(ctx, client.ProblemsRequest{}))(l); len(problems) > 0 {
		return fmt.Errorf("problems remain: %+v", problems)
	}
	for _, u := range must(l.Usage(ctx, client.UsageRequest{}))(l).Stores {
		var known, all int64
		for _, object := range l.disk(u.Name).holdings() {
			size := must(l.disk(u.Name).Stat(ctx, object))(l).Size
			if all += size; used[object] || !l.isOrphan(object) {
				known += size
			}
		}
		if u.SurplusBytes != 0 || u.ReclaimableBytes != 0 || u.UsedBytes < known || u.UsedBytes > all {
			return fmt.Errorf("it holds %d bytes, and df says %+v", known, u)
		}
	}
	return nil
}

// shortage finds a file with too few intact copies. It notes the blobs in use.
func (l *lab) shortage(used map[string]bool) error {
	holders := map[string][]*disk{}
	for _, f := range l.listing() {
		if f.Size == 0 {
			continue
		}
		// Records that look alike may have different counts, and then the least is asked for.
		need := record{path: f.Path, copies: len(l.disks)}.need(l.rules)
		for _, r := range l.records {
			if r.row() == rowOf(f) {
				need.Copies = min(need.Copies, r.need(l.rules).Copies)
			}
		}
		for _, x := range must(l.Where(ctx, client.WhereRequest{ID: f.ID}))(l).Extents {
			object := x.Blob.ObjectName()
			if !used[object] {
				used[object], holders[object] = true, l.holders(object)
			}
			copies, sites := 0, map[string]bool{}
			for _, d := range holders[object] {
				if need.Allows(d.name) {
					copies, sites[d.site] = copies+1, true
				}
			}
			if copies < need.Copies || len(sites) < min(need.Sites, need.Copies) || f.State != client.Healthy {
				return fmt.Errorf("%s is %s, with %d copies on %d sites under %+v", rowOf(f), f.State, copies, len(sites), need)
			}
		}
	}
	return nil
}

// leftover finds an object that is damaged or of no use, and bytes or a name on
// a store where no record allows them.
func (l *lab) leftover(used map[string]bool) error {
	for _, d := range l.disks {
		for _, object := range d.holdings() {
			if l.isOrphan(object) {
				continue
			}
			data := d.Bytes(object)
			if !d.intact(object) || strings.HasPrefix(object, blob.Folder) && !used[object] {
				return fmt.Errorf("%s keeps %s, which is damaged or unused", d.name, object)
			}
			allowed := slices.DeleteFunc(slices.Clone(l.records), func(r record) bool { return r.shelf == gone || !r.need(l.rules).Allows(d.name) })
			for _, r := range l.records {
				if r.heldIn(object, data) && !slices.ContainsFunc(allowed, func(o record) bool { return o.content == r.content }) {
					return fmt.Errorf("%s keeps the bytes of %s in %s", d.name, r.row(), object)
				}
			}
			for _, rest := range bytes.Split(data, []byte(`"path":"`))[1:] {
				name, _, _ := bytes.Cut(rest, []byte(`"`))
				if !slices.ContainsFunc(allowed, func(r record) bool { return string(r.path) == string(name) }) {
					return fmt.Errorf("%s keeps the name %s in %s", d.name, name, path.Base(object))
				}
			}
		}
	}
	return nil
}

// checkRecoverable recovers a copy of the stores on a new host.
func (l *lab) checkRecoverable(emptyCatalog []byte) {
	l.t.Helper()
	twin := l.fork(l.t, emptyCatalog)
	twin.note("recover on another host")
	twin.start()
	defer twin.stop()
	must(twin.Recover(ctx, quiet))(twin)
	if was, is := l.listing(), twin.listing(); !slices.Equal(was, is) {
		twin.fatalf("the listing was\n%+v\nand is\n%+v", was, is)
	}
}
