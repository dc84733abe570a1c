//go:build linux

package main

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
)

const (
	rowPlan = "plan"

	planTasks, planRecipes = 2000, 100_000
	// The goals, in milliseconds, and in percent over the optimum.
	goalWorkflow, goalCatalog = 1000, 30_000
	goalOverOptimum           = 0.1
)

func (b *bench) planJobs() []job {
	return []job{
		{scenario: scenario{name: "workflow", shape: tiny(1)}, rows: []string{rowPlan}, run: b.planWorkflows},
		{scenario: scenario{name: "recipes-dir", shape: tiny(1)}, rows: []string{rowPlan}, run: b.planCatalog},
	}
}

// planReply has the JSON fields of gemsctl plan that the checks need.
type planReply struct {
	StoreAll float64  `json:"store_all_cost"`
	Cost     float64  `json:"cost"`
	Evict    []string `json:"evict"`
}

// timePlan returns the median time of gemsctl plan.
func (b *bench) timePlan(ctx context.Context, g *gems, flags ...string) (plan planReply, took time.Duration, err error) {
	var samples []float64
	for range b.runs {
		seconds, err := b.timed(func() (err error) {
			plan, err = ask[planReply](g.command(ctx, append([]string{"plan"}, flags...)...))
			return err
		})
		if err != nil {
			return plan, 0, err
		}
		samples = append(samples, seconds)
	}
	return plan, time.Duration(median(samples) * float64(time.Second)), nil
}

// expectSavings keeps a plan that had nothing to weigh from passing for a fast one.
func (p planReply) expectSavings() error {
	if len(p.Evict) == 0 || p.Cost >= p.StoreAll {
		return fmt.Errorf("the plan evicts %d files, and costs %v against %v", len(p.Evict), p.Cost, p.StoreAll)
	}
	return nil
}

func (b *bench) planWorkflows(ctx context.Context, a *arena) error {
	_, g := b.enterGems(a, false)
	file := filepath.Join(g.home, "mosaic.json")
	text, err := json.Marshal(mosaic(planTasks / b.shrink))
	if err := errors.Join(err, os.MkdirAll(g.home, 0o750), os.WriteFile(file, text, 0o600)); err != nil {
		return err
	}
	plan, took, err := b.timePlan(ctx, g, "--workflow", file)
	if err := errors.Join(err, plan.expectSavings()); err != nil {
		return err
	}
	b.report.add(rowPlan, within("workflow: a generated mosaic of 2,000 tasks", took, goalWorkflow))
	if b.workflows == "" {
		return nil
	}
	return b.planKnownOptima(ctx, g)
}

// planKnownOptima plans each line of optima.tsv, whose costs are at the default prices.
func (b *bench) planKnownOptima(ctx context.Context, g *gems) error {
	dir, err := filepath.Abs(b.workflows)
	if err != nil {
		return err
	}
	table, err := os.Open(filepath.Join(dir, "optima.tsv"))
	if err != nil {
		return err
	}
	reader := csv.NewReader(table)
	reader.Comma = '\t'
	lines, err := reader.ReadAll()
	if err := errors.Join(err, table.Close()); err != nil {
		return err
	}
	if len(lines) < 2 || len(lines[0]) < 3 || !slices.Equal(lines[0][:2], []string{"workflow", "reuse"}) {
		return errors.New("optima.tsv needs a heading, and the columns workflow, reuse and, last, optimum")
	}
	var slowest time.Duration
	var worst float64
	for _, line := range lines[1:] {
		optimum, err := strconv.ParseFloat(line[len(line)-1], 64)
		if err != nil {
			return fmt.Errorf("optima.tsv: %w", err)
		}
		plan, took, err := b.timePlan(ctx, g, "--workflow", filepath.Join(dir, line[0]), "--reuse", line[1])
		if err != nil {
			return err
		}
		over := 100 * (plan.Cost/optimum - 1)
		if over > goalOverOptimum || over < -goalOverOptimum {
			return fmt.Errorf("%s at reuse %s costs %v, and the optimum is %v", line[0], line[1], plan.Cost, optimum)
		}
		slowest, worst = max(slowest, took), max(worst, over)
	}
	name := fmt.Sprintf("workflow: slowest of %d with known optima, at most %.4f%% over", len(lines)-1, worst)
	b.report.add(rowPlan, within(name, slowest, goalWorkflow))
	return nil
}

// mosaic is a WfFormat workflow that joins images of the sky: each is projected,
// compared with its neighbours and corrected by a model of all the differences.
func mosaic(tasks int) object {
	random := rand.New(rand.NewPCG(1, 1))
	var specs, files, runs []object
	file := func(bytes float64) string {
		id := fmt.Sprint("file", len(files))
		files = append(files, object{"id": id, "sizeInBytes": int64(bytes * (0.5 + random.Float64()))})
		return id
	}
	task := func(seconds, bytes float64, inputs ...string) string {
		id, output := fmt.Sprint("task", len(specs)), file(bytes)
		specs = append(specs, object{"id": id, "inputFiles": inputs, "outputFiles": []string{output}})
		runs = append(runs, object{"id": id, "runtimeInSeconds": seconds * (0.5 + random.Float64())})
		return output
	}
	var images, differences, corrected []string
	for i := range max(2, tasks/4) {
		images = append(images, task(30, 4e6, file(1.5e6)))
		differences = append(differences, task(2, 1e6, images[i], images[max(i-1, 0)]), task(2, 1e6, images[i], images[max(i-20, 0)]))
	}
	model := task(60, 1e5, differences...)
	for _, image := range images {
		corrected = append(corrected, task(5, 4e6, image, model))
	}
	task(20, 5e6, task(100, 1e9, corrected...))
	return object{"schemaVersion": "1.5", "workflow": object{"specification": object{"tasks": specs, "files": files}, "execution": object{"tasks": runs}}}
}
