package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

const (
	// lapseAfter is how long a member that has gone keeps its place.
	lapseAfter = 14 * 24 * time.Hour
	// mostWithMembers leaves some store ids for the stores that an operator adds.
	mostWithMembers = policies.MaxStores - 8
)

// enlist acts on what scout has found, one server at a time, and records the look.
func (r *recruiter) enlist(ctx context.Context) error {
	if !r.recovering {
		if err := r.dropLapsed(ctx); err != nil {
			return err
		}
	}
	// Blank servers come last, as a member that has moved may have left its address to one.
	for _, blank := range []bool{false, true} {
		marking, cancel := context.WithTimeout(ctx, 5*r.wait)
		for _, c := range r.servers {
			if errors.Is(c.cause, errBlank) != blank || marking.Err() != nil {
				continue
			}
			if err := r.admit(ctx, c); archive.Fatal(ctx, err) {
				cancel()
				return err
			} else if err != nil {
				c.refusal = err
				r.refused = append(r.refused, c)
			}
		}
		cancel()
	}
	return r.archive.ChangeFacts(ctx, func(f *metadb.Facts) {
		if f.Pools == nil {
			f.Pools = map[string]metadb.PoolLook{}
		}
		vacated := append(f.Pools[r.pool.Name].Vacated, r.vacated...)
		last := metadb.PoolLook{At: r.archive.Now(), Failure: textOf(r.failure), Vacated: vacated[max(len(vacated)-maxVisits, 0):]}
		for _, c := range r.refused {
			if stale := errors.Is(c.refusal, c.cause) && slices.Contains(last.Vacated, c.Name); !stale {
				last.Refusal = cmp.Or(last.Refusal, c.Name+": "+c.refusal.Error())
			}
		}
		f.Pools[r.pool.Name] = last
	})
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// admit makes a server a member, or finds in it one that has moved.
func (r *recruiter) admit(ctx context.Context, c candidate) error {
	var v *fleet.View
	var facts metadb.Facts
	if err := r.archive.DB.View(ctx, func(db *metadb.Reader) { v, facts = r.archive.Fleet.ViewIn(db), db.Facts() }); err != nil {
		return err
	}
	_, vacant := v.Named(c.Name)
	present := v.MembersOf(r.pool.Name).Intersect(v.Reachable.Union(v.InGrace))
	hasPlace := vacant == nil || v.Known.Len() < mostWithMembers && (r.recovering || present.Len() < r.pool.MaxServers)
	if errors.Is(c.cause, errBlank) {
		if r.recovering || !hasPlace || c.free < r.pool.MinFree {
			return nil
		}
		// It may have joined a moment ago, at another of its addresses.
		c.readMarker(ctx, r.archive.Fleet.Open, r.wait)
	}
	owner := slices.IndexFunc(v.Members, func(m fleet.Member) bool { return m.Marker == c.marker.Store })
	switch {
	case errors.Is(c.cause, errBlank):
		return r.join(ctx, v, c, facts.Archive)
	case c.cause != nil && vacant == nil:
		return nil // the member's own state says so
	case c.cause != nil:
		return c.cause
	case c.marker.Archive != facts.Archive:
		return fmt.Errorf("its folder %s holds another archive; give the pool a path of its own", r.pool.Path)
	case owner >= 0:
		return r.follow(ctx, v, v.Members[owner], c)
	case !hasPlace || slices.Contains(facts.Forgotten, c.marker.Store):
		return nil
	}
	return r.join(ctx, v, c, facts.Archive)
}

// join registers a server, in the place of the member that had its address. One
// with a marker has been a member before, and is listed for what it still has.
func (r *recruiter) join(ctx context.Context, v *fleet.View, c candidate, archiveID string) error {
	seal, err := v.CheckSeal(c.Store, archiveID)
	if err != nil {
		return err
	}
	// With no seal on record, a former member shows how the pool is encoded.
	if i := slices.IndexFunc(r.servers, func(s candidate) bool { return s.mismatched() && s.marker.Archive == archiveID }); i >= 0 && c.cause != nil && v.Sealed(c.Store) == "" {
		return r.servers[i].cause
	}
	row := metadb.Store{Name: c.Name, Site: c.Site, Marker: c.marker.Store, Unread: c.cause == nil, SampledUntil: v.Now}
	if c.cause != nil {
		link, leave, err := r.archive.Fleet.Open.Visit(c.Store)
		if err != nil {
			return err
		}
		defer leave()
		marking, cancel := context.WithTimeout(ctx, 5*r.wait)
		defer cancel()
		if row.Marker, err = mark(marking, v, link, c.Store, archiveID, seal); err != nil {
			return err
		}
	}
	r.archive.Log.Info().Str("store", c.Name).Msg("a server has joined its pool")
	defer r.archive.Fleet.Unseat(c.Name)
	return r.change(ctx, client.Event{Action: "joined", Store: c.Name}, func(tx *metadb.Tx) {
		fleet.Seal(tx, c.Store, row.Marker, seal)
		old, vacant := v.Named(c.Name)
		if vacant != nil {
			tx.AddStore(row)
			return
		}
		tx.LoseStore(old.ID)
		tx.ChangeStore(old.ID, func(s *metadb.Store) {
			row.History, row.Draining = s.History, s.Draining
			*s = row
		})
	})
}

// follow moves a member to the address where its marker has turned up. If it still
// answers at the old one, this is a second address, and counts for nothing.
func (r *recruiter) follow(ctx context.Context, v *fleet.View, m fleet.Member, c candidate) error {
	if m.Name == c.Name || m.Pool() != r.pool.Name || v.Reachable.Has(m.ID) {
		return nil
	}
	r.vacated = append(r.vacated, m.Name)
	defer r.archive.Fleet.Unseat(m.Name)
	defer r.archive.Fleet.Unseat(c.Name)
	return r.change(ctx, client.Event{Action: "moved", Store: c.Name, Reason: "it was " + m.Name}, func(tx *metadb.Tx) {
		register(tx, metadb.Store{Name: c.Name, Site: c.Site, Marker: m.Marker})
		// A probe that failed at the old address says nothing of the new one.
		tx.ChangeStore(m.ID, func(s *metadb.Store) { s.DownSince, s.DownReason, s.Unread = time.Time{}, "", true })
	})
}

func (r *recruiter) change(ctx context.Context, event client.Event, change func(*metadb.Tx)) error {
	r.changed, event.Actor = true, client.Caller(ctx)
	return r.archive.DB.Update(ctx, func(tx *metadb.Tx) {
		change(tx)
		tx.Log(metadb.Event{Event: event})
	})
}

// dropLapsed takes back the store ids of members that have been gone for long or,
// if ids are short, for longer than their grace. They may join again.
func (r *recruiter) dropLapsed(ctx context.Context) error {
	s, err := metadb.Get(ctx, r.archive.DB, r.archive.SurveyIn)
	if err != nil {
		return err
	}
	short := s.Known.Len() + len(r.servers) - mostWithMembers
	for id := range s.MembersOf(r.pool.Name).Without(s.Reachable.Union(s.InGrace).Union(s.Paused)).All() {
		m := s.Member(id)
		lastCopies := slices.ContainsFunc(s.Groups, func(g metadb.Group) bool {
			return !g.Journal && len(g.Demands) > 0 && g.Good.Has(id) && !g.Good.Overlaps(s.Reachable)
		})
		if lastCopies || short <= 0 && s.Now.Sub(m.DownSince) < lapseAfter {
			continue
		}
		short--
		if err := r.change(ctx, client.Event{Action: "lapsed", Store: m.Name, Reason: "it has been gone since " + fleet.Clock(m.DownSince)}, func(tx *metadb.Tx) {
			if tx.ForgetStore(id); m.Draining {
				ban(tx, m)
			}
		}); err != nil {
			return err
		}
		r.archive.Fleet.Unseat(m.Name)
	}
	return nil
}

// ban keeps a store from coming back by itself. A member is known by its name
// too, since it has no marker once it is wiped.
func ban(tx *metadb.Tx, m fleet.Member) {
	tx.ChangeFacts(func(f *metadb.Facts) {
		if f.Forgotten = append(f.Forgotten, m.Marker); m.Address().IsValid() {
			f.Forgotten = append(f.Forgotten, m.Name)
		}
	})
}

// readmit is `store init` for a pool's server: it joins whatever its past, and its catalog.
func (e *Engine) readmit(ctx context.Context, v *fleet.View, name string) (string, error) {
	row := metadb.Store{Name: name}
	pool, configured := v.Config.Pool(row.Pool())
	if !configured || pool.Member.Unconfirmed || !row.Address().IsValid() {
		return "", client.Errorf(client.CodeUsage, "%q is not a server of a confirmed pool; write it as POOL/IP:PORT", name)
	}
	if err := e.archive.ChangeFacts(ctx, func(f *metadb.Facts) {
		f.Forgotten = slices.DeleteFunc(f.Forgotten, func(id string) bool { return id == name })
	}); err != nil {
		return "", err
	}
	e.recruiting.Lock()
	defer e.recruiting.Unlock()
	return e.replaceStore(ctx, v, fleet.MemberConfig(pool, row.Address()))
}
