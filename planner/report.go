package planner

import (
	"cmp"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/planner/model"
)

// somePaths is how many files are named for each reason to keep them.
const somePaths = 5

func (pl *plan) report() client.PlanReport {
	current := make([]bool, len(pl.nodes))
	// What is evicted now is priced so, even if it has to come back.
	asItIs := pl.graph
	asItIs.Files = slices.Clone(asItIs.Files)
	for i, n := range pl.nodes {
		current[i], asItIs.Files[i].Fixed = n.Evicted, false
	}
	outcome := model.Evaluate(&asItIs, pl.evicted)
	report := client.PlanReport{Cost: outcome.Cost, CurrentCost: model.Evaluate(&asItIs, current).Cost, Evict: []client.Path{}, Restore: []client.Path{}, Changes: []client.PlanChange{}}
	kept, freed := map[string]int{}, int64(0)
	for _, n := range slices.SortedFunc(slices.Values(pl.nodes), func(a, b *node) int { return cmp.Compare(a.Path, b.Path) }) {
		file := pl.graph.Files[n.at]
		change := client.PlanChange{
			Path: n.Path, Restore: n.Evicted, Bytes: file.Bytes, ReadsPerMonth: file.Reuse,
			KeepCost: file.Keep, RebuildCost: outcome.RebuildCost[n.at], WaitSeconds: outcome.RebuildSeconds[n.at],
		}
		reason := n.bar
		if reason == "" && file.MaxWait > 0 && change.WaitSeconds > file.MaxWait {
			reason = "its rebuild would take longer than max_rebuild"
		}
		switch report.StoreAllCost += file.Keep; {
		case pl.evicted[n.at] && !n.Evicted:
			report.Evict, report.Changes = append(report.Evict, n.Path), append(report.Changes, change)
			report.SavedBytes, freed = report.SavedBytes+file.Bytes, freed+file.Frees
		case !pl.evicted[n.at] && n.Evicted:
			change.Reason = reason
			report.Restore, report.Changes = append(report.Restore, n.Path), append(report.Changes, change)
			report.SavedBytes, freed = report.SavedBytes-file.Bytes, freed-file.Frees
		case !n.Evicted:
			if reason == "" && change.KeepCost > change.RebuildCost {
				reason = "evicted files are made from it, and would cost more to rebuild, or take longer than max_rebuild"
			}
			reason = cmp.Or(reason, "it is cheaper to keep than to rebuild")
			if _, known := kept[reason]; !known {
				kept[reason], report.Kept = len(report.Kept), append(report.Kept, client.PlanKept{Reason: reason})
			}
			k := &report.Kept[kept[reason]]
			if k.Files, k.Bytes = k.Files+1, k.Bytes+file.Bytes; len(k.Paths) < somePaths {
				k.Paths = append(k.Paths, n.Path)
			}
		}
	}
	slices.SortStableFunc(report.Kept, func(a, b client.PlanKept) int { return cmp.Compare(b.Bytes, a.Bytes) })
	if pl.free > 0 {
		report.ShortBytes = max(pl.free-freed, 0)
	}
	return report
}
