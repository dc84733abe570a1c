package dispatch_test

import (
	"context"
	"errors"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/dispatch"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
)

func (r *rig) rot(name string) {
	r.check(os.WriteFile(r.path(r.ID(r.view(), r.id(name)), r.holding().Object()), make([]byte, blobSize), 0o600))
}

func (r *rig) refuse(fault mesh.Fault, did mesh.RouteOutcome) {
	r.carry = func(_ context.Context, job mesh.Job, _ transfer.Pace) (mesh.Outcome, error) {
		return mesh.Outcome{Fault: fault, Routes: slices.Repeat([]mesh.RouteOutcome{did}, len(job.Routes))}, nil
	}
}

func TestNodesCarryACopyAndReceiversForwardIt(t *testing.T) {
	r := newRig(t, 0, "")
	r.check(r.copyTo("b"))
	if event := r.lastEvent(); !strings.Contains(event, "a > b (") || !strings.Contains(event, "a > r > b (") {
		t.Errorf("the log says %q", event)
	}
	r.check(r.copyTo("c"))
	for _, route := range r.jobs[1].Routes {
		if route.Source != r.ID(r.view(), r.id("b")) {
			t.Errorf("the second copy is read from %v", route.Hops)
		}
	}
	if r.holding().Good != r.set("a", "b", "c") || r.reads.Load() > 0 || slices.Contains(r.hosts(), mesh.Controller) {
		t.Errorf("%+v, with %d reads by the control host and the hosts %v", r.holding(), r.reads.Load(), r.hosts())
	}
}

func TestRestrictedDataStaysAtTheSitesThatMayHoldIt(t *testing.T) {
	r := newRig(t, 0, "rules: [{name: patients, copies: 2, stores: [a, b]}]")
	r.check(r.copyTo("b"))
	if !slices.Equal(r.hosts(), []mesh.Name{"a", "b"}) {
		t.Errorf("it went by %v", r.hosts())
	}
}

func TestADamagedSourceIsBlamedAndAnotherUsed(t *testing.T) {
	r := newRig(t, 0, "")
	r.check(r.copyTo("b"))
	r.rot("b")
	r.check(r.copyTo("c"))
	if b := r.holding(); b.Corrupt != r.set("b") || b.Good != r.set("a", "c") || !strings.Contains(r.lastEvent(), "routed a > ") {
		t.Errorf("%+v; the log says %q", b, r.lastEvent())
	}
}

func TestAGoodSourceSurvivesSuspicionAndTheControlHostStepsIn(t *testing.T) {
	r := newRig(t, 0, "")
	r.refuse(mesh.NoRoute, mesh.RouteOutcome{Error: "wrong bytes", SourceSuspect: true})
	r.check(r.copyTo("b"))
	if b := r.holding(); b.Good != r.set("a", "b") || !strings.Contains(r.lastEvent(), "through the control host") {
		t.Errorf("%+v; the log says %q", b, r.lastEvent())
	}
}

func TestABrokenLinkIsLeftOutOfTheNextPlan(t *testing.T) {
	r := newRig(t, 0, "routing: {paths: 1}")
	r.carry = func(_ context.Context, job mesh.Job, _ transfer.Pace) (mesh.Outcome, error) {
		if len(job.Routes[0].Hops) == 1 {
			return mesh.Outcome{Fault: mesh.NoRoute, Routes: []mesh.RouteOutcome{{Error: "silent", Broken: "a"}}}, nil
		}
		return r.deliver(job), nil
	}
	r.check(r.copyTo("b"))
	links := must(r.Links(r.Context())).Links
	if len(r.jobs) != 2 || r.reads.Load() > 0 || len(links) != 1 || !links[0].Down || links[0].From+links[0].To != "ab" {
		t.Errorf("%d jobs, %d reads by the control host, links %+v", len(r.jobs), r.reads.Load(), links)
	}
}

func TestAJobOnALinkThatDropsStartsAgainElsewhere(t *testing.T) {
	r := newRig(t, 0, "routing: {paths: 1}")
	r.beat("b", mesh.Flow{From: "a", Bytes: 10e6, Seconds: 1})
	r.beat("c", mesh.Flow{From: "a", Bytes: 8e6, Seconds: 1})
	r.beat("b", mesh.Flow{From: "c", Bytes: 8e6, Seconds: 1})
	r.carry = func(ctx context.Context, job mesh.Job, _ transfer.Pace) (mesh.Outcome, error) {
		for len(job.Routes[0].Hops) == 1 {
			if r.beat("b", mesh.Flow{From: "a", Bytes: 10e3, Seconds: 0.25}); ctx.Err() != nil {
				return mesh.Outcome{Fault: mesh.Cancelled}, nil
			}
			time.Sleep(10 * time.Millisecond)
		}
		return r.deliver(job), nil
	}
	r.check(r.copyTo("b"))
	if len(r.jobs) != 2 {
		t.Errorf("%d jobs ran", len(r.jobs))
	}
}

func TestAFullTargetIsARefusal(t *testing.T) {
	r := newRig(t, 0, "")
	r.refuse(mesh.TargetFull, mesh.RouteOutcome{})
	if err := r.copyTo("b"); !errors.Is(err, store.ErrNoRoom) || r.view().Refusing != r.set("b") || !r.holding().Unsure.Empty() {
		t.Errorf("%v; %+v", err, r.holding())
	}
}

