package keeper

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// maxNote bounds a definition or an index that is read.
const maxNote = 64 << 20

// Shelf is the archive as streams use it.
type Shelf struct {
	*archive.Archive
	// Fetch also rebuilds.
	Fetch func(context.Context, client.FetchRequest, client.Sink) error
	// Writing runs a change to the archive, if it may be changed.
	Writing func(ctx context.Context, change func() error) error
}

// filed is what a stream's newest files say, with their hashes. The catalog keeps it.
type filed struct {
	Definition    definition  `json:"definition"`
	DefinitionSum client.Hash `json:"definition_sum"`
	State         state       `json:"state"`
	IndexSum      client.Hash `json:"index_sum"`
	// Outside says that the live log was last seen on an outside cluster.
	Outside bool `json:"outside,omitzero"`
	// Unused says that the stream has had no live log under its present ID.
	Unused bool `json:"unused,omitzero"`
}

// read returns a file's verified bytes.
func (s Shelf) read(ctx context.Context, f *metadb.Record, limit int64) ([]byte, error) {
	data := make([]byte, min(f.Size, limit))
	return data, s.readInto(ctx, f, data)
}

func (s Shelf) readInto(ctx context.Context, f *metadb.Record, data []byte) error {
	if f.Kind != client.KindFile || f.Size > int64(len(data)) {
		return fmt.Errorf("%q is not a file, or is too large for a stream to read", f.Path)
	} else if f.Size == 0 {
		return nil
	}
	err := client.FetchBytes(ctx, s.Fetch, f.ID, data)
	if errors.As(err, new(client.LostError)) {
		return fmt.Errorf("%q cannot be read: %w", f.Path, err)
	}
	return err
}

// errForeign says that a file has the name of a stream's note, and is none of that stream's.
var errForeign = errors.New("was not written by a stream of that name")

func readNote[Note any](ctx context.Context, s Shelf, f *metadb.Record) (note Note, _ error) {
	text, err := s.read(ctx, f, maxNote)
	if err == nil && json.Unmarshal(text, &note) != nil {
		err = fmt.Errorf("%q %w", f.Path, errForeign)
	}
	return note, err
}

func (s Shelf) readIndex(ctx context.Context, d *definition, f *metadb.Record) (index, error) {
	x, err := readNote[index](ctx, s, f)
	if err == nil && (x.Stream != d.origin() || x.First < 0 || x.End < x.First || indexPath(d.Name, x.First) != f.Path) {
		err = fmt.Errorf("%q %w", f.Path, errForeign)
	}
	return x, err
}

// load returns what the catalog has of a stream, brought up to date if its files are newer, as after
// a crash or a recovery. Without a definition it returns CodeNotFound.
func (s Shelf) load(ctx context.Context, name client.Path) (f filed, changed bool, err error) {
	var kept []byte
	var defined *metadb.Record
	var last metadb.Record
	if err := s.DB.View(ctx, func(r *metadb.Reader) {
		path := name.Join(definitionName)
		kept, defined = r.StreamFiled(name), r.LiveAt([]client.Path{path})[path]
		last, _ = r.LastLive(indexPath(name, 0), pastIndexes(name))
	}); err != nil {
		return f, false, err
	}
	if defined == nil {
		return f, false, notFound(name)
	} else if kept != nil {
		if err := json.Unmarshal(kept, &f); err != nil {
			return f, false, err
		}
	}
	if defined.SHA256 != f.DefinitionSum {
		d, err := readNote[definition](ctx, s, defined)
		if err == nil && d.Name != name {
			err = fmt.Errorf("%q %w", defined.Path, errForeign)
		}
		if err = cmp.Or(err, d.check()); err != nil {
			return f, false, err
		}
		// Only an operator chooses mirrors, and any writer may have put this file.
		d.Mirrors = f.Definition.Mirrors
		if d.origin() != f.Definition.origin() {
			f = filed{}
		}
		f.Definition, f.DefinitionSum, changed = d, defined.SHA256, true
	}
	if last.SHA256 != f.IndexSum && last.ID != 0 && !f.Definition.Removed {
		x, err := s.readIndex(ctx, &f.Definition, &last)
		if err != nil {
			return f, false, err
		} else if x.State == nil || x.State.Sealed.Position != x.End {
			return f, false, fmt.Errorf("the indexes after %q are missing; run `gemsctl recover` once every store is back", last.Path)
		}
		f.State, f.IndexSum, changed = *x.State, last.SHA256, true
	}
	return f, changed, nil
}

