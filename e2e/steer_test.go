package e2e

import (
	"math"
	"slices"
	"testing"

	"github.com/gems-archive/gems/client"
)

func TestRiskNamesExactlyWhatALossWouldTake(t *testing.T) {
	const rules = `rules:
  - {name: local, match: ["local/**"], copies: 2, stores: [a, b], value: 10}
  - {name: spread, copies: 2, sites: 2}
`
	l := newLab(t, rules, "a, site: lab", "b, site: lab", "c")
	l.stock(kB, "local/f", "local/g", "other")
	l.stock(20<<20, "local/large")
	report := ask[client.RiskReport](l, 0, "risk")
	l.expect(len(report.Rules) == 2 && report.Rules[0].Rule == "local" && len(report.Assumptions) > 0, "the riskier rule first", report)
	local, spread := report.Rules[0], report.Rules[1]
	l.expect(local.FilesPerYear/3 > 10*spread.FilesPerYear && spread.FilesPerYear > 0, "one site to be far riskier than two", report.Rules)
	l.expect(math.Abs(local.CostPerYear-10*local.FilesPerYear) < 1e-12, "the rule's value to count", local)

	site := ask[client.RiskReport](l, 0, "risk --without lab").Without
	l.expect(slices.Equal(site.Paths, []client.Path{"local/f", "local/g", "local/large"}) && site.DegradedFiles == 1, "the site's files", site)
	store := ask[client.RiskReport](l, 0, "risk --without a").Without
	l.expect(store.Files == 0 && len(store.Paths) == 0 && store.DegradedFiles >= 3, "one store to take nothing", store)
	l.run(2, "risk --without nowhere").says("nowhere")
}

func TestABoostedFileGoesFirstAndTheTermsSayWhy(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.fill(kB, "small")
	l.fill(500*kB, "large")
	l.run(0, "put small small --first-copy")
	l.run(0, "put large large --first-copy")
	l.run(1, "problems boost absent")
	l.run(0, "problems boost large")
	problems := ask[[]client.Problem](l, 0, "problems --explain")
	l.expect(len(problems) == 2 && slices.Equal(problems[0].Paths, []client.Path{"large"}), "the boosted file first", problems)
	for _, p := range problems {
		var sum float64
		for _, term := range p.Terms {
			sum += term.Points
		}
		l.expect(len(p.Terms) > 3 && math.Abs(sum-p.Priority) < 1e-6, "terms that add up", p)
	}
	l.run(3, "repair --limit 1")
	l.expect(len(l.holders("large")) == 2 && len(l.holders("small")) == 1, "only the boosted file to be repaired")
}

func TestAPauseStopsARunningRepairAndStatusTimesTheRest(t *testing.T) {
	l := newLab(t, "repair: {bandwidth: 1kB}", "a", "b")
	l.fill(1000*kB, "f")
	l.run(0, "put f f --first-copy")
	safeIn := l.status().SafeInSeconds
	l.expect(safeIn != nil && *safeIn > 900 && *safeIn < 1100, "1 MB to need 1,000 s at the cap", safeIn)

	repair := l.start("gemsctl", "repair")
	l.eventually("a copy is under way", func() bool { return len(l.files("a/tmp", "b/tmp")) > 0 })
	l.run(0, "repair pause")
	repair.exits(1).says("paused")
	l.expect(len(l.files("a/tmp", "b/tmp")) == 0 && l.status().SafeInSeconds == nil, "nothing under way, and no promise")

	l.configure("", "a", "b")
	l.run(0, "repair resume")
	l.run(0, "repair")
}
