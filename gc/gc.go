// Package gc is the only code that deletes blobs or journal entries. Whatever it
// deletes is checked again under an exclusive lock, recorded as intent first,
// and covered by a fresh claim on the store.
package gc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// Options say what one pass does.
type Options struct {
	client.GCRequest
	// Scheduled passes leave the blobs of an interrupted put for a day, so that
	// running it again need not send them anew.
	Scheduled bool
	// MovesOnly passes only finish drains and moves, and shed under pressure.
	MovesOnly bool
	// UnusedOnly passes only free the bytes that no record uses.
	UnusedOnly bool
	Progress   client.ProgressFunc
}

// Collector runs passes, one at a time.
type Collector struct {
	archive *archive.Archive
	turn    *semaphore.Weighted
}

// New returns a Collector.
func New(a *archive.Archive) *Collector {
	return &Collector{archive: a, turn: semaphore.NewWeighted(1)}
}

type pass struct {
	*archive.Archive
	Options
	// outset is the stores as the pass found them, which is how df and a dry run see them.
	outset *fleet.View
	// claimed has the stores that carry this controller's claim, made at claimedAt.
	claimed   policies.Set
	claimedAt time.Time

	mu     sync.Mutex
	report client.GCReport
	// trimmed has the copies of needed data that are gone.
	trimmed ledger
}

// Run plans and, unless it is a dry run, acts.
func (c *Collector) Run(ctx context.Context, opts Options) (client.GCReport, error) {
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return client.GCReport{}, err
	}
	defer c.turn.Release(1)
	p := &pass{Archive: c.archive, Options: opts}
	v, err := p.Fleet.View(ctx)
	if err == nil {
		err = p.guard(ctx, v)
	}
	if err != nil {
		return p.report, err
	}
	if p.outset = v; opts.DryRun {
		err = p.DB.View(ctx, p.preview)
		return p.report, err
	}
	defer p.Unclaim(context.WithoutCancel(ctx), v)
	steps := []func(context.Context) error{p.expire, p.repack, p.compact, p.sweep, p.trim, p.clearUploads}
	if opts.MovesOnly {
		steps = []func(context.Context) error{p.sweep, p.trim}
	} else if opts.UnusedOnly {
		steps = []func(context.Context) error{p.repack, p.compact, p.sweep}
	}
	var failed error
	for i := 0; i < len(steps) && err == nil; i++ {
		// A step that cannot write must not keep the later ones from freeing space.
		if err = p.claim(ctx); err == nil {
			if err = steps[i](ctx); !stops(ctx, err) {
				failed, err = cmp.Or(failed, err), nil
			}
		}
	}
	if err == nil {
		err = p.DB.View(ctx, p.noteLeftovers)
	}
	p.report.Plan = append(p.trimmed.sentences(), p.report.Plan...)
	slices.Sort(p.report.Waiting)
	p.report.Waiting = slices.Compact(p.report.Waiting)
	return p.report, cmp.Or(err, failed)
}

func stops(ctx context.Context, err error) bool {
	return archive.Fatal(ctx, err) || errors.Is(err, archive.ErrRival) || errors.Is(err, archive.ErrBehind) || errors.Is(err, errNoClaim)
}

// Blocked says why nothing may be deleted, or is nil.
func Blocked(facts metadb.Facts, v *fleet.View) error {
	if facts.UnknownRecord != "" {
		return fmt.Errorf("nothing is deleted, because the journal has records of type %.40q, which this release cannot read; upgrade gems", facts.UnknownRecord)
	}
	if unread := v.Unread.Without(v.Volunteered); !unread.Empty() {
		return errors.New("nothing is deleted, because " + v.WhyUnread(unread))
	}
	return nil
}

// MayDelete says why a pass would delete nothing, or is nil.
func (c *Collector) MayDelete(ctx context.Context) error {
	v, err := c.archive.Fleet.View(ctx)
	if err != nil {
		return err
	}
	facts, err := c.archive.Facts(ctx)
	if err == nil && len(facts.Rivals) > 0 {
		return archive.RivalError(facts)
	}
	return cmp.Or(err, Blocked(facts, v))
}