func TestAJobWhoseFateIsUnknownLeavesTheCopyUnsure(t *testing.T) {
	for cause, unsure := range map[error]bool{errors.New("the node died"): true, mesh.ErrNotStarted: false} {
		t.Run(cause.Error(), func(t *testing.T) {
			r := newRig(t, 0, "")
			r.rot("a")
			r.carry = func(context.Context, mesh.Job, transfer.Pace) (mesh.Outcome, error) { return mesh.Outcome{}, cause }
			if err := r.copyTo("b"); err == nil || r.holding().Unsure.Has(r.id("b")) != unsure {
				t.Errorf("%v; %+v", err, r.holding())
			}
		})
	}
}

func TestANodeThatWritesToACloneIsFoundOut(t *testing.T) {
	for name, damaged := range map[string]bool{"absent": false, "damaged": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 0, "")
			state := func() metadb.CopyState {
				return must(r.archive.Check(r.Context(), r.view().Member(r.id("b")).Link, []metadb.Blob{r.holding()}, archive.Reread))[0].State
			}
			if damaged {
				r.check(r.copyTo("b"))
				r.rot("b")
				state()
			}
			r.kill("b")
			r.heard(mesh.Heartbeat{Host: "r", Boot: "2", Stores: []mesh.Reach{{Store: r.ID(r.view(), r.id("b")), Mounted: true}}})
			r.refuse(mesh.NoFault, mesh.RouteOutcome{Bytes: 1, WireBytes: 1})
			r.check(r.copyTo("b"))
			if state() != metadb.Good || r.Carried(r.view()).Has(r.id("b")) {
				t.Errorf("the copy is %s after %d jobs", state(), len(r.jobs))
			}
		})
	}
}

func TestACopyIsRereadOnItsNodeButOnlyBlamedFromHere(t *testing.T) {
	r := newRig(t, 0, "")
	reread := func() metadb.CopyState {
		return must(r.archive.Check(r.Context(), r.view().Member(r.id("a")).Link, []metadb.Blob{r.holding()}, archive.Reread))[0].State
	}
	if state := reread(); state != metadb.Good || r.reads.Load() != 0 {
		t.Errorf("%s after %d reads", state, r.reads.Load())
	}
	r.rot("a")
	if state := reread(); state != metadb.Corrupt || r.reads.Load() != 1 {
		t.Errorf("%s after %d reads", state, r.reads.Load())
	}
	r.carry = func(context.Context, mesh.Job, transfer.Pace) (mesh.Outcome, error) {
		return mesh.Outcome{Held: true}, nil
	}
	if state := reread(); state != metadb.Corrupt {
		t.Errorf("the node's word made it %s", state)
	}
}

func TestABudgetIsKeptWhicheverWayACopyGoes(t *testing.T) {
	const oneCopy = blobSize / 1e9
	for _, way := range []string{"routed", "streamed"} {
		t.Run(way, func(t *testing.T) {
			r := newRig(t, 0, "sites: [{name: a, egress: 1}, {name: b, egress: 1}, {name: c, egress: 1}, {name: r, egress: 1}]")
			if way == "streamed" {
				r.refuse(mesh.TargetFailed, mesh.RouteOutcome{})
			}
			o := r.Open(dispatch.Terms{Blobs: map[metadb.BlobID]bool{r.blob: true}, Stores: r.set("b", "c"), Tradeoff: 1, Budget: new(oneCopy)})
			r.check(r.copyTo("b"))
			err, account := r.copyTo("c"), o.Account()
			if !errors.Is(err, dispatch.ErrBudget) || !account.OverBudget || account.Copies != 1 || math.Abs(account.Money/oneCopy-1) > 1e-6 || !r.holding().Unsure.Empty() {
				t.Errorf("%v; %+v", err, account)
			}
			o.Close()
			r.check(r.copyTo("c"))
		})
	}
}

func TestACopyThatFollowsAFirstGivesWayToAReaderButMoves(t *testing.T) {
	r := newRig(t, 0, "")
	reading, followed := make(chan struct{}), make(chan struct{})
	var waited time.Duration
	r.carry = func(ctx context.Context, job mesh.Job, pace transfer.Pace) (mesh.Outcome, error) {
		if !job.Paced {
			close(reading)
			<-followed
			return r.deliver(job), nil
		}
		began := time.Now()
		err := pace.Wait(ctx, mesh.PieceSize)
		waited = time.Since(began)
		return r.deliver(job), err
	}
	var reader sync.WaitGroup
	reader.Go(func() {
		_, _ = r.Copy(r.Context(), r.view(), archive.CopyJob{Blob: r.holding(), Target: r.id("c"), Readers: 1})
	})
	<-reading
	err := r.copyTo("b")
	close(followed)
	if reader.Wait(); err != nil || waited < 500*time.Millisecond {
		t.Errorf("%v after waiting %s", err, waited)
	}
}

func TestNothingIsStreamedTowardsANodeThatHasGone(t *testing.T) {
	r := newRig(t, 0, "")
	r.kill("b")
	r.check(os.RemoveAll(r.path(r.ID(r.view(), r.id("b")), "")))
	if err := r.copyTo("b"); err == nil || r.reads.Load() > 0 || r.view().Reachable != r.set("a", "c") || !r.holding().Unsure.Empty() {
		t.Errorf("%v after %d reads; %+v", err, r.reads.Load(), r.holding())
	}
}
