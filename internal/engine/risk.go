package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// exposure is how long a lost copy is taken to stay unreplaced.
const exposure = 7 * 24 * time.Hour

var assumptions = []string{
	fmt.Sprintf("A new store loses a given copy %g times a year. Each outage adds %g of a loss, damage adds the share of its bytes that it hit, and quiet years lower the figure.", policies.PriorHazard, policies.OutageWeight),
	fmt.Sprintf("All the stores of one site are lost together %g times a year. Otherwise stores fail independently.", policies.SiteHazard),
	"A lost copy is noticed and replaced within a week, so a file is lost when all its copies fail in the same week.",
	"Only good copies in reach count, and those on a store that is away no longer than usual. A file with none counts as lost.",
	fmt.Sprintf("Losing a file costs its rule's value, or %g of that if it is derivable.", policies.DerivableCost),
}

// Steer implements client.Service.
func (e *Engine) Steer(ctx context.Context, req client.SteerRequest) (client.SteerReport, error) {
	if err := checkPaths(req.Path); err != nil {
		return client.SteerReport{}, err
	}
	if req.Action == client.BoostRepairs {
		if _, err := e.glance(ctx); err != nil {
			return client.SteerReport{}, err
		}
	}
	defer e.wake()
	return e.replicator.Steer(ctx, req)
}

// Risk implements client.Service.
func (e *Engine) Risk(ctx context.Context, req client.RiskRequest) (report client.RiskReport, err error) {
	if _, err := e.inspect(ctx); err != nil {
		return report, err
	}
	var refusal error
	err = e.archive.DB.View(ctx, func(r *metadb.Reader) {
		s, totals := e.archive.SurveyIn(r), slices.DeleteFunc(r.Totals(), func(t metadb.Total) bool { return t.Shelf != client.Live })
		report.Rules, report.Assumptions = ruleRisks(s, totals), assumptions
		for _, m := range s.Members {
			report.Stores = append(report.Stores, client.StoreRisk{
				Name: m.Name, Site: s.Stores[m.ID].Site, LossesPerYear: s.Stores[m.ID].Hazard,
				Outages: m.History.Outages, DamagedBytes: m.History.Damaged, GraceSeconds: s.Grace(m).Seconds(),
			})
		}
		if req.Without != "" {
			report.Without, refusal = lossWithout(r, s, totals, req)
		}
	})
	return report, cmp.Or(err, refusal)
}

func ruleRisks(s *archive.Survey, totals []metadb.Total) []client.RuleRisk {
	byRule := map[string]client.RuleRisk{}
	for _, t := range totals {
		// A file's segments mostly share their holders, and then fail together.
		holders, survives := map[policies.Set]bool{}, 0.0
		for _, id := range t.Shape {
			holders[s.Group(id).Good.Intersect(s.Reachable.Union(s.Habitual).Union(s.Paused))] = true
		}
		for set := range holders {
			survives += math.Log1p(-s.ChanceOfLoss(set, exposure)) * float64(policies.Year) / float64(exposure)
		}
		chance, row := 0-math.Expm1(survives), byRule[t.Demand.Rule]
		row.Rule, row.Files, row.Bytes = t.Demand.Rule, row.Files+t.Files, row.Bytes+t.Bytes
		row.FilesPerYear += chance * float64(t.Files)
		row.BytesPerYear += chance * float64(t.Bytes)
		row.CostPerYear += chance * float64(t.Files) * s.Need(t.Demand).Cost()
		byRule[row.Rule] = row
	}
	return append([]client.RuleRisk{}, slices.SortedFunc(maps.Values(byRule), func(a, b client.RuleRisk) int {
		return cmp.Or(cmp.Compare(b.CostPerYear, a.CostPerYear), cmp.Compare(a.Rule, b.Rule))
	})...)
}

