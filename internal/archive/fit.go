package archive

import (
	"context"
	"maps"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/policies"
)

// fitSteps bounds the pieces that Fit places, however large the put.
const fitSteps = 10_000

// Fit says where new data would go, and whether there is room.
func (a *Archive) Fit(ctx context.Context, req client.FitRequest) (client.FitReport, error) {
	v, _, err := a.Fleet.Probe(ctx, fleet.Brisk)
	if err != nil {
		return client.FitReport{}, err
	}
	report, before := client.FitReport{Fits: true}, *v
	var prefer policies.Set
	for _, rule := range slices.Sorted(maps.Keys(req.BytesByRule)) {
		demand := policies.Demand{Rule: rule, Copies: req.Copies}
		h := policies.Holding{Demands: []policies.Demand{demand}}
		short, step := "", max(blob.TargetSize, req.BytesByRule[rule]/fitSteps)
		for left := req.BytesByRule[rule]; left > 0; left -= step {
			targets := v.Targets(policies.Placement{Holding: h, Size: min(left, step), Prefer: prefer})
			if req.FirstCopy {
				targets = targets[:min(len(targets), 1)]
			}
			prefer = policies.Set{}
			for _, id := range targets {
				v.Stores[id].Used += min(left, step)
				prefer.Add(id)
			}
			if short == "" && (prefer.Empty() || !req.FirstCopy && !v.Satisfied(h, prefer)) {
				short = v.Wants(demand) + ", but " + v.Obstacles(policies.Holding{Demands: h.Demands, Good: prefer})
			}
		}
		if short != "" {
			report.Fits, report.Reasons = false, append(report.Reasons, short)
		}
	}
	for _, m := range v.Members {
		report.Stores = append(report.Stores, client.StoreFit{Name: m.Name, Bytes: v.Stores[m.ID].Used - m.Used, RoomBytes: before.RoomOn(m.ID)})
	}
	return report, nil
}
