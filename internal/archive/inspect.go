package archive

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// Depth is how closely a copy is looked at.
type Depth int

// The depths.
const (
	// Exists asks for its size, and for the checksum that its store has noted.
	Exists Depth = iota
	// Reread hashes its bytes.
	Reread
	// RereadFree is Reread, except on stores that charge for it.
	RereadFree
	// Attest is Reread, except that a store which can hash its copies does, and
	// only a sample is reread. Nothing is deleted on its strength.
	Attest
)

// Look examines some copies on one store. A finding has no state if the store
// could not be asked, or if its bytes were needed and are in cold storage.
func (a *Archive) Look(ctx context.Context, link *transfer.Link, blobs []metadb.Blob, depth Depth) []metadb.Finding {
	findings := make([]metadb.Finding, len(blobs))
	var looks errgroup.Group
	looks.SetLimit(link.Transfers)
	var down, absence atomic.Bool
	var round *attestation
	if depth == Attest {
		round = a.attestationOf(ctx, link, blobs)
	}
	for i, b := range blobs {
		findings[i] = metadb.Finding{Blob: b.ID, Store: link.ID, Began: a.Now()}
		looks.Go(func() error {
			for attempt := 0; attempt < 2 && !down.Load(); attempt++ {
				switch err := a.examine(ctx, link, b, depth, round, &findings[i]); {
				case err == nil:
					findings[i].State = metadb.Good
				case errors.Is(err, store.ErrNotFound):
					findings[i].State = metadb.Missing
					absence.Store(true)
				case errors.Is(err, store.ErrCold):
					findings[i].Cold = true
				default:
					verdict := a.Fleet.Judge(ctx, link, err)
					if verdict.Passing {
						continue
					}
					findings[i].State = verdict.Copy
					down.CompareAndSwap(false, verdict.Copy == "")
				}
				break
			}
			return nil
		})
	}
	_ = looks.Wait() // they return nothing
	// One look at the marker, afterwards, vouches for every absence.
	if absence.Load() && !a.Fleet.Confirm(ctx, link) {
		for i := range findings {
			findings[i].State = ""
		}
	}
	return findings
}

// Check looks at some copies on one store, and records what that shows.
func (a *Archive) Check(ctx context.Context, link *transfer.Link, blobs []metadb.Blob, depth Depth) ([]metadb.Finding, error) {
	findings := a.Look(ctx, link, blobs, depth)
	news := func(f metadb.Finding) bool {
		return f.Cold || f.State != "" && (f.State != metadb.Good || depth.hashes(link))
	}
	if !slices.ContainsFunc(findings, news) {
		return findings, ctx.Err()
	}
	return findings, cmp.Or(a.DB.Update(ctx, func(tx *metadb.Tx) {
		for i, f := range findings {
			if news(f) && (!f.Remote || !tx.HashesFalsely(link.ID)) {
				a.note(ctx, tx, link, blobs[i], f)
			}
		}
	}), ctx.Err())
}

func (d Depth) hashes(link *transfer.Link) bool {
	return d == Reread || d == Attest || d == RereadFree && !link.Priced
}

// examine looks at one copy, and notes in f how. round may be nil.
func (a *Archive) examine(ctx context.Context, link *transfer.Link, b metadb.Blob, depth Depth, round *attestation, f *metadb.Finding) (err error) {
	switch {
	case !depth.hashes(link):
		f.Cold, err = link.Holds(ctx, objectOf(b, nil))
	case round != nil:
		f.Remote, err = a.attest(ctx, link, b, round)
	default:
		err = a.Mover.Verify(ctx, link, b)
	}
	return err
}

// note records a finding about a blob's copy, and logs what has changed.
func (a *Archive) note(ctx context.Context, tx *metadb.Tx, link *transfer.Link, b metadb.Blob, f metadb.Finding) {
	defer a.RecordDigest(tx, b.ID, link.ID)
	if f.Cold {
		tx.MarkCold(b.ID, link.ID)
	} else if was, recorded := tx.Observe(f); recorded && was != f.State {
		event := client.Event{Actor: client.Caller(ctx), Action: "lost", Blob: b.Hash, Store: link.Name, Reason: "the copy is " + string(f.State)}
		if f.State == metadb.Good {
			event.Action, event.Reason = "found", "the copy was "+string(was)+", and reads well again"
		}
		tx.Log(metadb.Event{Event: event})
		a.Log.Warn().Str("store", link.Name).Str("object", b.Object()).Msg(event.Reason)
	}
}

// Confirm looks at a blob's copies on some stores, records what that shows, and
// returns those that are good.
func (a *Archive) Confirm(ctx context.Context, v *fleet.View, b metadb.Blob, stores policies.Set, depth Depth) (policies.Set, error) {
	links := v.Links(stores)
	var good policies.Set
	var mu sync.Mutex
	var looks errgroup.Group
	for _, link := range links {
		looks.Go(func() error {
			findings, err := a.Check(ctx, link, []metadb.Blob{b}, depth)
			if findings[0].State == metadb.Good {
				mu.Lock()
				defer mu.Unlock()
				good.Add(link.ID)
			}
			return err
		})
	}
	err := looks.Wait()
	return good, err
}

// sources lists where to read a blob from. A failed read is held against the
// copy that it came from, never against whoever wanted the bytes.
func (a *Archive) sources(ctx context.Context, v *fleet.View, b metadb.Blob, among policies.Set) transfer.Sources {
	began, good := a.Now(), b.Good.Intersect(v.Reachable).Without(v.Paused)
	return transfer.Sources{
		Good: v.Links(good.Intersect(among)), Doubtful: v.Links(b.Present().Intersect(among).Without(good)),
		Blame: func(link *transfer.Link, err error) bool { return a.blame(ctx, link, b, began, err) },
	}
}

func (a *Archive) blame(ctx context.Context, link *transfer.Link, b metadb.Blob, began time.Time, cause error) (retry bool) {
	var verdict fleet.Verdict
	cold := errors.Is(cause, store.ErrCold)
	if !cold {
		verdict = a.Fleet.Judge(ctx, link, cause)
	}
	if finding := (metadb.Finding{Blob: b.ID, Store: link.ID, State: verdict.Copy, Cold: cold, Began: began}); cold || finding.State != "" {
		if err := a.DB.Update(ctx, func(tx *metadb.Tx) { a.note(ctx, tx, link, b, finding) }); err != nil {
			a.Log.Error().Err(err).Msg("could not record a damaged copy")
		}
	}
	return verdict.Passing
}
