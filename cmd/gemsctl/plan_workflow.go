package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/drawing"
	"github.com/gems-archive/gems/planner/model"
	"github.com/gems-archive/gems/planner/workflow"
)

// workflowPlan holds the flags of `plan --workflow`.
type workflowPlan struct {
	file, plot string
	options    workflow.Options
	strategy   model.Strategy
	seed       uint64
	compare    bool
}

func (w *workflowPlan) defineFlags(cmd *cobra.Command) {
	w.strategy, w.seed = model.Solver, 1
	cmd.Flags().StringVar(&w.file, "workflow", "", "plan this WfFormat JSON or DAG XML `FILE`, not the archive")
	parsedFlag(cmd, &w.options.Reuse, "reuse", "each file of the workflow is read `N` times a month (default what the file says, or 0.1)", parseRate)
	parsedFlag(cmd, &w.options.PerHour, "reuse-per", "reuse is given per `UNIT`: hour or month (default month)", parsePerHour)
	parsedFlag(cmd, &w.options.Storage, "storage-price", "`PRICE` of a GB for a month, all copies (default 0.046; for DAG XML 0.10 plus transfer)", parseRate)
	parsedFlag(cmd, &w.options.Compute, "compute-price", "`PRICE` of an hour (default 0.085)", parseRate)
	parsedFlag(cmd, &w.options.Transfer, "transfer-price", "`PRICE` of a GB read from an evicted file (default 0; for DAG XML with no --storage-price 0.12)", parseRate)
	parsedFlag(cmd, &w.strategy, "strategy", "choose by `NAME`: "+model.StrategyNames()+" (default solver)", model.ParseStrategy)
	parsedFlag(cmd, &w.seed, "seed", "the random strategies draw from `N` (default 1)", parseSeed)
	cmd.Flags().BoolVar(&w.compare, "compare", false, "tabulate every strategy for the workflow")
	parsedFlag(cmd, &w.plot, "plot", "draw the workflow's plan in `FILE.svg`", parsePlotName)
}

func parseRate(text string) (*float64, error) {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil {
		return nil, errors.New("write a plain number, such as 0.05")
	}
	return &n, workflow.CheckNumber(n)
}

func parsePerHour(text string) (bool, error) {
	if text != "hour" && text != "month" {
		return false, errors.New("write hour or month")
	}
	return text == "hour", nil
}

// strategyResult is what one strategy's plan comes to.
type strategyResult struct {
	Strategy            model.Strategy `json:"strategy"`
	Cost                float64        `json:"cost"`
	EvictedFiles        int            `json:"evicted_files"`
	StoredBytes         int64          `json:"stored_bytes"`
	ComputeSeconds      float64        `json:"compute_seconds"`
	CriticalPathSeconds float64        `json:"critical_path_seconds"`
}

// workflowReport names files by their ids.
type workflowReport struct {
	strategyResult
	StoreAllCost float64             `json:"store_all_cost"`
	SavedBytes   int64               `json:"saved_bytes"`
	Files        int                 `json:"files"`
	Tasks        int                 `json:"tasks"`
	Prices       workflow.Prices     `json:"prices"`
	Evict        []string            `json:"evict"`
	Changes      []client.PlanChange `json:"changes"`
	Compare      []strategyResult    `json:"compare,omitempty"`
}

func readWorkflow(path string) (*workflow.Workflow, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, usagef("read the workflow: %v", err)
	}
	defer file.Close() //nolint:errcheck // only read
	w, err := workflow.Read(file)
	if err != nil {
		return nil, usagef("workflow %s: %v", name(path), err)
	}
	return w, nil
}

func (a *app) planWorkflow(ctx context.Context, flags workflowPlan) error {
	w, err := readWorkflow(flags.file)
	if err != nil {
		return err
	}
	g := w.Graph(flags.options)
	report := workflowReport{Files: len(w.Files), Tasks: len(w.Tasks), Prices: w.Prices(flags.options)}
	strategies := []model.Strategy{flags.strategy}
	if flags.compare {
		strategies = model.Strategies()
	}
	for _, strategy := range strategies {
		evicted, err := strategy.Plan(ctx, g, flags.seed)
		if err != nil {
			return err
		}
		outcome := model.Evaluate(g, evicted)
		result := summarize(strategy, evicted, outcome)
		if flags.compare {
			report.Compare = append(report.Compare, result)
		}
		if strategy != flags.strategy {
			continue
		}
		report.strategyResult = result
		report.listChanges(w, g, evicted, outcome)
		if flags.plot != "" {
			picture := drawPlan(w, g, evicted, outcome)
			picture.Title, picture.Subtitle = filepath.Base(flags.file), report.verdict()
			if err := os.WriteFile(flags.plot, picture.SVG(), 0o666); err != nil {
				return usagef("cannot write the plot: %v; make the folder, or name another", err)
			}
		}
	}
	a.show(report, func(p *printer) { printWorkflowPlan(p, report, flags.plot) })
	return nil
}

