package archive

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/metadb"
)

// Amendment gathers changes to records, on a snapshot that no other command
// changes before they are committed.
type Amendment struct {
	*Survey
	Reader *metadb.Reader
	// Event is logged, under the folder that the changed files have in common.
	Event client.Event
	// Stream names the stream that is writing its own files, if one is.
	Stream client.Path

	archive *Archive
	records []metadb.Record
	at      map[client.FileID]int
	last    client.FileID
	// first counts the records that are committed before the others.
	first int
}

// NewID returns an id that no record has had.
func (m *Amendment) NewID() client.FileID {
	m.last++
	return m.last
}

// Write sets the whole state of a record. Without extents of its own, it keeps
// those that the catalog has.
func (m *Amendment) Write(f metadb.Record) {
	if f.Evicted {
		f.Extents = nil
	} else if f.Extents == nil {
		located := []metadb.Record{f}
		m.Reader.Locate(located)
		f = located[0]
	}
	if i, written := m.at[f.ID]; written && i >= m.first {
		m.records[i] = f
	} else {
		m.at[f.ID], m.records = len(m.records), append(m.records, f)
	}
}

// Then has all that is written so far committed before what follows. A crash can
// split one commit, if its records are under several rules.
func (m *Amendment) Then() { m.first = len(m.records) }

// Record finds a record as the amendment has it so far.
func (m *Amendment) Record(id client.FileID) (metadb.Record, bool) {
	if i, written := m.at[id]; written {
		return m.records[i], true
	}
	return m.Reader.Record(id)
}

// At finds what is live at a path. A folder that is only implied gets a record, which Write would keep.
func (m *Amendment) At(path client.Path) (metadb.Record, bool) {
	f, exists := m.archive.recordsAt(m.Reader, []client.Path{path})[path]
	if exists && f.ID == 0 {
		f.ID = m.NewID()
	}
	return f, exists
}

// Place makes records live at their paths, with the metadata of the folders
// around them beneath their own. It gives each its id and rule. Other content
// becomes a version if mayDisplace agrees.
func (m *Amendment) Place(files []metadb.Record, mayDisplace func(old *metadb.Record) bool) error {
	n := namesAround(m.Reader, len(files), func(i int) *client.FileInfo { return &files[i].FileInfo })
	delete(n.streams, m.Stream)
	for i := range files {
		f, old := &files[i], n.live[files[i].Path]
		if reason := n.clash(&f.FileInfo); reason != "" {
			return fmt.Errorf("%q: %s", f.Path, reason)
		}
		f.ID, f.Added, f.Rule = m.NewID(), m.Now.UTC(), ruleOf(m.Rules, f.Path, f.Kind)
		f.Shelf, f.Retired, f.Floor, f.Sites, f.Pinned = client.Live, time.Time{}, 0, nil, old != nil && old.Pinned
		switch {
		case old != nil && f.Kind == client.KindFolder:
			*f = *old
			continue
		case old != nil && sameContent(&old.FileInfo, &f.FileInfo):
			f.ID, f.Added, f.Copies, f.Floor, f.Sites, f.Meta = old.ID, old.Added, old.Copies, old.Floor, old.Sites, f.Meta.Over(old.Meta)
			if f.Evicted && !old.Evicted {
				f.Evicted, f.Unit = false, old.Unit
				located := []metadb.Record{*old}
				m.Reader.Locate(located)
				f.Extents = located[0].Extents
			}
		case old != nil && !mayDisplace(old):
			return fmt.Errorf("%q: %s", f.Path, client.OtherContent)
		case old != nil:
			f.Copies = old.Copies
			m.Retire(*old)
		}
		if f.Meta = f.Meta.Over(n.inherited(f.Path)); f.Meta.Validate() != nil {
			return fmt.Errorf("%q: %w", f.Path, f.Meta.Validate())
		}
		n.take(f)
		m.Write(*f)
	}
	return nil
}

// Retire makes a live record a version.
func (m *Amendment) Retire(f metadb.Record) {
	f.Shelf, f.Retired = client.Version, m.Now.UTC()
	m.Write(f)
}

// Amend commits the changes that decide gathers.
func (a *Archive) Amend(ctx context.Context, decide func(*Amendment) error) error {
	return a.changing(ctx, func(w *writer) error { return w.amend(decide) })
}

func (w *writer) amend(decide func(*Amendment) error) (err error) {
	m := &Amendment{archive: w.Archive, at: map[client.FileID]int{}}
	if failure := w.DB.View(w.ctx, func(r *metadb.Reader) {
		m.Survey, m.Reader, m.last = w.SurveyIn(r), r, lastID(r, w.Now())
		err = decide(m)
	}); failure != nil || err != nil || len(m.records) == 0 {
		return cmp.Or(failure, err)
	}
	if files := slices.DeleteFunc(slices.Clone(m.records[m.first:]), func(f metadb.Record) bool { return f.Recipe != nil }); m.Event.Path == "" && len(files) > 0 {
		m.Event.Path = commonFolder(files)
	}
	if err := w.commitAll(m.records[:m.first], client.Event{}); err != nil {
		return err
	}
	return w.commitAll(m.records[m.first:], m.Event)
}

// lastID is the id after which new ones start. Ids grow with time, so that a
// catalog which has lost entries does not reuse one.
func lastID(r *metadb.Reader, now time.Time) client.FileID {
	return max(r.Facts().LastFile, client.FileID(now.UnixNano()))
}
