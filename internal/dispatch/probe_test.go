package dispatch_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/dispatch"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
)

func (r *rig) probed() (from map[mesh.Name]int, bytes int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	from = map[mesh.Name]int{}
	for link, sent := range r.probes {
		from[link[0]], bytes = from[link[0]]+1, bytes+sent
	}
	return from, bytes
}

func TestPricedLinksAreProbedOnlyWhenAsked(t *testing.T) {
	r := newRig(t, 1e9, "sites: [{name: a, egress: 1}, {name: b, egress: 1, probe: true}]")
	for len(must(r.Links(r.Context())).Links) < 4*4 {
		time.Sleep(10 * time.Millisecond)
	}
	if from, _ := r.probed(); from["a"] != 0 || from["b"] != 4 {
		t.Errorf("probed unasked, by sender: %v", from)
	}
	must(r.ProbeAll(r.Context(), client.NoProgress))
	r.restart()
	links := must(r.Links(r.Context()))
	if _, bytes := r.probed(); len(links.Links) != 5*4 || links.Links[0].Speed.Mean != 1e6 || links.ProbedBytes < bytes {
		t.Errorf("after %d bytes and a restart: %+v", bytes, links)
	}
}

func TestTheProbeBudgetOutlastsARestart(t *testing.T) {
	const budget = 2e6
	r := newRig(t, budget, "")
	must(r.ProbeAll(r.Context(), client.NoProgress))
	r.restart()
	notes := must(r.ProbeAll(r.Context(), client.NoProgress))
	if _, bytes := r.probed(); bytes == 0 || bytes > budget || !strings.Contains(strings.Join(notes, ""), "probe_budget") {
		t.Errorf("%d bytes; %q", bytes, notes)
	}
}

func TestBusyLinksAreNotProbed(t *testing.T) {
	r := newRig(t, 1e9, "routing: {paths: 1}\nsites: [{name: a, egress: 1}]")
	r.carry = func(ctx context.Context, job mesh.Job, _ transfer.Pace) (mesh.Outcome, error) {
		_, err := r.ProbeAll(ctx, client.NoProgress)
		return r.deliver(job), err
	}
	r.check(r.copyTo("b"))
	if from, _ := r.probed(); from["a"] != 0 || from["c"] == 0 {
		t.Errorf("probed, by sender: %v", from)
	}
}

func TestABrokenLinkIsNamedAndCheckedWithoutAProbeBudget(t *testing.T) {
	r := newRig(t, 0, "routing: {paths: 1}\nsites: [{name: a, egress: 1}, {name: b, egress: 9}, {name: c, egress: 9}, {name: r, egress: 9}]")
	r.refuse(mesh.NoRoute, mesh.RouteOutcome{Error: "no route to host", Broken: "a"})
	o := r.Open(dispatch.Terms{Blobs: map[metadb.BlobID]bool{r.blob: true}, Stores: r.set("b"), Budget: new(blobSize / 1e9)})
	if err := r.copyTo("b"); !errors.Is(err, dispatch.ErrBudget) || o.Account().RouteFailure != "a > b: no route to host" {
		t.Fatalf("%v; %+v", err, o.Account())
	}
	for len(must(r.Links(r.Context())).Links) > 0 {
		time.Sleep(50 * time.Millisecond)
	}
	if from, bytes := r.probed(); from["a"] != 1 || bytes != 4<<10 {
		t.Errorf("it came back after %d bytes, by sender: %v", bytes, from)
	}
}
