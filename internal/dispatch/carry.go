package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/route"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
)

const (
	replanEvery = 500 * time.Millisecond
	// A job starts again if a new plan would do all of it in this share of the time that it still needs.
	worthRestarting = 0.5
	// nodePatience is how long the store of a silent node is given to answer.
	nodePatience = 2 * time.Second
)

// carry runs one job. It returns errAgain unless that settles the copy.
func (e *errand) carry(ctx context.Context, b booking) error {
	job := mesh.Job{
		Object: e.Blob.Object(), Hash: e.Blob.Hash, Size: e.Blob.Size, Host: b.Host, Target: b.Target, Routes: b.Routes,
		Fixed: e.view.Config.Routing.Fixed, Paced: e.Pace != nil,
	}
	pace := &jobPace{Pace: e.Pace}
	if e.Pace != nil && e.order == nil && archive.OnlyOnNodes(e.view, e.Blob.Holding) {
		hosts := b.Hosts()
		pace.giveWay = func() bool { return e.monitor.readersUse(hosts) }
	}
	done := e.monitor.use(b.Plan, job.Size, e.Readers > 0)
	running, stop := context.WithCancelCause(ctx)
	go e.supervise(running, stop, b, e.request, pace)
	began := time.Now()
	outcome, err := e.hub.Carry(running, job, pace)
	stopped := context.Cause(running)
	stop(nil)
	done()
	if len(outcome.Routes) != len(job.Routes) {
		outcome.Routes = make([]mesh.RouteOutcome, len(job.Routes))
	}
	uses := e.uses(b, outcome.Routes)
	if err != nil && !errors.Is(err, mesh.ErrNotStarted) {
		// Nobody knows what it wrote, or what it cost.
		e.Began, e.Unsure = true, true
		share := min(pace.mostSent(job.Size), e.monitor.mostCarried(b.Plan, job.Size, time.Since(began)))
		most := int64(share * float64(job.Size))
		uses = []RouteUse{{"lost with " + string(b.Host) + " (upper bound)", most, most, b.Worst * share}}
		e.order.note(func(a *Account) { a.AtMost = true })
	}
	if ctx.Err() == nil {
		e.learn(ctx, b.Plan, outcome, stopped == nil)
	}
	if err != nil {
		outcome.Fault, outcome.Error = mesh.TargetFailed, err.Error()
	}
	err = e.conclude(ctx, b.Plan, outcome, err == nil, stopped)
	if b.settle(uses, err == nil); err == nil {
		e.Way = describe(uses, outcome.Held)
	} else if errors.Is(err, errAgain) {
		if why := e.whyFailed(b.Plan, outcome); why != "" && stopped == nil {
			e.order.note(func(a *Account) { a.RouteFailure = why })
		}
		e.archive.Log.Info().Str("object", job.Object).Str("host", string(job.Host)).Str("error", outcome.Error).Msg("a routed copy is planned again")
	}
	return err
}

// whyFailed prefers a route's own error to the job's.
func (e *errand) whyFailed(plan route.Plan, outcome mesh.Outcome) string {
	for i, did := range outcome.Routes {
		if did.Error != "" && did.Broken != "" {
			return e.Describe(e.view, plan.Routes[i], plan.Host, plan.Target) + ": " + did.Error
		}
	}
	return outcome.Error
}

// conclude says what a job's end means for the copy. heard is false if its host gave no outcome.
func (e *errand) conclude(ctx context.Context, plan route.Plan, outcome mesh.Outcome, heard bool, stopped error) error {
	e.Began = e.Began || heard && outcome.Fault != mesh.NoRoute
	// A write that failed or was cut short may have landed all the same.
	e.Unsure = e.Unsure || heard && outcome.Fault != mesh.NoRoute && outcome.Fault != mesh.TargetFull
	switch {
	case outcome.Fault == mesh.NoFault:
		return e.confirm(ctx, plan.Host)
	case stopped != nil:
		return stopped
	case outcome.Fault == mesh.TargetFull:
		err := fmt.Errorf("%w: %s", store.ErrNoRoom, outcome.Error)
		e.archive.Fleet.Judge(ctx, e.target().Link, err)
		return err
	case outcome.Fault != mesh.NoRoute:
		e.request.Avoid = append(e.request.Avoid, plan.Host)
	}
	return errAgain
}

// confirm looks for a copy that a node wrote to a store other than its own folder.
// What that node has under the store's marker may be a clone or a snapshot.
func (e *errand) confirm(ctx context.Context, host mesh.Name) error {
	target := e.target()
	if host == mesh.Controller || target.Config.Node == string(host) {
		return nil
	}
	_, err := target.Link.Holds(ctx, transfer.Object{Name: e.Blob.Object(), Size: e.Blob.Size, Hash: e.Blob.Hash})
	// Where a damaged copy was replaced, its name and size prove nothing.
	if err == nil && e.Blob.Present().Has(e.Target) && !e.monitor.isProven(host, mesh.StoreID(target.Marker)) {
		err = e.own.Verify(ctx, target.Link, e.Blob)
	}
	if err == nil || errors.Is(err, store.ErrNotFound) || errors.Is(err, transfer.ErrCorrupt) {
		e.monitor.vouch(host, mesh.StoreID(target.Marker), err == nil)
	}
	if err == nil {
		return nil
	}
	e.archive.Log.Warn().Str("host", string(host)).Str("store", target.Name).Err(err).
		Msg("a copy that this node wrote is not on the store; check that both mean the same place")
	e.request.Avoid = append(e.request.Avoid, host)
	return errAgain
}

