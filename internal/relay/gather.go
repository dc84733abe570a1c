package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/transfer"
)

// errNoLane ends an attempt whose lanes have all failed.
var errNoLane = errors.New("no route gave the right bytes")

// gather fills data with the job's blob, and checks it. The pace has already allowed
// some of it, and is asked for the rest.
func (c *Carrier) gather(ctx context.Context, job order, data []byte, allowed int64, pace transfer.Pace, outcomes []mesh.RouteOutcome) (mesh.Fault, error) {
	p := &pull{order: job, carrier: c, ctx: ctx, data: data, withheld: job.Size - allowed, attention: make(chan struct{}, 1)}
	p.want(span{0, allowed})
	var expected float64
	for _, route := range job.Routes {
		expected += cmp.Or(route.Rate, unknownRate)
	}
	for i, route := range job.Routes {
		share := int64(float64(job.Size) * cmp.Or(route.Rate, unknownRate) / expected)
		p.lanes = append(p.lanes, &lane{Route: route, index: i, outcome: &outcomes[i], share: share})
	}
	c.schedule.join(p)
	defer p.fetching.Wait()
	defer c.schedule.leave(p)

	err := p.run(pace)
	if err == nil && blob.Sum(data) != job.Hash {
		err = p.refetch()
	}
	if err == nil {
		return mesh.NoFault, nil
	}
	if !errors.Is(err, errNoLane) {
		return mesh.Cancelled, err
	}
	var reasons []string
	c.schedule.change(func() {
		for _, l := range p.lanes {
			reasons = append(reasons, l.outcome.Error)
		}
	})
	return mesh.NoRoute, fmt.Errorf("%w (%s)", err, strings.Join(slices.Compact(reasons), "; "))
}

// run returns once nothing is left to fetch.
func (p *pull) run(pace transfer.Pace) error {
	ticker := time.NewTicker(reconsider)
	defer ticker.Stop()
	for {
		var next int64
		p.carrier.schedule.mu.Lock()
		p.carrier.schedule.advance()
		done, viable := len(p.todo)+len(p.requests) == 0 && p.withheld == 0, p.viable()
		if len(p.todo) == 0 {
			next = p.nextAllowance()
		}
		select {
		case <-p.attention: // whatever it was about has just been looked at
		default:
		}
		p.carrier.schedule.mu.Unlock()
		switch {
		case done:
			return nil
		case !viable:
			return errNoLane
		case next > 0:
			if err := pace.Wait(p.ctx, int(next)); err != nil {
				return err
			}
			p.carrier.schedule.change(func() {
				p.want(span{p.Size - p.withheld, p.Size - p.withheld + next})
				p.withheld -= next
			})
			continue
		}
		select {
		case <-p.attention:
		case <-ticker.C:
		case <-p.ctx.Done():
			return context.Cause(p.ctx)
		}
	}
}

// nextAllowance is one piece, or on wide, long paths as many as hide the pace's own round trip.
func (p *pull) nextAllowance() int64 {
	var window int64
	for _, l := range p.lanes {
		window += l.path.window()
	}
	return min(p.withheld, max(window/2/mesh.PieceSize, 1)*mesh.PieceSize)
}

// evidence is the fingerprint of what a lane delivered.
type evidence struct {
	arrival
	sum uint64
}

// refetch mends a blob with the wrong hash. One lane after another fetches all that
// the others had, until the hash is right; those whose bytes then differ were wrong.
func (p *pull) refetch() error {
	seed := maphash.MakeSeed()
	var first []evidence
	var untried []*lane
	p.carrier.schedule.change(func() {
		untried = slices.Clone(p.lanes)
		// Whoever has delivered most has least to fetch again.
		slices.SortStableFunc(untried, func(a, b *lane) int { return cmp.Compare(b.outcome.Bytes, a.outcome.Bytes) })
	})
	// Nothing is on its way, so nothing changes data or arrivals.
	for _, a := range p.arrivals {
		first = append(first, evidence{a, maphash.Bytes(seed, p.data[a.from:a.to])})
	}
	for _, alone := range untried {
		p.carrier.schedule.change(func() { p.leaveTo(alone) })
		if err := p.run(nil); errors.Is(err, errNoLane) {
			continue
		} else if err != nil {
			return err
		}
		if blob.Sum(p.data) != p.Hash {
			p.carrier.schedule.change(func() { alone.blame(nil) })
			continue
		}
		wrong := slices.DeleteFunc(first, func(e evidence) bool { return e.sum == maphash.Bytes(seed, p.data[e.from:e.to]) })
		p.carrier.schedule.change(func() {
			for _, l := range p.lanes {
				if l != alone && (l.outcome.Error == wrongBytes || slices.ContainsFunc(wrong, func(e evidence) bool { return e.lane == l })) {
					l.blame(alone)
				}
			}
		})
		return nil
	}
	return errNoLane
}

// leaveTo has one lane fetch all that came by any other.
func (p *pull) leaveTo(alone *lane) {
	for _, l := range p.lanes {
		l.benched = l != alone
	}
	slices.SortFunc(p.arrivals, func(a, b arrival) int { return cmp.Compare(a.from, b.from) })
	p.arrivals = slices.DeleteFunc(p.arrivals, func(a arrival) bool {
		if a.lane != alone {
			p.want(a.span)
		}
		return a.lane != alone
	})
}

const wrongBytes = "its bytes do not match the blob's hash"

// blame records that a lane gave wrong bytes. If a right one had the same source, the
// fault lies with a hop that only this one has.
func (l *lane) blame(right *lane) {
	l.out, l.outcome.Error = true, wrongBytes
	if l.outcome.SourceSuspect = right == nil || right.Source != l.Source; l.outcome.SourceSuspect {
		return
	}
	l.path.restUntil = time.Now().Add(restFor)
	if own := slices.DeleteFunc(slices.Clone(l.Hops), func(hop mesh.Name) bool { return slices.Contains(right.Hops, hop) }); len(own) == 1 {
		l.outcome.Broken = own[0]
	}
}
