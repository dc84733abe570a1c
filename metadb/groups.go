package metadb

import (
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/policies"
)

// GroupID numbers a group. It holds only while the group has blobs.
type GroupID int64

// Group is the blobs that have one holding.
type Group struct {
	ID GroupID
	policies.Holding
	Blobs, Bytes int64
	// FileSize is the mean size of its blobs' files.
	FileSize int64
	// Since is when its first blob came to be so.
	Since time.Time
}

// MeanSize is the size of an average blob.
func (g Group) MeanSize() int64 { return g.Bytes / g.Blobs }

func (r *Reader) holding(text string) policies.Holding {
	h, ok := r.holdings[text]
	if !ok {
		if r.holdings == nil {
			r.holdings = map[string]policies.Holding{}
		}
		h = decode[policies.Holding](r, text)
		r.holdings[text] = h
	}
	return h
}

// Groups lists every group.
func (r *Reader) Groups() []Group { return r.groups(`true`) }

// GroupOf finds the group that a blob is in.
func (r *Reader) GroupOf(id BlobID) (Group, bool) {
	return firstOf(r.groups(`id = (SELECT grp FROM blobs WHERE id = ?)`, id))
}

func (r *Reader) groups(where string, args ...any) []Group {
	var groups []Group
	var g Group
	var holding string
	var since int64
	r.each(`SELECT id, holding, blobs, bytes, CAST(grains / blobs AS INTEGER), since FROM groups WHERE `+where+` ORDER BY id`, args, func() {
		g.Holding, g.Since = r.holding(holding), moment(since)
		groups = append(groups, g)
	}, &g.ID, &holding, &g.Blobs, &g.Bytes, &g.FileSize, &since)
	return groups
}

// Shape lists the groups of a file's blobs. It is empty for a file with no bytes.
type Shape []GroupID

// Total counts the files and links that are equally safe.
type Total struct {
	Shape        Shape
	Demand       policies.Demand
	Shelf        client.Shelf
	Files, Bytes int64
}

// Totals covers every file and link.
func (r *Reader) Totals() []Total { return r.totals(`totals WHERE files > 0`) }

func (r *Reader) totals(from string) []Total {
	var totals []Total
	var t Total
	var shape string
	var shelf int
	r.each(`SELECT shape, rule, copies, shelf, files, bytes FROM `+from, nil, func() {
		t.Shape, t.Shelf = decode[Shape](r, shape), shelves[shelf]
		totals = append(totals, t)
	}, &shape, &t.Demand.Rule, (*counts)(&t.Demand), &shelf, &t.Files, &t.Bytes)
	return totals
}

// ShapeOf returns the shape of the files of a unit.
func (r *Reader) ShapeOf(unit Unit) Shape {
	return decode[Shape](r, scalar[string](r, `SELECT shape FROM tallies WHERE unit = ? LIMIT 1`, unit))
}

// Failure is the record of a blob whose repair keeps failing.
type Failure struct {
	Blob     BlobID           `json:"-"`
	Group    GroupID          `json:"-"`
	Since    time.Time        `json:"since"`
	Attempts int              `json:"attempts"`
	NextTry  time.Time        `json:"next_try"`
	History  []client.Attempt `json:"history"`
}

// Failures returns every failure, by blob.
func (r *Reader) Failures() map[BlobID]Failure {
	failures := map[BlobID]Failure{}
	var id BlobID
	var group GroupID
	var state string
	r.each(`SELECT f.blob, b.grp, f.state FROM failures f CROSS JOIN blobs b ON b.id = f.blob`, nil, func() {
		f := decode[Failure](r, state)
		f.Blob, f.Group = id, group
		failures[id] = f
	}, &id, &group, &state)
	return failures
}

// SetFailure records a failed repair.
func (tx *Tx) SetFailure(f Failure) {
	tx.exec(`REPLACE INTO failures SELECT id, ? FROM blobs WHERE id = ?`, tx.encode(f), f.Blob)
}

// Boost puts a blob first in the queue, or takes that back.
func (tx *Tx) Boost(id BlobID, boosted bool) {
	tx.boosts[id] = boosted
	tx.recount(id)
}

// ClearFailure forgets a blob's failures.
func (tx *Tx) ClearFailure(id BlobID) { tx.exec(`DELETE FROM failures WHERE blob = ?`, id) }
