package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// probeLimit is long enough for a sleeping disk to spin up.
const probeLimit = 20 * time.Second

// Patience is how long to wait for stores that were up, and for those that were
// down. A probe that takes longer goes on, and records its result when it ends.
type Patience struct{ Up, Down time.Duration }

var (
	// Thorough waits for every answer.
	Thorough = Patience{Up: 2 * probeLimit, Down: 2 * probeLimit}
	// Brisk does not let a store that is known to be down hold a command up.
	Brisk = Patience{Up: 2 * probeLimit, Down: time.Second}
)

type probe struct {
	done chan struct{}
	// down is why the store is unreachable, and err a failure to record the result.
	down, err error
}

// Probe checks every store's marker and free space, and returns the new view
// and the stores that did not answer in time.
func (f *Fleet) Probe(ctx context.Context, patience Patience) (*View, policies.Set, error) {
	v, err := f.View(ctx)
	if err != nil {
		return nil, policies.Set{}, err
	}
	began, probes := time.Now(), make([]*probe, len(v.Members))
	for i, m := range v.Members {
		probes[i] = f.startProbe(v, m)
	}
	var silent policies.Set
	for i, m := range v.Members {
		wait := patience.Up
		if !v.Reachable.Has(m.ID) || m.Paused {
			wait = patience.Down
		}
		select {
		case <-probes[i].done:
		case <-time.After(time.Until(began.Add(wait))):
		case <-ctx.Done():
			return nil, policies.Set{}, ctx.Err()
		}
		select {
		case <-probes[i].done:
			if probes[i].err != nil {
				return nil, policies.Set{}, probes[i].err
			}
		default:
			silent.Add(m.ID)
		}
	}
	v, err = f.View(ctx)
	return v, silent, err
}

// startProbe joins the store's running probe, or starts one.
func (f *Fleet) startProbe(v *View, m Member) *probe {
	f.mu.Lock()
	defer f.mu.Unlock()
	b := f.backends[m.Name]
	if b != nil && b.unopened != nil {
		// This process lacks a credential, which says nothing of the store.
		p := &probe{done: make(chan struct{})}
		close(p.done)
		return p
	}
	if b == nil || m.Link == nil {
		b = &backend{}
	} else if b.probe != nil {
		return b.probe
	}
	p := &probe{done: make(chan struct{})}
	b.probe = p
	shunned := v.Now.Before(b.shunned) && !m.DownSince.IsZero()
	f.running.Go(func() {
		if m.Link == nil || shunned {
			p.down = errors.New(m.DownReason)
			p.err = f.markDown(f.life, m.ID, p.down)
		} else {
			p.down, p.err = f.look(v, m, b)
		}
		f.mu.Lock()
		b.probe = nil
		f.mu.Unlock()
		close(p.done)
	})
	return p
}

func (f *Fleet) look(v *View, m Member, b *backend) (down, err error) {
	facts, err := metadb.Get(f.life, f.db, (*metadb.Reader).Facts)
	if err != nil {
		return err, err
	}
	ctx, cancel := context.WithTimeoutCause(f.life, probeLimit, fmt.Errorf("it gave no answer in %s; check the store and its link", probeLimit))
	defer cancel()
	// Asking both at once saves a round trip. The space counts only if the marker is right.
	spaces := make(chan store.Space, 1)
	f.running.Go(func() {
		space, _ := m.Link.Space(ctx) // a failure leaves the size unknown
		spaces <- space
	})
	if down = identify(ctx, m, facts.Archive, func() *View { return v }); down != nil {
		return down, f.markDown(f.life, m.ID, down)
	}
	if space := <-spaces; space.Total > 0 {
		f.mu.Lock()
		b.medium, b.device = max(m.Used+space.Free, 1), space.Device
		f.mu.Unlock()
	}
	if m.DownSince.IsZero() {
		return nil, nil
	}
	err = f.db.Update(ctx, func(tx *metadb.Tx) {
		tx.ChangeStore(m.ID, func(s *metadb.Store) {
			if !s.DownSince.IsZero() && !m.Paused {
				s.History.Returned(f.now().Sub(s.DownSince))
			}
			s.DownSince, s.DownReason = time.Time{}, ""
		})
		tx.Log(metadb.Event{Event: client.Event{Actor: "auditor", Action: "returned", Store: m.Name}})
	})
	f.log.Info().Str("store", m.Name).Msg("store is reachable again")
	sleep.Wake(f.Returned)
	return nil, err
}

// markDown makes a store unreachable. The cause is logged once, not for every call.
func (f *Fleet) markDown(ctx context.Context, id policies.StoreID, cause error) error {
	news, err := metadb.Get(ctx, f.db, func(r *metadb.Reader) bool {
		s, known := r.Store(id)
		return known && s.DownReason != cause.Error()
	})
	if err != nil || !news {
		return err
	}
	return f.db.Update(ctx, func(tx *metadb.Tx) {
		tx.ChangeStore(id, func(s *metadb.Store) {
			if s.DownReason = cause.Error(); s.DownSince.IsZero() {
				if s.DownSince = f.now(); !s.Paused {
					s.History.Outages++
				}
				f.log.Warn().Str("store", s.Name).Err(cause).Msg("store is unreachable")
				tx.Log(metadb.Event{Event: client.Event{Actor: "auditor", Action: "unreachable", Store: s.Name, Reason: s.DownReason}})
			}
		})
	})
}

// Down makes a store unreachable for a cause that its marker would not show,
// and keeps probes from reviving it for a while.
func (f *Fleet) Down(ctx context.Context, link *transfer.Link, cause error) error {
	f.mu.Lock()
	if b := f.backends[link.Name]; b != nil {
		b.shunned = f.now().Add(link.Stall)
	}
	f.mu.Unlock()
	return f.markDown(ctx, link.ID, cause)
}

// Lost makes a store unreachable until a probe finds its marker again.
func (f *Fleet) Lost(ctx context.Context, link *transfer.Link, cause error) error {
	return f.markDown(ctx, link.ID, cause)
}

// ForgiveStalls lets the next probe revive the stores that Down has shunned.
func (f *Fleet) ForgiveStalls() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, b := range f.backends {
		b.shunned = time.Time{}
	}
}

// ForgiveStall is ForgiveStalls for one store.
func (f *Fleet) ForgiveStall(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if b := f.backends[name]; b != nil {
		b.shunned = time.Time{}
	}
}

// RetryLogins ends the waits that follow refused logins, for a person who may have put things right.
func (f *Fleet) RetryLogins() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, b := range f.backends {
		inner := b.store
		if encoder, ok := inner.(store.Encoder); ok {
			inner = encoder.Unwrap()
		}
		if waiting, ok := inner.(interface{ RetryLogin() }); ok {
			waiting.RetryLogin()
		}
	}
}

// RetryRefusals tries whether the stores that refused writes take them again.
func (f *Fleet) RetryRefusals(ctx context.Context, v *View) error {
	for _, link := range v.Links(v.Refusing.Intersect(v.Reachable).Without(v.Paused)) {
		if link.PutSmall(ctx, store.ProbeName, make([]byte, 8192)) == nil && link.Delete(ctx, store.ProbeName) == nil {
			if err := f.setRefusal(ctx, link.ID, ""); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *Fleet) setRefusal(ctx context.Context, id policies.StoreID, refusal string) error {
	return f.db.Update(ctx, func(tx *metadb.Tx) { tx.ChangeStore(id, func(s *metadb.Store) { s.Refusal = refusal }) })
}
