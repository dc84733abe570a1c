package access

import (
	"cmp"
	"context"
	"slices"

	"github.com/gems-archive/gems/client"
)

const causeHidden = "the cause may concern files outside your paths, and an admin can see it"

func (c *caller) mayRunStep(step client.Step) error {
	return cmp.Or(c.mayRun(step.Outputs...), c.mayRead(readBy(step)...))
}

func readBy(step client.Step) []client.Path {
	if step.Tools == "" {
		return step.Inputs
	}
	return append(slices.Clone(step.Inputs), step.Tools)
}

// hidesRecipe reports whether a recipe touches anything that the caller may not
// read. Its command, parameters and log would tell of that.
func (c *caller) hidesRecipe(r client.Recipe) bool {
	return !c.read.coversAll(readBy(r.Step)) || !c.read.coversAll(r.Outputs) ||
		slices.ContainsFunc(r.Pins, func(p client.Pin) bool { return !c.read.covers(p.Path) })
}

// showsRecipe is false for an id that is no recipe's.
func (g *Guard) showsRecipe(ctx context.Context, c *caller, id client.FileID) bool {
	if id == 0 {
		return false
	}
	recipes, err := g.archive.Recipes(ctx, client.RecipesRequest{ID: id})
	return err == nil && len(recipes) == 1 && !c.hidesRecipe(recipes[0])
}

// here drops where another machine's PATH found the program.
func (c *caller) here(step client.Step) client.Step {
	if c.remote {
		step.Program = ""
	}
	return step
}

// Make implements client.Service.
func (g *Guard) Make(ctx context.Context, req client.RunRequest, progress client.ProgressFunc) ([]client.RunResult, error) {
	c := g.caller(ctx)
	refusal := c.mayRun()
	req.Steps = slices.Clone(req.Steps)
	for i := 0; i < len(req.Steps) && refusal == nil; i++ {
		req.Steps[i], refusal = c.here(req.Steps[i]), c.mayRunStep(req.Steps[i])
	}
	results, err := pass(ctx, c, refusal, watched(g.archive.Make, progress), req)
	for i := range results {
		g.afterRun(c, req.Steps[i], &results[i])
	}
	return results, err
}

// afterRun lets a caller read the log of a run that failed, but not why an input was unavailable.
func (g *Guard) afterRun(c *caller, step client.Step, result *client.RunResult) {
	if result.Error != "" && result.Recipe != 0 {
		g.failedRuns.add(result.Recipe, step)
	}
	if result.Unavailable && c.limited() {
		result.Error = "an input cannot be read or rebuilt now; " + causeHidden
	}
}

// AddRecipe implements client.Service.
func (g *Guard) AddRecipe(ctx context.Context, req client.AddRecipeRequest) (client.Recipe, error) {
	c := g.caller(ctx)
	req.Step = c.here(req.Step)
	return pass(ctx, c, c.mayRunStep(req.Step), g.archive.AddRecipe, req)
}

// Recipes implements client.Service.
func (g *Guard) Recipes(ctx context.Context, req client.RecipesRequest) ([]client.Recipe, error) {
	c := g.caller(ctx)
	recipes, err := pass(ctx, c, c.mayBrowse(req.Path), g.archive.Recipes, req)
	shown := recipes[:0]
	for _, r := range recipes {
		if !c.hidesRecipe(r) {
			shown = append(shown, r)
		} else if req.ID != 0 {
			return nil, noSuchRecipe(req.ID)
		} else if own := c.read.keep(r.Outputs); len(own) > 0 && !req.Pending {
			shown = append(shown, client.Recipe{ID: r.ID, Step: client.Step{Outputs: own}, Hidden: true})
		}
	}
	return shown, err
}

func noSuchRecipe(id client.FileID) error {
	return client.Errorf(client.CodeNotFound, "there is no recipe %s whose files you may all read; `gemsctl recipe ls` lists them", id.Text())
}

// RecipeLog implements client.Service.
func (g *Guard) RecipeLog(ctx context.Context, req client.RecipeLogRequest) (client.RecipeLog, error) {
	c := g.caller(ctx)
	refusal := c.mayRead(req.Path)
	if req.ID != 0 {
		refusal = c.mayRead()
	}
	log, err := pass(ctx, c, refusal, g.archive.RecipeLog, req)
	id := cmp.Or(req.ID, log.Recipe)
	if !c.limited() || refusal != nil || g.showsRecipe(ctx, c, id) {
		return log, err
	}
	if run, failed := g.failedRuns.find(id); failed && !c.hidesRecipe(run) {
		return log, err
	}
	if id != 0 {
		err = noSuchRecipe(id)
	}
	return client.RecipeLog{}, err
}

