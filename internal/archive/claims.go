package archive

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/lazy"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// A claim is an empty object, so that a full store can take it.
// "<controller>.here" says that a controller uses the archive, and
// "<controller>.deleting-<time>" that it is deleting now.
var claimName = lazy.Regexp(`^claims/([0-9A-Za-z_-]{1,80})\.(?:here|deleting-([0-9]{1,12}))$`)

const (
	claimFolder = store.ClaimsFolder
	// ClaimLife is how long a claim to delete holds. Its owner renews it far sooner.
	ClaimLife = 10 * time.Minute
)

// ErrRival: another controller has claimed the archive.
var ErrRival = errors.New("another controller uses this archive")

// IsClaim reports whether an object is a claim.
func IsClaim(name string) bool { return claimName().MatchString(name) }

// RivalError explains why nothing is deleted.
func RivalError(facts metadb.Facts) error {
	if facts.RivalsFormer {
		return formerClaimError{}
	}
	return fmt.Errorf("%w (%s), so neither deletes anything; stop one of them for good, and run `gemsctl takeover` on the other", ErrRival, strings.Join(facts.Rivals, ", "))
}

// formerClaimError stops whatever ErrRival stops, but has another cure.
type formerClaimError struct{}

func (formerClaimError) Error() string {
	return "stores that have not been read yet still carry the former controller's claim, so nothing is deleted; `gemsctl recover` reads them and clears it"
}

func (formerClaimError) Unwrap() error { return ErrRival }

type claim struct {
	link         *transfer.Link
	name, holder string
	// deleting is zero for a claim that only says "here".
	deleting time.Time
}

func (a *Archive) lapsed(c claim) bool {
	return !c.deleting.IsZero() && a.Now().Sub(c.deleting) >= ClaimLife
}

// volunteered claims may be anybody's, so they speak only for their own store.
func (c claim) volunteered() bool { return metadb.PoolOf(c.link.Name) != "" }

func (a *Archive) self(ctx context.Context) (string, error) {
	facts, err := a.Facts(ctx)
	return a.Controller(facts.Catalog), err
}

// claims lists the claims on some stores, and the stores that could be listed.
func (a *Archive) claims(ctx context.Context, links []*transfer.Link) (claims []claim, listed policies.Set) {
	for link, objects := range a.ListAll(ctx, links, claimFolder) {
		listed.Add(link.ID)
		for _, o := range objects {
			if parts := claimName().FindStringSubmatch(o.Name); parts != nil {
				c := claim{link: link, name: o.Name, holder: parts[1]}
				if seconds, err := strconv.ParseInt(parts[2], 10, 64); err == nil {
					c.deleting = time.Unix(seconds, 0)
				}
				claims = append(claims, c)
			}
		}
	}
	return claims, listed
}

// stake writes a claim to some stores, and returns those that took it.
func (a *Archive) stake(ctx context.Context, links []*transfer.Link, name string) (took policies.Set) {
	var mu sync.Mutex
	var writes sync.WaitGroup
	for _, link := range links {
		writes.Go(func() {
			if link.PutSmall(ctx, claimFolder+name, nil) == nil {
				mu.Lock()
				defer mu.Unlock()
				took.Add(link.ID)
			}
		})
	}
	writes.Wait()
	return took
}

// Announce tells other controllers of this one, wherever it can, and notes theirs.
func (a *Archive) Announce(ctx context.Context, v *fleet.View) {
	self, err := a.self(ctx)
	if err != nil {
		return
	}
	claims, silent := a.claims(ctx, v.Links(v.InService()))
	for _, c := range claims {
		if c.holder == self && c.deleting.IsZero() {
			silent.Remove(c.link.ID)
		}
	}
	a.stake(ctx, v.Links(silent), self+".here")
	_ = a.noteRivals(ctx, v, self, claims) // whoever wants to delete looks again
}