// learn keeps later tries and other copies off the routes that failed. A source is
// only suspect: rereading it decides, and records the damage.
func (e *errand) learn(ctx context.Context, plan route.Plan, outcome mesh.Outcome, finished bool) {
	damaged := map[mesh.StoreID]bool{}
	for i, did := range outcome.Routes {
		r := plan.Routes[i]
		hops := hopsOf(r, plan.Host)
		if _, reread := damaged[r.Source]; did.SourceSuspect && !reread {
			findings, _ := e.archive.Check(ctx, member(e.view, r.Source).Link, []metadb.Blob{e.Blob}, archive.Reread)
			damaged[r.Source] = findings[0].State != metadb.Good
		}
		broken := slices.Index(r.Hops, did.Broken)
		switch {
		case did.Error == "":
			for i := 0; i < len(hops) && did.Bytes > 0; i++ {
				e.monitor.worked(hops[i])
			}
		case damaged[r.Source]:
			e.request.Sources = slices.DeleteFunc(slices.Clone(e.request.Sources), func(id mesh.StoreID) bool { return id == r.Source })
			e.Blob.Good.Remove(member(e.view, r.Source).ID)
		case broken >= 0:
			e.monitor.failed(hops[broken])
		case !finished:
		case len(r.Hops) > 1:
			e.request.Avoid = append(e.request.Avoid, r.Hops[1:]...)
		case did.SourceSuspect || len(r.Hops) == 0:
			// The source is good, and this host's way to it is not.
			e.request.Avoid = append(e.request.Avoid, append(slices.Clone(r.Hops), plan.Host)[0])
		}
	}
}

// supervise stops a job whose routes have slowed so far that starting again on
// others is quicker, or whose rent has used up its order's budget.
func (e *errand) supervise(ctx context.Context, stop context.CancelCauseFunc, b booking, r route.Request, pace *jobPace) {
	repeat(ctx, func() {
		if b.overruns() {
			stop(ErrBudget)
		}
		rate := e.monitor.expect(b.Plan)
		if rate > b.Rate*worthRestarting || !e.mayRestart() {
			return
		}
		left := float64(pace.unreceived(r.Size)) / rate
		if plan, err := e.chart(e.view, true).Plan(r); err == nil && plan.Seconds+replanEvery.Seconds() < left*worthRestarting {
			stop(errAgain)
		}
	})
}

// checkNode fails within seconds if the target is the folder of a node that has
// gone, where a write would wait for its stall time-out. The store is then
// unreachable, so the failure is not held against the blob.
func (e *errand) checkNode(ctx context.Context) error {
	target := e.target()
	node := mesh.Name(target.Config.Node)
	if node == "" || e.hub.Alive(node) && !slices.Contains(e.request.Avoid, node) {
		return nil
	}
	brief, cancel := context.WithTimeout(ctx, nodePatience)
	defer cancel()
	_, err := target.Link.Stat(brief, store.MarkerName)
	if err == nil || ctx.Err() != nil {
		return nil
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("no answer; check it and its link")
	}
	err = fmt.Errorf("looking for the marker on node %s: %w", node, err)
	return cmp.Or(e.archive.Fleet.Lost(ctx, target.Link, err), err)
}

// Describe names a route's stores and hosts, in order.
func (*Dispatcher) Describe(v *fleet.View, r mesh.Route, host mesh.Name, target mesh.StoreID) string {
	names := []string{member(v, r.Source).Name}
	for _, hop := range r.Hops {
		names = append(names, string(hop))
	}
	// A node and its folder often share a name.
	return strings.Join(slices.Compact(append(names, string(host), member(v, target).Name)), " > ")
}

// uses names and prices what a job's routes carried.
func (e *errand) uses(b booking, outcomes []mesh.RouteOutcome) (uses []RouteUse) {
	for i, did := range outcomes {
		if did.Bytes <= 0 || did.WireBytes < 0 {
			continue
		}
		r := b.Routes[i]
		uses = append(uses, RouteUse{e.Describe(e.view, r, b.Host, b.Target), did.Bytes, did.WireBytes, b.planner.Egress(b.Plan, r, did)})
	}
	return uses
}

// describe tells the log which routes a copy took.
func describe(uses []RouteUse, held bool) string {
	if held {
		return "the store had it already, so nothing was sent"
	}
	parts := make([]string, len(uses))
	for i, use := range uses {
		amount := humanize.Bytes(uint64(use.Bytes))
		if use.WireBytes > 0 && float64(use.WireBytes) < 0.95*float64(use.Bytes) {
			amount += " as " + humanize.Bytes(uint64(use.WireBytes))
		}
		parts[i] = fmt.Sprintf("%s (%s)", use.Path, amount)
	}
	return "routed " + strings.Join(parts, ", ")
}
