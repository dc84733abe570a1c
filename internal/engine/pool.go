package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// poolsEvery is how often a catalog is asked unprompted, and again after it has failed.
const poolsEvery = 30 * time.Second

// look says when a pool's catalog is asked, and what may come of it.
type look struct {
	// The catalog is left alone for rest after an answer, and for retry after a failure.
	rest, retry time.Duration
	// wait bounds the question to the catalog, and then those to its servers.
	wait time.Duration
	// hurried looks are left out while another is under way.
	hurried bool
	// recovering looks only for servers that hold the archive already.
	recovering bool
}

var (
	inPassing    = look{rest: poolsEvery, retry: poolsEvery, wait: 2 * time.Second, hurried: true}
	onRequest    = look{retry: poolsEvery, wait: 2 * time.Second, hurried: true}
	inBackground = look{rest: poolsEvery, retry: poolsEvery, wait: 10 * time.Second}
	atInit       = look{wait: 10 * time.Second}
	inRecovery   = look{wait: 10 * time.Second, recovering: true}
)

func (l look) due(last metadb.PoolLook, now time.Time) bool {
	if last.Failure != "" {
		return now.Sub(last.At).Abs() >= l.retry
	}
	return now.Sub(last.At).Abs() >= l.rest
}

// beginWithPools is the archive's Begin, after which servers may join: only then
// is it known that the catalog is not behind.
func (e *Engine) beginWithPools(ctx context.Context, patience fleet.Patience) error {
	begun, how := e.archive.Begin(ctx, patience), inPassing
	if patience == fleet.Thorough {
		how = onRequest
	} else if e.mode == Daemon {
		return begun
	}
	if begun != nil && !errors.Is(begun, archive.ErrRulesPending) {
		return begun
	}
	if changed, err := e.followPools(ctx, how); err != nil || !changed || begun == nil {
		return cmp.Or(err, begun)
	}
	// The rules may have waited for these very servers.
	return e.archive.Begin(ctx, patience)
}

// keepPools lets servers join while the daemon runs.
func (e *Engine) keepPools(ctx context.Context) {
	e.repeat(ctx, "following the pools", probeEvery, nil, func() error {
		facts, err := e.archive.Facts(ctx)
		if err != nil || len(e.duePools(facts, inBackground)) == 0 {
			return err
		}
		if err := e.begin(ctx, fleet.Brisk); err != nil && !errors.Is(err, archive.ErrRulesPending) {
			return err
		}
		_, err = e.followPools(ctx, inBackground)
		return err
	})
}

func (e *Engine) duePools(facts metadb.Facts, how look) []config.Pool {
	return slices.DeleteFunc(slices.Clone(e.archive.Fleet.Config().Pools), func(p config.Pool) bool {
		return p.Member.Unconfirmed || !how.due(facts.Pools[p.Name], e.archive.Now())
	})
}

// followPools lets servers join, move and lapse, and reports whether any did.
// What a catalog or a server does wrong is kept for status, and is no error.
func (e *Engine) followPools(ctx context.Context, how look) (changed bool, err error) {
	if len(e.archive.Fleet.Config().Pools) == 0 {
		return false, nil
	}
	if !how.hurried {
		e.recruiting.Lock()
	} else if !e.recruiting.TryLock() {
		return false, nil
	}
	defer e.recruiting.Unlock()
	facts, err := e.archive.Facts(ctx)
	if err != nil {
		return false, err
	}
	for _, scouted := range e.scoutAll(ctx, e.duePools(facts, how), how) {
		err = cmp.Or(err, scouted.enlist(ctx))
		changed = changed || scouted.changed
	}
	if err != nil || !changed || how.recovering {
		return changed, err
	}
	// Rules that wait for a server, or an entry that no store takes, hold nothing up.
	if err := e.introduce(ctx, fleet.Brisk); archive.Fatal(ctx, err) {
		return true, err
	}
	return true, nil
}

// poolNotes says what a person should know of the pools.
func poolNotes(r *metadb.Reader, v *fleet.View) (notes []string) {
	if n := r.CountHeldEntries(); n > 0 {
		notes = append(notes, pendingText(n)+".")
	}
	facts := r.Facts()
	for _, pool := range v.Config.Pools {
		note := func(format string, args ...any) {
			notes = append(notes, "Pool "+pool.Name+" "+fmt.Sprintf(format, args...)+".")
		}
		_, unsealed := v.CheckSeal(pool.Member, facts.Archive)
		switch last := facts.Pools[pool.Name]; {
		case pool.Member.Unconfirmed:
			note("is marked unconfirmed; check it in the configuration, remove that line and run `gemsctl recover`")
		case unsealed != nil:
			note("cannot be used, and no server joins it: %v", unsealed)
		case last.Failure != "":
			note("keeps its members, but finds no new ones: %s", last.Failure)
		case last.Refusal != "":
			note("has a server that cannot join: %s", last.Refusal)
		case v.MembersOf(pool.Name).Empty():
			note("has no members; check its owner, match and min_free against %s, and run `gemsctl init`", pool.Catalog)
		}
		if !slices.ContainsFunc(v.Rules, func(r policies.Rule) bool { return slices.Contains(r.Stores, pool.Name) }) {
			note("holds nothing, because no rule names it in its stores")
		}
	}
	return notes
}

func pendingText(n int64) string {
	return fleet.Count(n, "journal entry was", "journal entries were") + " found only in a pool, and held back; `gemsctl approve` lists what waits"
}