func summarize(strategy model.Strategy, evicted []bool, o model.Outcome) strategyResult {
	r := strategyResult{Strategy: strategy, Cost: o.Cost, StoredBytes: o.StoredBytes, ComputeSeconds: o.ComputeSeconds, CriticalPathSeconds: o.CriticalPath}
	for _, out := range evicted {
		if out {
			r.EvictedFiles++
		}
	}
	return r
}

func (r *workflowReport) listChanges(w *workflow.Workflow, g *model.Graph, evicted []bool, o model.Outcome) {
	for i, f := range g.Files {
		r.StoreAllCost += f.Keep
		if !evicted[i] {
			continue
		}
		r.SavedBytes += f.Bytes
		r.Evict = append(r.Evict, w.Files[i].ID)
		r.Changes = append(r.Changes, client.PlanChange{
			Path: client.Path(w.Files[i].ID), Bytes: f.Bytes, ReadsPerMonth: f.Reuse,
			KeepCost: f.Keep, RebuildCost: o.RebuildCost[i], WaitSeconds: o.RebuildSeconds[i],
		})
	}
}

func (r *workflowReport) verdict() string {
	return fmt.Sprintf("A month costs %s with the plan of %s, and %s with everything stored.", monthly(r.Cost), r.Strategy, monthly(r.StoreAllCost))
}

func printWorkflowPlan(p *printer, r workflowReport, plot string) {
	p.line("%s make and read %s.", count(r.Tasks, "task"), amount(int64(r.Files), r.StoredBytes+r.SavedBytes))
	p.line("Prices: %s to keep a GB for a month, %s to compute for an hour, %s to read a GB that is evicted.",
		digits(r.Prices.Keep, 6), digits(r.Prices.Compute, 6), digits(r.Prices.Read, 6))
	p.blank()
	if r.Compare != nil {
		rows := [][]string{{"STRATEGY", "COST A MONTH", "STORED", "EVICTED FILES", "COMPUTE TIME", "CRITICAL PATH"}}
		for _, c := range r.Compare {
			rows = append(rows, []string{
				string(c.Strategy), digits(c.Cost, 7), size(c.StoredBytes), number(c.EvictedFiles), span(c.ComputeSeconds), span(c.CriticalPathSeconds),
			})
		}
		p.table(rows)
		p.blank()
	} else {
		printChanges(p, "Evict", "ADDED WAIT", r.Changes)
	}
	p.line("%s", r.verdict())
	if r.EvictedFiles == 0 {
		p.line("It evicts nothing.")
	} else {
		p.line("It %s.", savings(r.StoreAllCost-r.Cost, r.SavedBytes))
	}
	if plot != "" {
		p.line("Wrote %s.", name(plot))
	}
}

// drawPlan shows tasks only where they are not just the making of one file.
func drawPlan(w *workflow.Workflow, g *model.Graph, evicted []bool, o model.Outcome) *drawing.Graph {
	const source, stored, gone, task = 0, 1, 2, 3
	picture := &drawing.Graph{Classes: []drawing.Class{
		source: {Name: "always stored", Color: drawing.Blue},
		stored: {Name: "stored", Color: drawing.Green},
		gone:   {Name: "evicted", Color: drawing.Orange, Dashed: true},
		task:   {Name: "task", Color: drawing.Grey, Round: true},
	}}
	outputs := make([][]int, len(g.Tasks))
	for i, f := range g.Files {
		n := drawing.Node{Label: w.Files[i].ID, Detail: size(f.Bytes), Class: source}
		n.Tooltip = fmt.Sprintf("%s\n%s; keeping it costs %s a month", n.Label, n.Detail, monthly(f.Keep))
		if !f.Fixed {
			n.Class = stored
			n.Tooltip += fmt.Sprintf("\nrebuilding it costs %s a month, and takes %s", monthly(o.RebuildCost[i]), span(o.RebuildSeconds[i]))
		}
		if evicted[i] {
			n.Class = gone
			n.Detail += ", " + span(o.RebuildSeconds[i])
		}
		if f.Producer != model.NoProducer {
			outputs[f.Producer] = append(outputs[f.Producer], i)
		}
		picture.Nodes = append(picture.Nodes, n)
	}
	for t, made := range outputs {
		node := len(picture.Nodes)
		if len(made) == 1 {
			node, made = made[0], nil
		} else {
			picture.Nodes = append(picture.Nodes, drawing.Node{Label: w.Tasks[t].ID, Detail: span(g.Tasks[t].Seconds), Class: task})
		}
		for _, f := range g.Tasks[t].Inputs {
			picture.Edges = append(picture.Edges, drawing.Edge{From: f, To: node})
		}
		for _, f := range made {
			picture.Edges = append(picture.Edges, drawing.Edge{From: node, To: f})
		}
	}
	return picture
}