// Trial implements client.Service.
func (g *Guard) Trial(ctx context.Context, req client.TrialRequest, progress client.ProgressFunc) ([]client.TrialResult, error) {
	c := g.caller(ctx)
	return pass(ctx, c, c.mayRun(req.Path), func(ctx context.Context, req client.TrialRequest) ([]client.TrialResult, error) {
		if err := g.mayTry(ctx, c, req.Path); err != nil {
			return nil, err
		}
		results, err := g.archive.Trial(ctx, req, progress)
		for i, result := range results {
			// A trial rebuilds whatever its inputs were made from.
			if c.limited() && result.Proof == client.Untried {
				results[i].Reason = "its trial gave no answer; " + causeHidden
			}
		}
		return results, err
	}, req)
}

// mayTry asks of each recipe at a path what a run of it would.
func (g *Guard) mayTry(ctx context.Context, c *caller, path client.Path) error {
	if c.run.covers("") {
		return nil
	}
	recipes, err := g.archive.Recipes(ctx, client.RecipesRequest{Path: path})
	for _, r := range recipes {
		if c.hidesRecipe(r) {
			return c.refuse("try the recipes at %.200q, as one of them uses files outside your paths", path)
		}
		err = cmp.Or(err, c.mayRunStep(r.Step))
	}
	return err
}

// Approve implements client.Service. A journal entry may change any file, so those are for admins.
func (g *Guard) Approve(ctx context.Context, req client.ApproveRequest) (client.ApproveReport, error) {
	c := g.caller(ctx)
	if c.admin || len(req.Entries) > 0 {
		return pass(ctx, c, c.mayAdminister(), g.archive.Approve, req)
	}
	return pass(ctx, c, c.mayRun(), func(ctx context.Context, req client.ApproveRequest) (client.ApproveReport, error) {
		pending, err := g.archive.Recipes(ctx, client.RecipesRequest{Pending: true})
		if err != nil {
			return client.ApproveReport{}, err
		}
		var chosen []client.FileID
		var waiting int64
		for _, r := range slices.DeleteFunc(pending, c.hidesRecipe) {
			switch refusal := c.mayRunStep(r.Step); {
			case slices.Contains(req.Recipes, r.ID) && refusal != nil:
				return client.ApproveReport{}, refusal
			case slices.Contains(req.Recipes, r.ID), req.All && refusal == nil:
				chosen = append(chosen, r.ID)
			default:
				waiting++
			}
		}
		for _, id := range req.Recipes {
			if !g.showsRecipe(ctx, c, id) {
				return client.ApproveReport{}, noSuchRecipe(id)
			}
		}
		report, err := g.archive.Approve(ctx, client.ApproveRequest{Recipes: chosen})
		return client.ApproveReport{Approved: report.Approved, Pending: waiting}, err
	}, req)
}

// Lineage implements client.Service.
func (g *Guard) Lineage(ctx context.Context, req client.LineageRequest) (client.Lineage, error) {
	c := g.caller(ctx)
	graph, err := pass(ctx, c, c.mayRead(req.Path), g.archive.Lineage, req)
	if !c.limited() {
		return graph, err
	}
	hidden := map[client.FileID]bool{}
	isHidden := func(id client.FileID) bool { return hidden[id] }
	graph.Files = slices.DeleteFunc(graph.Files, func(f client.LineageFile) bool {
		hidden[f.ID] = !c.read.covers(f.Path)
		return hidden[f.ID]
	})
	for i := range graph.Files {
		graph.Files[i].Members = slices.DeleteFunc(graph.Files[i].Members, isHidden)
	}
	steps := len(graph.Steps)
	graph.Steps = slices.DeleteFunc(graph.Steps, func(s client.LineageStep) bool {
		return slices.ContainsFunc(s.Inputs, isHidden) || slices.ContainsFunc(s.Outputs, isHidden) || hidden[s.Tools] || s.Pipeline == "" && !g.showsRecipe(ctx, c, s.ID) || s.Pipeline != "" && graph.Truncated
	})
	graph.Hidden = len(graph.Steps) < steps
	return graph, err
}

// Forecast implements client.Service.
func (g *Guard) Forecast(ctx context.Context, req client.ForecastRequest) (client.Forecast, error) {
	c := g.caller(ctx)
	return pass(ctx, c, c.mayRead(), func(ctx context.Context, req client.ForecastRequest) (client.Forecast, error) {
		if c.limited() {
			paths, err := g.archive.PathsOf(ctx, req.Files)
			if err != nil {
				return client.Forecast{}, err
			}
			req.Files = slices.DeleteFunc(slices.Clone(req.Files), func(id client.FileID) bool { return !c.read.covers(paths[id]) })
		}
		return g.archive.Forecast(ctx, req)
	}, req)
}

// Pin implements client.Service. It runs only what reading the evicted files would.
func (g *Guard) Pin(ctx context.Context, req client.PinRequest, progress client.ProgressFunc) (client.PinReport, error) {
	c := g.caller(ctx)
	report, err := pass(ctx, c, c.mayWrite(req.Path), watched(g.archive.Pin, progress), req)
	for i := 0; i < len(report.Failed) && c.limited(); i++ {
		report.Failed[i].Reason = "it could not be stored again; " + causeHidden
	}
	return report, err
}
