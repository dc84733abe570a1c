package planner

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// evict takes the extents from the plan's files, and returns why for those that keep them.
// The plan is a hint: each file is judged again, in the commit itself.
func (p *pass) evict(ctx context.Context, pl *plan) (refused map[client.FileID]string, err error) {
	files := pl.toEvict()
	if len(files) == 0 {
		return nil, nil
	}
	reread, err := p.reread(ctx, files)
	if err != nil {
		return nil, err
	}
	refused = map[client.FileID]string{}
	return refused, p.archive.Amend(ctx, func(a *archive.Amendment) error {
		a.Event = client.Event{Action: "evicted", Reason: "it is cheaper to rebuild than to keep"}
		e := eviction{Amendment: a, judge: newJudge(a.Survey, a.Reader, a.Reader.Record), reread: reread, verdicts: map[client.FileID]bool{}, going: map[client.FileID]bool{}}
		var current []metadb.Record
		for _, planned := range files {
			f, known := a.Reader.Record(planned.ID)
			switch {
			case !known || f.Made.Recipe != planned.Made.Recipe || !accepts(a.Rule(f.Rule), f.Made.Proof):
				refused[planned.ID] = "it changed while it was tried"
			case cmp.Or(e.lasting(&f), e.passing(&f)) != "":
				refused[f.ID] = cmp.Or(e.lasting(&f), e.passing(&f))
			default:
				e.going[f.ID], current = true, append(current, f)
			}
		}
		current = slices.DeleteFunc(current, func(f metadb.Record) bool {
			if !e.isSound(f.ID) {
				refused[f.ID] = "what it is made from could not be reread on enough stores; run `gemsctl audit --verify` and `gemsctl repair`"
			}
			return refused[f.ID] != ""
		})
		// The floors are committed first, so that no crash leaves an eviction without them.
		raised := map[client.FileID]int{}
		for _, f := range current {
			e.raise(f.Made.Recipe, a.Need(f.Demand()).Copies, raised)
		}
		a.Then()
		for _, f := range current {
			f, _ = a.Record(f.ID)
			f.Evicted = true
			a.Write(f)
		}
		return nil
	})
}

type eviction struct {
	*archive.Amendment
	*judge
	// reread has the copies of each blob that were just found good.
	reread map[metadb.BlobID]policies.Set
	// going has the files that are about to be evicted, and verdicts the answers of isSound.
	going, verdicts map[client.FileID]bool
}

// isSound reports whether a record leads back, without a circle, to stored files
// whose reread copies meet their rules.
func (e *eviction) isSound(id client.FileID) bool {
	if sound, known := e.verdicts[id]; known {
		return sound
	}
	e.verdicts[id] = false
	f, sound := e.Reader.Record(id)
	switch {
	case !sound:
	case f.Recipe != nil:
		sound = !slices.ContainsFunc(f.Recipe.Needs(), func(id client.FileID) bool { return !e.isSound(id) })
	case f.Evicted || e.going[id]:
		sound = e.isSound(f.Made.Recipe)
	default:
		need := e.judge.Need(f.Demand())
		for _, b := range e.Reader.Locate([]metadb.Record{f}) {
			sound = sound && e.judge.Meets(need, e.reread[b.ID])
		}
	}
	e.verdicts[id] = sound
	return sound
}

// raise keeps what a recipe reads from falling below the copies that an evicted file had.
func (e *eviction) raise(id client.FileID, copies int, raised map[client.FileID]int) {
	if raised[id] >= copies {
		return
	}
	raised[id] = copies
	f, _ := e.Record(id)
	if f.Recipe != nil {
		for _, needed := range f.Recipe.Needs() {
			e.raise(needed, copies, raised)
		}
		return
	}
	if f.Floor < copies {
		f.Floor = copies
		e.Write(f)
	}
	if f.Evicted {
		e.raise(f.Made.Recipe, copies, raised)
	}
}

// reread hashes the copies of the stored files that some files will be rebuilt from.
func (p *pass) reread(ctx context.Context, files []metadb.Record) (map[metadb.BlobID]policies.Set, error) {
	var v *fleet.View
	var blobs map[blob.Hash]metadb.Blob
	if err := p.archive.DB.View(ctx, func(r *metadb.Reader) {
		var queue []client.FileID
		var stored []metadb.Record
		seen := map[client.FileID]bool{}
		for _, f := range files {
			seen[f.ID], queue = true, append(queue, f.Made.Recipe)
		}
		for ; len(queue) > 0; queue = queue[1:] {
			if seen[queue[0]] {
				continue
			}
			seen[queue[0]] = true
			switch f, known := r.Record(queue[0]); {
			case f.Recipe != nil:
				queue = append(queue, f.Recipe.Needs()...)
			case f.Evicted:
				queue = append(queue, f.Made.Recipe)
			case known:
				stored = append(stored, f)
			}
		}
		v, blobs = p.archive.Fleet.ViewIn(r), r.Locate(stored)
	}); err != nil {
		return nil, err
	}
	p.Progress(client.Progress{Phase: "rereading inputs", Total: int64(len(blobs)), Items: true})
	return p.archive.Prove(ctx, v, slices.Collect(maps.Values(blobs)), func(b metadb.Blob) policies.Set { return b.Good })
}
