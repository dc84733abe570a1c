package dispatch

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/route"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/policies"
)

const (
	// maxTries is how many jobs are tried for one copy before the control host makes it.
	maxTries = 4
	// sampleFrom is the seconds on the way from which compression is worth a look.
	sampleFrom = 0.1
)

// errAgain: this try came to nothing, and another may do better.
var errAgain = errors.New("try again")

// errand is the making of one copy.
type errand struct {
	*Dispatcher
	archive.CopyJob
	view *fleet.View
	// order may be nil.
	order   *Order
	request route.Request
	archive.Delivery
}

// Copy implements archive.Mover.
func (d *Dispatcher) Copy(ctx context.Context, v *fleet.View, job archive.CopyJob) (archive.Delivery, error) {
	e := &errand{Dispatcher: d, CopyJob: job, view: v, order: d.orderFor(job.Blob, job.Target)}
	err := e.run(ctx)
	if err == nil && d.hasNodes() {
		d.arrived(v, job)
	} else if errors.Is(err, ErrBudget) {
		e.order.note(func(a *Account) { a.OverBudget = true })
	} else if err != nil && ctx.Err() == nil {
		e.order.note(func(a *Account) { a.Failure = err.Error() })
	}
	return e.Delivery, err
}

func (e *errand) target() fleet.Member { return e.view.Member(e.Target) }

func (e *errand) run(ctx context.Context) error {
	// Entries are small, and two servers that can copy between them need no help.
	if !e.hasNodes() || e.Blob.Journal || e.target().Link.RouteFrom(e.view.Links(sourcesOf(e.view, e.Blob)), e.Blob.Size, e.Pace) != nil {
		return e.stream(ctx)
	}
	e.request = e.Dispatcher.request(e.view, e.CopyJob, e.order)
	e.sample(ctx)
	for try := range maxTries {
		b, err := e.book(ctx, try)
		switch {
		case errors.Is(err, route.ErrNoRoute):
			err = e.streamMeanwhile(ctx)
		case err != nil:
		case needsNoNodes(b.Plan):
			b.settle(nil, false)
			return e.stream(ctx)
		default:
			err = e.carry(ctx, b)
		}
		if !errors.Is(err, errAgain) {
			return err
		}
	}
	if err := e.checkNode(ctx); err != nil {
		return err
	}
	return e.stream(ctx)
}

func needsNoNodes(plan route.Plan) bool { return plan.Host == mesh.Controller && plan.Nodes == 1 }

// streamMeanwhile streams a copy for want of a route. If one opens that would have
// made it twice over by now, or the target's node dies, it gives up with errAgain.
func (e *errand) streamMeanwhile(ctx context.Context) error {
	if err := e.checkNode(ctx); err != nil {
		return err
	}
	streaming, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	began, request := time.Now(), e.request
	node := mesh.Name(e.target().Config.Node)
	wasAlive := node != "" && e.hub.Alive(node)
	go repeat(streaming, func() {
		if wasAlive && !e.hub.Alive(node) {
			stop(errAgain)
		}
		plan, err := e.Planner(e.view).Plan(request)
		if err == nil && !needsNoNodes(plan) && e.mayRestart() && plan.Seconds+replanEvery.Seconds() < worthRestarting*time.Since(began).Seconds() {
			stop(errAgain)
		}
	})
	err := e.stream(streaming)
	if err != nil && errors.Is(context.Cause(streaming), errAgain) {
		e.Unsure = e.Began
		return errAgain
	}
	return err
}

// mayRestart is false under a cap, where the links are not the limit, and under a
// budget, where nothing is paid for twice.
func (e *errand) mayRestart() bool {
	return !e.view.Config.Routing.Fixed && (e.Pace == nil || e.Pace.Chunk() == 0) && (e.order == nil || e.order.terms.Budget == nil)
}

// repeat calls look now and then, until ctx ends.
func repeat(ctx context.Context, look func()) {
	for tick := time.Tick(replanEvery); ; {
		select {
		case <-tick:
			look()
		case <-ctx.Done():
			return
		}
	}
}

// sample finds out how well the blob compresses, if its way is long or dear enough to matter.
func (e *errand) sample(ctx context.Context) {
	if e.request.NoCompress || e.request.Squeeze.Bytes > 0 {
		return
	}
	plan, err := e.Planner(e.view).Plan(e.request)
	if err == nil && plan.Way == "" && plan.Nodes > 1 && (plan.Seconds > sampleFrom || plan.Money > 0) {
		// Without a sample it goes as it is.
		e.request.Squeeze, _ = e.Sample(ctx, e.view, e.Blob)
	}
}

// book plans a try. With replanning switched off, blobs that go the same free way share their first plan.
func (e *errand) book(ctx context.Context, try int) (booking, error) {
	b, err := e.order.book(ctx, e.chart(e.view, true).Planner, e.request)
	if err != nil || !e.view.Config.Routing.Fixed || e.request.Size < mesh.PieceSize || b.Worst > 0 {
		return b, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	way := journey{sourcesOf(e.view, e.Blob), e.view.Permitted(e.Blob.Holding), e.Target}
	if _, planned := e.fixed[way]; !planned || try > 0 {
		e.fixed[way] = b.Plan
	}
	b.Plan = e.fixed[way]
	return b, nil
}

// stream has the control host make the copy, which can also piece it together from
// damaged ones. An order pays for that too, so it tries the cheapest sources first.
func (e *errand) stream(ctx context.Context) error {
	if e.order == nil {
		return e.streamFrom(ctx, e.view)
	}
	planner, r := e.Streamed(e.view), route.Request{Size: e.Blob.Size, Target: e.ID(e.view, e.Target), Limits: route.Limits{Routes: 1}}
	price, failure := map[policies.StoreID]float64{}, transfer.ErrNoSource
	for id := range e.Blob.Present().Intersect(e.view.Reachable).All() {
		r.Sources = []mesh.StoreID{e.ID(e.view, id)}
		if plan, err := planner.Plan(r); err == nil {
			price[id] = plan.Money
		}
	}
	stores := slices.SortedFunc(maps.Keys(price), func(a, b policies.StoreID) int { return cmp.Or(cmp.Compare(price[a], price[b]), cmp.Compare(a, b)) })
	among := *e.view
	among.Reachable = policies.Set{}
	for i, id := range stores {
		if among.Reachable.Add(id); i+1 < len(stores) && price[stores[i+1]] == price[id] {
			continue
		}
		r.Sources = []mesh.StoreID{e.ID(e.view, id)}
		b, err := e.order.book(ctx, planner, r)
		if err != nil {
			return err
		}
		failure = e.streamFrom(ctx, &among)
		var did mesh.RouteOutcome
		if !errors.Is(failure, transfer.ErrNoSource) {
			did = mesh.RouteOutcome{Bytes: r.Size, WireBytes: r.Size}
		}
		b.settle(e.uses(b, []mesh.RouteOutcome{did}), failure == nil)
		if !errors.Is(failure, transfer.ErrNoSource) {
			break
		}
	}
	return failure
}

func (e *errand) streamFrom(ctx context.Context, among *fleet.View) error {
	d, err := e.own.Copy(ctx, among, e.CopyJob)
	if e.Began, e.Way = e.Began || d.Began, d.Way; err == nil && d.Way == "" && !e.Blob.Journal {
		if e.streamed.Add(e.Blob.Size); e.hasNodes() {
			e.Way = "streamed through the control host"
		}
	}
	return err
}
