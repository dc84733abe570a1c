package access

import (
	"cmp"
	"context"
	"slices"

	"github.com/gems-archive/gems/client"
)

// Status implements client.Service. A caller with paths is told whether those are safe.
func (g *Guard) Status(ctx context.Context) (client.Status, error) {
	c := g.caller(ctx)
	return pass(ctx, c, c.mayRead(), bare(func(ctx context.Context) (client.Status, error) {
		status, err := g.archive.Status(ctx)
		if !c.operator {
			status.Notes = nil // They are chores for an operator.
		}
		if !c.limited() {
			return status, err
		} else if err != nil {
			return client.Status{}, err
		}
		health, problems, err := g.archive.HealthUnder(ctx, c.read, false)
		const worst = 3
		status.Health, status.Problems, status.Worst = health, len(problems), problems[:min(len(problems), worst)]
		if len(problems) == 0 {
			status.SafeInSeconds = new(0.0)
		}
		if err == nil && status.Streams.Streams > 0 {
			var streams []client.Stream
			streams, err = g.archive.Streams(ctx, client.StreamsRequest{})
			status.Streams = client.SumStreams(slices.DeleteFunc(streams, func(s client.Stream) bool { return !c.read.covers(s.Name) }))
		}
		return status, err
	}), none{})
}

// Problems implements client.Service.
func (g *Guard) Problems(ctx context.Context, req client.ProblemsRequest) ([]client.Problem, error) {
	c := g.caller(ctx)
	if !c.limited() {
		return pass(ctx, c, nil, g.archive.Problems, req)
	}
	return pass(ctx, c, c.mayRead(), func(ctx context.Context, all bool) ([]client.Problem, error) {
		_, problems, err := g.archive.HealthUnder(ctx, c.read, all)
		return problems, err
	}, req.All)
}

// Risk implements client.Service.
func (g *Guard) Risk(ctx context.Context, req client.RiskRequest) (client.RiskReport, error) {
	c := g.caller(ctx)
	return pass(ctx, c, c.mayRead(""), g.archive.Risk, req)
}

// History implements client.Service.
func (g *Guard) History(ctx context.Context, req client.HistoryRequest) (client.History, error) {
	c := g.caller(ctx)
	return pass(ctx, c, c.mayRead(""), g.archive.History, req)
}

// Snapshot implements client.Service.
func (g *Guard) Snapshot(ctx context.Context) (client.Snapshot, error) {
	c := g.caller(ctx)
	return pass(ctx, c, c.mayRead(""), bare(g.archive.Snapshot), none{})
}

// Usage implements client.Service. Above a caller's paths, each of those is a row.
func (g *Guard) Usage(ctx context.Context, req client.UsageRequest) (client.Usage, error) {
	c := g.caller(ctx)
	if !c.limited() {
		return pass(ctx, c, nil, g.archive.Usage, req)
	}
	return pass(ctx, c, c.mayBrowse(req.Path), func(ctx context.Context, req client.UsageRequest) (usage client.Usage, _ error) {
		for _, part := range c.read.within(req.Path) {
			found, err := g.archive.Usage(ctx, client.UsageRequest{Path: part})
			if usage.Stores = found.Stores; part == req.Path {
				usage.Folders = found.Folders
				return usage, err
			} else if unlessNotFound(err) != nil {
				return usage, err
			}
			sum := client.UsageRow{Name: part}
			for _, row := range found.Folders {
				sum.Files, sum.LiveBytes, sum.TrashBytes = sum.Files+row.Files, sum.LiveBytes+row.LiveBytes, sum.TrashBytes+row.TrashBytes
				sum.ReclaimableBytes, sum.SurplusBytes = sum.ReclaimableBytes+row.ReclaimableBytes, sum.SurplusBytes+row.SurplusBytes
			}
			usage.Folders = append(usage.Folders, sum)
		}
		return usage, nil
	}, req)
}

// plainActions have reasons that name no other path and quote no command's error.
var plainActions = []string{"added", "removed", "restored", "deleted", "tagged", "copied", "repaired", "lost", "found", "evicted", "replicated", "released"}

// Log implements client.Service.
func (g *Guard) Log(ctx context.Context, req client.LogRequest) ([]client.Event, error) {
	c := g.caller(ctx)
	if !c.limited() {
		return pass(ctx, c, nil, g.archive.Log, req)
	}
	return pass(ctx, c, c.mayBrowse(req.Path), func(ctx context.Context, req client.LogRequest) ([]client.Event, error) {
		const usual = 100
		limit, shown, seen := max(cmp.Or(req.Limit, usual), 1), []client.Event{}, map[client.Event]bool{}
		for _, part := range c.read.within(req.Path) {
			events, err := g.eventsOf(ctx, c, part, limit)
			if err != nil {
				return nil, err
			}
			for _, e := range events {
				if !seen[e] {
					seen[e], shown = true, append(shown, e)
				}
			}
		}
		slices.SortStableFunc(shown, func(a, b client.Event) int { return a.Time.Compare(b.Time) })
		return shown[max(len(shown)-limit, 0):], nil
	}, req)
}

// sweepingActions touch every file that lies both in their folder and in their span of ids.
// Of any other action on a wider folder, the log cannot tell whose files it touched.
var sweepingActions = []string{"added", "removed", "moved"}

// eventsOf gives part as the path of what was done to it along with a wider folder.
func (g *Guard) eventsOf(ctx context.Context, c *caller, part client.Path, limit int) (shown []client.Event, _ error) {
	events, err := g.archive.Log(ctx, client.LogRequest{Path: part, Limit: limit})
	_, exists, unknown := g.firstAt(ctx, part)
	for _, e := range events {
		if e.Blob.IsZero() && !c.read.covers(e.Path) || e.Path != "" && !c.read.covers(e.Path) {
			if !exists || !isInside(part, e.Path) || !slices.Contains(sweepingActions, e.Action) {
				continue
			}
			e.Path, e.Reason = part, ""
		} else if !slices.Contains(plainActions, e.Action) {
			e.Reason = ""
		}
		shown = append(shown, e)
	}
	return shown, cmp.Or(err, unknown)
}