func (p *pass) guard(ctx context.Context, v *fleet.View) error {
	facts, err := p.Facts(ctx)
	return cmp.Or(err, Blocked(facts, v))
}

var errNoClaim = errors.New("nothing is deleted, because no store would take this controller's claim; `gemsctl status` shows their state")

// claim makes sure that the claim is fresh, and that no other controller has come.
func (p *pass) claim(ctx context.Context) error {
	if !p.claimed.Empty() && p.Now().Sub(p.claimedAt) < archive.ClaimLife/10 {
		return nil
	}
	v, err := p.Fleet.View(ctx)
	if err == nil && !p.claimed.Empty() {
		err = cmp.Or(p.CheckJournal(ctx, v), p.guard(ctx, v))
	}
	if err != nil {
		return err
	}
	p.claimedAt = p.Now()
	if p.claimed, err = p.Claim(ctx, v); err == nil && p.claimed.Empty() {
		err = errNoClaim
	}
	return err
}

func (p *pass) tally(change func(*client.GCReport)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.report)
}

// wait notes something that is left for a later pass.
func (p *pass) wait(format string, args ...any) {
	const most = 100
	p.tally(func(r *client.GCReport) {
		if len(r.Waiting) < most {
			r.Waiting = append(r.Waiting, fmt.Sprintf(format, args...))
		}
	})
}

func (p *pass) expire(ctx context.Context) (err error) {
	if err := p.DB.Update(ctx, p.expireRemovals); err != nil {
		return err
	}
	p.report.ExpiredFiles, err = p.Expire(ctx)
	return err
}

// repack rewrites every pack that has dead bytes, however few: removed means removed.
func (p *pass) repack(ctx context.Context) error {
	packs, err := metadb.Get(ctx, p.DB, p.packsToRewrite)
	if err != nil {
		return err
	}
	p.Progress(client.Progress{Phase: "rewriting packs", Total: int64(len(packs)), Items: true})
	done, err := p.Repack(ctx, packs, "its pack held removed files, or files that may no longer share one")
	p.report.RewrittenPacks, p.report.FreedBytes = done.Packs, p.report.FreedBytes-done.WrittenBytes
	for _, reason := range done.Stuck {
		p.wait("a pack was not rewritten: %s", reason)
	}
	return err
}

func (p *pass) packsToRewrite(r *metadb.Reader) []metadb.Blob {
	s, packs := p.SurveyIn(r), r.PacksWithDeadBytes()
	for _, g := range s.Groups {
		if s.Mixed(g.Holding) {
			packs = append(packs, r.LargestIn(g.ID, int(g.Blobs))...)
		}
	}
	slices.SortFunc(packs, func(a, b metadb.Blob) int { return cmp.Compare(a.ID, b.ID) })
	packs = slices.CompactFunc(packs, func(a, b metadb.Blob) bool { return a.ID == b.ID })
	// One with no good copy is the replicator's to salvage.
	return slices.DeleteFunc(packs, func(b metadb.Blob) bool { return !b.Good.Overlaps(s.Reachable) })
}

func (p *pass) compact(ctx context.Context) error {
	entries, err := metadb.Get(ctx, p.DB, entriesInForce)
	batches := archive.Compactable(entries)
	for i, batch := range batches {
		p.Progress(client.Progress{Phase: "compacting the journal", Done: int64(i), Total: int64(len(batches)), Items: true})
		if cause := p.Rewrite(ctx, batch); archive.Fatal(ctx, cause) {
			return cause
		} else if cause != nil {
			p.wait("the journal was not compacted: %v", cause)
		} else {
			p.report.CompactedEntries += int64(len(batch))
		}
	}
	return err
}

func entriesInForce(r *metadb.Reader) []metadb.Entry { return r.Entries(metadb.Current, metadb.Stale) }
