package main

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/planner/model"
)

func (f *fakeService) Plan(ctx context.Context, req client.PlanRequest, _ client.ProgressFunc) (client.PlanReport, error) {
	return answer[client.PlanReport](ctx, f, req)
}

func TestPlanOfTheArchive(t *testing.T) {
	report := client.PlanReport{
		StoreAllCost: 3, CurrentCost: 2, Cost: 0.5, SavedBytes: 4e9,
		Changes: []client.PlanChange{{Path: "out/big", Bytes: 5e9, WaitSeconds: 600}, {Path: "out/hot", Restore: true, Bytes: 1e9, Reason: "it is pinned"}},
		Kept:    []client.PlanKept{{Reason: "no rule allows eviction", Files: 2, Bytes: 7, Paths: []client.Path{"raw/a"}}},
	}
	applied, short, failed := report, report, report
	applied.Applied, applied.FreedBytes = true, 3e9
	short.ShortBytes = 1e9
	failed.Failed = []client.FileError{{Path: "out/hot", Reason: "its recipe failed"}}

	h := newHarness(t, report, applied, short, failed)
	h.run("plan", "--apply", "--dry-run", "--free", "4GB").want(exitOK, "Would evict 1 file (5.0 GB)", "10 minutes", "Would bring back 1 file",
		"it is pinned", "saves 1.5 a month and takes 4.0 GB off", "no rule allows eviction", "raw/a, ...", "`gemsctl plan --free 4000000000B --apply`")
	h.run("plan", "--apply", "--free", "4000000000B").want(exitOK, "Evicted 1 file", "Freed 3.0 GB.")
	h.run("plan", "--free", "5GB").want(exitFailed, "1.0 GB short")
	h.run("plan", "--apply").want(exitFailed, "out/hot: its recipe failed")
	if want := []any{client.PlanRequest{Free: 4e9}, client.PlanRequest{Apply: true, Free: 4e9}}; !slices.Equal(h.service.requests[:2], want) {
		t.Errorf("asked for %+v", h.service.requests)
	}
	if !slices.Equal(h.opened, []access{reading, writing, reading, writing}) {
		t.Errorf("opened for %v", h.opened)
	}
}

const twoNodes = `<DAG><nodes>
<node><ID>1</ID><storage>10</storage><compUnits>1</compUnits></node>
<node><ID>2</ID><storage>100</storage><reuse>1</reuse><compUnits>2</compUnits><parents><parent>1</parent></parents></node>
</nodes></DAG>`

func TestPlanOfAWorkflow(t *testing.T) {
	h := newHarness(t)
	file, plot := filepath.Join(h.dir, "flow.xml"), filepath.Join(h.dir, "flow.svg")
	succeed(t, os.Remove(h.configFile))
	succeed(t, os.WriteFile(file, []byte(twoNodes), 0o600))
	type answer struct {
		StoreAll float64          `json:"store_all_cost"`
		Cost     float64          `json:"cost"`
		Evict    []string         `json:"evict"`
		Compare  []strategyResult `json:"compare"`
	}
	plan := func(flags ...string) result {
		return h.run(append([]string{"plan", "--workflow", file, "--storage-price", "1", "--compute-price", "3"}, flags...)...)
	}
	got := decode[answer](plan("--json", "--compare", "--plot", plot).want(exitOK))
	if got.StoreAll != 110 || math.Abs(got.Cost-16) > 1e-9 || !slices.Equal(got.Evict, []string{"2"}) || len(got.Compare) != len(model.Strategies()) {
		t.Errorf("got %+v", got)
	}
	if svg, err := os.ReadFile(plot); err != nil || !strings.Contains(string(svg), "evicted (1)") {
		t.Errorf("the plot: %v\n%s", err, svg)
	}
	plan("--json", "--reuse-per", "hour").want(exitOK, `"evict": []`)
	plan("--reuse", "2").want(exitOK, "Evict 1 file (100 GB)", "120 minutes", "saves 88.00 a month")
	plan("--strategy", "store-all", "--compare").want(exitOK, "CRITICAL PATH", "most-compute", "It evicts nothing.")

	plan("--apply").want(exitUsage, "--apply is for the archive")
	plan("--reuse", "-1").want(exitUsage, "cannot be negative")
	plan("--strategy", "best").want(exitUsage, "single-node")
	h.run("plan", "--compare").want(exitUsage, "--compare needs --workflow")
	h.run("plan", "--workflow", h.dir).want(exitUsage, "is a directory")
	succeed(t, os.WriteFile(file, []byte(strings.Replace(twoNodes, "<parent>1", "<parent>2", 1)), 0o600))
	plan().want(exitUsage, "flow.xml: line 3: there is a cycle")
}