// lossWithout works out what losing a store or a site would take. Copies on
// other stores count even while those are out of reach: away is not gone.
func lossWithout(r *metadb.Reader, s *archive.Survey, totals []metadb.Total, req client.RiskRequest) (*client.Loss, error) {
	// A name that is both a store and a site stands for the site, which is the worse loss.
	var gone policies.Set
	for id := range s.Known.All() {
		if s.Stores[id].Name == req.Without || s.Stores[id].Site == req.Without {
			gone.Add(id)
		}
	}
	if gone.Empty() {
		return nil, client.Errorf(client.CodeUsage, "there is no store or site named %q; `gemsctl risk` lists them", req.Without)
	}
	var doomed []metadb.GroupID
	for _, g := range s.Groups {
		if !g.Journal && !g.Good.Empty() && g.Good.Without(gone).Empty() {
			doomed = append(doomed, g.ID)
		}
	}
	loss := &client.Loss{Stores: s.Names(gone), Paths: []client.Path{}}
	for _, t := range totals {
		weakened := func(id metadb.GroupID) bool {
			good := s.Group(id).Good
			return good.Overlaps(gone) && !s.Meets(s.Need(t.Demand), good.Without(gone))
		}
		if slices.ContainsFunc(t.Shape, func(id metadb.GroupID) bool { _, found := slices.BinarySearch(doomed, id); return found }) {
			loss.Files, loss.Bytes = loss.Files+t.Files, loss.Bytes+t.Bytes
		} else if slices.ContainsFunc(t.Shape, weakened) {
			loss.DegradedFiles += t.Files
		}
	}
	if loss.Files > 0 {
		if loss.Paths = append(loss.Paths, r.PathsIn(doomed, client.Path(req.Cursor), client.MaxBatch)...); len(loss.Paths) == client.MaxBatch {
			loss.Next = string(loss.Paths[client.MaxBatch-1])
		}
	}
	return loss, nil
}

// Snapshot implements client.Service.
func (e *Engine) Snapshot(ctx context.Context) (snapshot client.Snapshot, err error) {
	if _, err := e.inspect(ctx); err != nil {
		return snapshot, err
	}
	err = e.archive.DB.View(ctx, func(r *metadb.Reader) {
		s := e.archive.SurveyIn(r)
		snapshot.Bandwidth = cmp.Or(s.Config.Repair.Bandwidth, r.Facts().Throughput)
		for _, g := range s.Groups {
			if !g.Journal {
				snapshot.Blobs += g.Blobs
			}
		}
		for _, m := range s.Members {
			row := client.SnapshotStore{Name: m.Name, Site: s.Stores[m.ID].Site, LimitBytes: -1, GraceSeconds: s.Grace(m).Seconds(), Reachable: s.Reachable.Has(m.ID)}
			if s.RoomOn(m.ID) >= 0 {
				row.LimitBytes = s.Stores[m.ID].Limit
			}
			snapshot.Stores = append(snapshot.Stores, row)
		}
		for _, t := range r.Totals() {
			if t.Shelf != client.Live || len(t.Shape) == 0 {
				continue
			}
			name, need := t.Demand.Rule, s.Need(t.Demand)
			if t.Demand.Copies > 0 {
				name += fmt.Sprintf("-%d-copies", t.Demand.Copies)
			}
			if !slices.ContainsFunc(snapshot.Rules, func(rule client.SnapshotRule) bool { return rule.Name == name }) {
				snapshot.Rules = append(snapshot.Rules, client.SnapshotRule{
					Name: name, Copies: need.Copies, MinCopies: need.MinCopies, Sites: need.Sites, Stores: s.Names(need.Allowed), Derivable: need.Derivable, Value: need.Value,
				})
			}
			snapshot.Batches = append(snapshot.Batches, client.SnapshotBatch{Rule: name, Holders: s.Names(s.Grade(t.Shape, t.Demand).Worst.Good), Files: t.Files, Bytes: t.Bytes})
		}
	})
	return snapshot, err
}
