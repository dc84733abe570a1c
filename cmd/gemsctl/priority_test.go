package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/gems-archive/gems/client"
)

func TestStatusSaysWhenAllIsSafe(t *testing.T) {
	degraded := client.Health{Files: 2, DegradedFiles: 1}
	for want, status := range map[string]client.Status{
		"safe in about 1 second":  {Health: degraded, SafeInSeconds: new(0.01)},
		"safe in about 5 hours":   {Health: degraded, SafeInSeconds: new(5 * 3600.0), Daemon: true},
		"safe without a person":   {Health: degraded},
		"`gemsctl repair resume`": {Health: degraded, RepairPaused: true},
	} {
		newHarness(t, status).run("status").want(exitDegraded, want)
	}
	if r := newHarness(t, client.Status{SafeInSeconds: new(0.0)}).run("status"); strings.Contains(r.stdout, "safe in") {
		t.Errorf("a healthy archive has a forecast:\n%s", r.stdout)
	}
}

func TestExplainShowsEachTerm(t *testing.T) {
	problems := []client.Problem{{Priority: 7.5, Terms: []client.Term{{Name: "size", Points: -2.5, Detail: "1 MB"}, {Name: "age", Points: 10}}}}
	newHarness(t, problems).run("problems", "--explain").want(exitOK, "7.50", "size", "-2.50  1 MB", "+10.00")
}

func TestRiskWithoutListsEveryPage(t *testing.T) {
	pages := func() *harness {
		return newHarness(t,
			client.RiskReport{Without: &client.Loss{Stores: []string{"a"}, Files: 2, Paths: []client.Path{"one"}, Next: "one"}},
			client.RiskReport{Without: &client.Loss{Paths: []client.Path{"t\x1bwo"}}})
	}
	h := pages()
	h.run("risk", "--without", "a").want(exitOK, "Losing a would lose 2 files", "  one\n", `"t\x1bwo"`)
	if last := h.service.requests[1]; last != (client.RiskRequest{Without: "a", Cursor: "one"}) {
		t.Errorf("asked for %+v", last)
	}
	loss := decode[client.RiskReport](pages().run("risk", "--without", "a", "--json")).Without
	if !slices.Equal(loss.Paths, []client.Path{"one", "t\x1bwo"}) || loss.Next != "" {
		t.Errorf("got %+v", loss)
	}
}

func TestRiskShowsRulesStoresAndAssumptions(t *testing.T) {
	newHarness(t, client.RiskReport{
		Rules:       []client.RuleRisk{{Rule: "raw", FilesPerYear: 0.012345, BytesPerYear: 0.2, CostPerYear: 1234.5}},
		Stores:      []client.StoreRisk{{Name: "nas", GraceSeconds: 1800}},
		Assumptions: []string{"Disks fail."},
	}).run("risk").want(exitOK, "raw", "0.0123", "<1 B", "1,235", "30 minutes", "Disks fail.")
}

func TestNotifyFailsIfAnyChannelDoes(t *testing.T) {
	report := client.NotifyReport{Channels: []client.Delivery{{Channel: "command"}, {Channel: "webhook", Error: "answered 404"}}}
	newHarness(t, report).run("notify", "--test").want(exitFailed, "notify.command works", "answered 404")
	if got := decode[client.NotifyReport](newHarness(t, report).run("notify", "--test", "--json").want(exitFailed)); !slices.Equal(got.Channels, report.Channels) {
		t.Errorf("got %+v", got)
	}
}
