package proof

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/policies"
)

// content is what a file or link holds. Its bytes repeat a tag of its own, by
// which it can be found on a store.
type content struct {
	tag, data []byte
	hash      blob.Hash
	target    client.Path
}

const tagLength = 16

func (l *lab) newContent(size int) *content {
	if size == 0 {
		return &content{hash: blob.Sum(nil)}
	}
	l.contents++
	tag := fmt.Appendf(nil, "<content %06d>", l.contents)
	data := bytes.Repeat(tag, size/tagLength+2)[:max(size, tagLength)]
	return &content{tag: tag, data: data, hash: blob.Sum(data)}
}

func (c *content) String() string {
	return fmt.Sprintf("%.8s%s", cmp.Or(string(c.target), c.hash.String()), c.tag)
}

func (c *content) equals(other *content) bool {
	return c.hash == other.hash && c.target == other.target
}

// gone is the shelf of a record that has expired, or that never came to be.
const gone client.Shelf = "gone"

type record struct {
	path client.Path
	*content
	shelf   client.Shelf
	retired time.Time
	copies  int
}

// row is a record as a listing shows it.
type row struct {
	path, target client.Path
	shelf        client.Shelf
	hash         blob.Hash
}

func (r record) row() row { return row{r.path, r.target, r.shelf, r.hash} }

func (r row) String() string {
	return fmt.Sprintf("%s[%s %.8s%s]", r.path, r.shelf, r.hash, r.target)
}

func (r record) info() client.FileInfo {
	info := client.FileInfo{Path: r.path, Kind: client.KindFile, Size: int64(len(r.data)), SHA256: r.hash, Mode: 0o644, MTime: time.Unix(1e9, 0)}
	if r.target != "" {
		info.Kind, info.Target = client.KindLink, r.target
	}
	return info
}

// need is the rule of a record, with its own count.
func (r record) need(rules policies.Rules) policies.Rule {
	rule := rules[slices.IndexFunc(rules, func(rule policies.Rule) bool { return rule.Matches(string(r.path)) })]
	rule.Copies = cmp.Or(r.copies, rule.Copies)
	return rule
}

// reference is every record that there ever was. Its methods return a changed
// copy, in which each record keeps its place.
type reference []record

func (ref reference) find(path client.Path, shelf client.Shelf) int {
	return slices.IndexFunc(ref, func(r record) bool { return r.path == path && r.shelf == shelf })
}

func (ref reference) holds(path client.Path, shelf client.Shelf) bool {
	return slices.ContainsFunc(ref, func(r record) bool { return r.shelf == shelf && r.within(path) })
}

func (r record) within(path client.Path) bool {
	_, inside := r.path.Below(path)
	return inside
}

func (ref reference) each(change func(*record)) reference {
	ref = slices.Clone(ref)
	for i := range ref {
		change(&ref[i])
	}
	return ref
}

// refuses reports whether a put has to leave a file out.
func (ref reference) refuses(f record, opts client.PutOptions) bool {
	old := ref.find(f.path, client.Live)
	return old >= 0 && !opts.Replace && !ref[old].equals(f.content)
}

func (ref reference) put(files []record, opts client.PutOptions, now time.Time) reference {
	ref = slices.Clone(ref)
	for _, f := range files {
		f.copies = opts.Copies
		switch old := ref.find(f.path, client.Live); {
		case old < 0:
			ref = append(ref, f)
		case ref[old].equals(f.content):
			ref[old].copies = cmp.Or(f.copies, ref[old].copies)
		case opts.Replace:
			ref[old].shelf, ref[old].retired, f.copies = client.Version, now, cmp.Or(f.copies, ref[old].copies)
			ref = append(ref, f)
		}
	}
	return ref
}

func (ref reference) remove(path client.Path, now time.Time) reference {
	return ref.each(func(r *record) {
		if r.shelf == client.Live && r.within(path) {
			r.shelf, r.retired = client.Trash, now
		}
	})
}

func (ref reference) undelete(path client.Path) reference {
	return ref.each(func(r *record) {
		later := func(o record) bool { return o.path == r.path && o.shelf == client.Trash && o.retired.After(r.retired) }
		if r.shelf == client.Trash && r.within(path) && ref.find(r.path, client.Live) < 0 && !slices.ContainsFunc(ref, later) {
			r.shelf = client.Live
		}
	})
}

func (ref reference) move(from, to client.Path) reference {
	return ref.each(func(r *record) {
		if rel, inside := r.path.Below(from); inside && (r.shelf == client.Live || r.shelf == client.Version) {
			r.path = to.Join(rel)
		}
	})
}

// expire ends the records whose time is up, and the versions of a path that has left the trash.
func (ref reference) expire(now time.Time) reference {
	left := ref.each(func(r *record) {
		if age := now.Sub(r.retired); r.shelf == client.Trash && age > trashTime || r.shelf == client.Version && age > versionTime {
			r.shelf = gone
		}
	})
	return left.each(func(r *record) {
		if r.shelf == client.Version && ref.find(r.path, client.Trash) >= 0 && left.find(r.path, client.Trash) < 0 && left.find(r.path, client.Live) < 0 {
			r.shelf = gone
		}
	})
}

// partly returns the mixture of ref and after that a listing shows, which is
// what a command that failed may leave. The oldest changes are taken first.
func (ref reference) partly(after reference, listing []client.File) reference {
	unexplained := map[row]int{}
	for _, f := range listing {
		unexplained[rowOf(f)]++
	}
	mixed := append(slices.Clone(ref), after[len(ref):].each(func(r *record) { r.shelf = gone })...)
	for i, r := range mixed {
		if r.row() == after[i].row() {
			// A count that may not have been recorded is not insisted on.
			unexplained[r.row()]--
			if r.copies != after[i].copies {
				mixed[i].copies = 1
			}
		}
	}
	for i, r := range mixed {
		if r.row() == after[i].row() {
			continue
		}
		if r.shelf == gone && unexplained[after[i].row()] > 0 || r.shelf != gone && unexplained[r.row()] == 0 {
			mixed[i] = after[i]
		}
		unexplained[mixed[i].row()]--
	}
	return mixed
}

func rowOf(f client.File) row { return row{f.Path, f.Target, f.Shelf, f.SHA256} }
