package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/metadb"
)

// These methods tell package access what it needs to keep a caller to some paths.

// Config returns the configuration in force, once an edited file has been read.
func (e *Engine) Config(ctx context.Context) *config.Config {
	_ = e.followFile(ctx) // the old configuration stays, and status says so
	return e.archive.Fleet.Config()
}

// PathsOf finds the paths of files, links and folders on any shelf. Recipes have none.
func (e *Engine) PathsOf(ctx context.Context, ids []client.FileID) (map[client.FileID]client.Path, error) {
	if err := checkBatch(len(ids)); err != nil {
		return nil, err
	}
	records, err := metadb.Get(ctx, e.archive.DB, func(r *metadb.Reader) []metadb.Record { return r.Records(ids) })
	paths := make(map[client.FileID]client.Path, len(records))
	for i := range records {
		if records[i].Shelf != client.Recipes {
			paths[records[i].ID] = records[i].Path
		}
	}
	return paths, err
}

// KeysUnder is MetaKeys for what lies at or below some paths.
func (e *Engine) KeysUnder(ctx context.Context, paths []client.Path) ([]string, error) {
	return metadb.Get(ctx, e.archive.DB, func(r *metadb.Reader) []string { return r.KeysUnder(paths, client.MaxBatch) })
}

// HealthUnder grades the live files at or below some paths, and groups those that
// fall short by their reason, worst first. With all it names up to MaxBatch of each.
func (e *Engine) HealthUnder(ctx context.Context, paths []client.Path, all bool) (health client.Health, problems []client.Problem, err error) {
	if _, err := e.inspect(ctx); err != nil {
		return health, nil, err
	}
	named := somePaths
	if all {
		named = client.MaxBatch
	}
	problems = []client.Problem{}
	if health, safe, err := e.sumIfSafe(ctx, paths); safe || err != nil {
		return health, problems, err
	}
	note := func(kind client.ProblemKind, reason string, f *metadb.Record) {
		at := slices.IndexFunc(problems, func(p client.Problem) bool { return p.Kind == kind && p.Reason == reason })
		if at < 0 {
			at, problems = len(problems), append(problems, client.Problem{Kind: kind, Reason: reason})
		}
		p := &problems[at]
		if p.Files, p.Bytes = p.Files+1, p.Bytes+f.Size; len(p.Paths) < named {
			p.Paths = append(p.Paths, f.Path)
		}
	}
	for _, path := range paths {
		// A page at a time, so that a large folder does not keep a reader from others.
		for after, more := (metadb.Position{}), true; more && err == nil; {
			err = e.archive.DB.View(ctx, func(r *metadb.Reader) {
				s, page := e.archive.SurveyIn(r), r.Page(metadb.Selection{Path: path, Shelves: []client.Shelf{client.Live}}, after, client.MaxBatch)
				more = len(page) == client.MaxBatch
				for i := range page {
					f := &page[i]
					if after = (metadb.Position{Path: f.Path, ID: f.ID}); f.Kind == client.KindFolder {
						continue
					}
					health.Files, health.Bytes = health.Files+1, health.Bytes+f.Size
					switch grade := s.GradeOf(r, f); grade.State {
					case client.Evicted:
						health.EvictedFiles, health.EvictedBytes = health.EvictedFiles+1, health.EvictedBytes+f.Size
					case client.Degraded:
						health.DegradedFiles++
						note(client.ProblemBelowRule, s.Shortfall(grade, f.Demand()), f)
					case client.Unavailable:
						health.UnavailableFiles++
						note(client.ProblemLost, s.Shortfall(grade, f.Demand()), f)
					}
				}
			})
		}
	}
	order := []client.ProblemKind{client.ProblemLost, client.ProblemBelowRule}
	slices.SortStableFunc(problems, func(a, b client.Problem) int {
		return cmp.Compare(slices.Index(order, a.Kind), slices.Index(order, b.Kind))
	})
	return health, problems, err
}

// sumIfSafe spares grading each file while none in the whole archive falls short.
func (e *Engine) sumIfSafe(ctx context.Context, paths []client.Path) (health client.Health, safe bool, err error) {
	err = e.archive.DB.View(ctx, func(r *metadb.Reader) {
		whole := e.archive.SurveyIn(r).Health(r.Totals())
		safe = whole.DegradedFiles+whole.UnavailableFiles == 0
		for i := 0; safe && i < len(paths); i++ {
			all, evicted := r.LiveUnder(paths[i])
			health.Files, health.Bytes = health.Files+all.Files, health.Bytes+all.Bytes
			health.EvictedFiles, health.EvictedBytes = health.EvictedFiles+evicted.Files, health.EvictedBytes+evicted.Bytes
		}
	})
	return health, safe, err
}