// noteRivals records the other controllers, for status, and returns ErrRival if there are any.
func (a *Archive) noteRivals(ctx context.Context, v *fleet.View, self string, claims []claim) error {
	var rivals []string
	former := true
	for _, c := range claims {
		if c.holder != self && !a.lapsed(c) && !c.volunteered() {
			rivals = append(rivals, c.holder)
			former = former && v.Unread.Has(c.link.ID) && c.deleting.IsZero()
		}
	}
	slices.Sort(rivals)
	rivals, former = slices.Compact(rivals), former && len(rivals) > 0
	facts, err := a.Facts(ctx)
	if err == nil && (!slices.Equal(facts.Rivals, rivals) || facts.RivalsFormer != former) {
		err = a.ChangeFacts(ctx, func(f *metadb.Facts) { f.Rivals, f.RivalsFormer = rivals, former })
	}
	if err == nil && len(rivals) > 0 {
		err = RivalError(metadb.Facts{Rivals: rivals, RivalsFormer: former})
	}
	return err
}

// Claim writes a fresh claim to delete, and then looks for other controllers'.
// It returns the stores on which this one may delete. Of two that claim at once,
// at least one sees the other.
func (a *Archive) Claim(ctx context.Context, v *fleet.View) (policies.Set, error) {
	self, err := a.self(ctx)
	if err != nil {
		return policies.Set{}, err
	}
	links := v.Links(v.Reachable.Without(v.Paused))
	took := a.stake(ctx, links, fmt.Sprintf("%s.deleting-%d", self, a.Now().Unix()))
	claims, listed := a.claims(ctx, links)
	if err := errors.Join(ctx.Err(), a.noteRivals(ctx, v, self, claims)); err != nil {
		// The rival has to stop too, also after this claim is withdrawn.
		if errors.Is(err, ErrRival) {
			a.Announce(ctx, v)
		}
		return policies.Set{}, err
	}
	for _, c := range claims {
		if c.holder != self && !a.lapsed(c) {
			listed.Remove(c.link.ID)
		}
	}
	return took.Intersect(listed), nil
}

// Unclaim withdraws this controller's claims to delete, and clears those that
// have lapsed. One that stays lapses by itself.
func (a *Archive) Unclaim(ctx context.Context, v *fleet.View) {
	if self, err := a.self(ctx); err == nil {
		_, _ = a.clearClaims(ctx, v.Links(v.Reachable.Without(v.Paused)), func(c claim) bool {
			return a.lapsed(c) || c.holder == self && (!c.deleting.IsZero() || v.Draining.Has(c.link.ID))
		})
	}
}

// TakeOver clears every other controller's claims, and names them.
func (a *Archive) TakeOver(ctx context.Context, v *fleet.View) ([]string, error) {
	return a.displace(ctx, v, func(claim) bool { return true })
}

// succeed clears from some stores the claims of a controller that is gone, which
// would stop gc for good. One that is still running finds itself behind, and claims again.
func (a *Archive) succeed(ctx context.Context, v *fleet.View, stores policies.Set) error {
	_, err := a.displace(ctx, v, func(c claim) bool { return stores.Has(c.link.ID) && (c.deleting.IsZero() || a.lapsed(c)) })
	return err
}

// displace clears those of other controllers' claims that may go, and makes this one's.
func (a *Archive) displace(ctx context.Context, v *fleet.View, mayGo func(claim) bool) ([]string, error) {
	self, err := a.self(ctx)
	if err != nil {
		return nil, err
	}
	cleared, err := a.clearClaims(ctx, v.Links(v.Reachable), func(c claim) bool { return c.holder != self && mayGo(c) })
	a.Announce(ctx, v)
	return cleared, err
}

func (a *Archive) clearClaims(ctx context.Context, links []*transfer.Link, goes func(claim) bool) (holders []string, err error) {
	claims, _ := a.claims(ctx, links)
	failures := make([]error, len(claims))
	var deletes errgroup.Group
	deletes.SetLimit(Parallel)
	for i, c := range claims {
		if goes(c) {
			holders = append(holders, c.holder)
			deletes.Go(func() error {
				if cause := c.link.Delete(ctx, c.name); cause != nil && !c.volunteered() {
					failures[i] = fmt.Errorf("clearing %s on %s: %w", c.name, c.link.Name, cause)
				}
				return nil
			})
		}
	}
	_ = deletes.Wait() // they return nothing
	slices.Sort(holders)
	return slices.Compact(holders), errors.Join(failures...)
}