func (s Shelf) save(ctx context.Context, summary client.Stream, f *filed) error {
	kept, err := json.Marshal(f)
	if err != nil {
		return err
	}
	return s.DB.Update(ctx, func(tx *metadb.Tx) { tx.SaveStream(atRest(summary), kept) })
}

// atRest is a summary as it holds while gemsd is not running.
func atRest(s client.Stream) client.Stream {
	s.Publishers, s.Subscribers, s.Stalled = 0, 0, false
	return s
}

// file is one to be written.
type file struct {
	path client.Path
	data []byte
	time time.Time
}

// write commits a stream's data files and then its notes, and returns the hash of the last note.
// Whatever an interrupted write left at their paths gives way.
func (s Shelf) write(ctx context.Context, d *definition, data, notes []file, event client.Event) (last client.Hash, _ error) {
	var parcels []archive.Parcel
	for _, f := range slices.Concat(data, notes) {
		parcels = append(parcels, archive.Parcel{
			FileInfo: client.FileInfo{Path: f.path, Kind: client.KindFile, Size: int64(len(f.data)), Mode: 0o644, UID: uint32(os.Geteuid()), GID: uint32(os.Getegid()), MTime: f.time},
			Open:     func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(f.data)), nil },
		})
	}
	err := s.Writing(ctx, func() error {
		if err := s.checkRules(ctx, d, notes[0].path); err != nil {
			return err
		}
		return s.Deposit(ctx, parcels, 0, func(m *archive.Amendment, stored []metadb.Record) error {
			m.Stream, m.Event, last = d.Name, event, stored[len(stored)-1].SHA256
			for i := range data {
				stored[i].Meta = d.Meta
			}
			always := func(*metadb.Record) bool { return true }
			if err := m.Place(stored[:len(data)], always); err != nil {
				return err
			}
			if slices.ContainsFunc(data, func(f file) bool { return m.Rules.ForFile(string(f.path)) != m.Rules.ForFile(string(notes[0].path)) }) {
				m.Then()
			}
			return m.Place(stored[len(data):], always)
		})
	})
	return last, err
}

// checkRules keeps a note, which has names and may have records, from a store that the data may not go to.
func (s Shelf) checkRules(ctx context.Context, d *definition, note client.Path) error {
	v, err := s.Fleet.View(ctx)
	if err != nil {
		return err
	}
	allowed := func(path client.Path) policies.Set {
		return v.Need(policies.Demand{Rule: v.Rules.ForFile(string(path))}).Allowed
	}
	if !allowed(note).Without(allowed(d.dataPath(0))).Empty() {
		return client.Errorf(client.CodeUsage, "rule %s keeps the stream's data from some stores but does not cover its notes; add %q to that rule's patterns",
			v.Rules.ForFile(string(d.dataPath(0))), d.Name+"/**")
	}
	return nil
}

// redefine writes a definition.
func (s Shelf) redefine(ctx context.Context, d *definition, why string) (client.Hash, error) {
	text, err := json.Marshal(d)
	if err != nil {
		return client.Hash{}, err
	}
	note := file{d.Name.Join(definitionName), append(text, '\n'), s.Now()}
	return s.write(ctx, d, nil, []file{note}, client.Event{Action: "stream", Path: d.Name, Reason: why})
}

// shortfall says why the files that begin in a range of positions do not all meet their rule, or is
// empty. A file that was put in the trash meanwhile is judged there.
func (s Shelf) shortfall(ctx context.Context, d *definition, from, to int64) (reason string, _ error) {
	const page = 512
	for next, more := indexPath(d.Name, from), true; more && reason == ""; {
		if err := s.DB.View(ctx, func(r *metadb.Reader) {
			survey, indexes := s.SurveyIn(r), r.LiveFrom(next, indexPath(d.Name, to+1), page)
			var files []metadb.Record
			for _, x := range indexes {
				data := r.RecordsAt(d.dataPath(firstOf(x.Path)))
				next, files = x.Path+"\x01", append(append(files, data[:min(len(data), 1)]...), x)
			}
			more = len(indexes) == page
			for i := range files {
				if grade := survey.GradeOf(r, &files[i]); grade.State != client.Healthy && grade.State != client.Evicted {
					reason = survey.Shortfall(grade, files[i].Demand())
					return
				}
			}
		}); err != nil {
			return "", err
		}
	}
	return reason, nil
}

// firstOf reads the position in the name of an index or a sealed file.
func firstOf(path client.Path) (first int64) {
	_, _ = fmt.Sscanf(path.Base(), "%d", &first) // any other name is found out when the file is read
	return first
}

func notFound(name client.Path) error {
	return client.Errorf(client.CodeNotFound, "there is no stream %q; `gemsctl stream ls` lists them, and `gemsctl stream create` makes one", name)
}
