//go:build linux

package main

import (
	"fmt"
	"io"
	"log"
	"slices"
	"strconv"
	"strings"
)

const (
	rowMemory  = "memory"
	rowRecover = "recover"
	rowQueue   = "queue"
	rowPreempt = "pre-empt"

	goalSpeedUp     = 2
	goalOverFloor   = 1.25
	goalMemoryMiB   = 512
	goalRecoverRate = 50_000
)

type unit string

const (
	unitSpeedUp unit = "×"
	unitMiB     unit = "MiB"
	unitRate    unit = "files/s"
	unitMillis  unit = "ms"
	unitPercent unit = "%"
	unitCount   unit = "at once"
	// unitGrowth is the time for ten times the work.
	unitGrowth unit = "× the time"
)

// row is one performance target. Value is its worst case's, and zero if no case
// gave one. Met covers every case.
type row struct {
	Name  string   `json:"name"`
	Value float64  `json:"value"`
	Unit  unit     `json:"unit"`
	Goal  float64  `json:"goal"`
	Met   bool     `json:"met"`
	Cases []result `json:"cases"`
}

var allRows = []row{
	{Name: "put", Unit: unitSpeedUp, Goal: goalSpeedUp},
	{Name: "audit", Unit: unitSpeedUp, Goal: goalSpeedUp},
	{Name: "verify", Unit: unitSpeedUp, Goal: goalSpeedUp},
	{Name: "repair", Unit: unitSpeedUp, Goal: goalSpeedUp},
	{Name: "get", Unit: unitSpeedUp, Goal: goalSpeedUp},
	{Name: rowMemory, Unit: unitMiB, Goal: goalMemoryMiB},
	{Name: rowRecover, Unit: unitRate, Goal: goalRecoverRate},
	{Name: "gc", Unit: unitSpeedUp, Goal: goalSpeedUp},
	{Name: rowSFTP, Unit: unitSpeedUp, Goal: goalSpeedUp},
	{Name: rowChirp, Unit: unitSpeedUp, Goal: goalSpeedUp},
	{Name: rowScale, Unit: unitGrowth, Goal: goalGrowth},
	{Name: rowCommands, Unit: unitMillis, Goal: goalPageMillis},
	{Name: rowSoak},
	{Name: rowQueue, Unit: unitMillis, Goal: goalFirstRepair},
	{Name: rowPreempt, Unit: unitMillis, Goal: goalPreemptMillis},
	{Name: rowPlan, Unit: unitMillis, Goal: goalWorkflow},
	{Name: rowMatch, Unit: unitMillis, Goal: goalMatchMillis},
	{Name: rowRoutes, Unit: unitSpeedUp, Goal: goalRoutes},
	{Name: rowShift, Unit: unitSpeedUp, Goal: goalShift},
	{Name: rowBroadcast, Unit: unitSpeedUp, Goal: goalBroadcast},
	{Name: rowSite, Unit: unitSpeedUp, Goal: goalFiveNodes},
	{Name: rowEstimate, Unit: unitPercent, Goal: goalTimeError},
	{Name: rowCompress, Unit: unitSpeedUp, Goal: goalCompress},
	{Name: rowShare, Unit: unitSpeedUp, Goal: goalShare},
	{Name: rowLatency, Unit: unitMillis, Goal: goalLatency},
	{Name: rowStream, Unit: unitSpeedUp, Goal: goalSpeedUp},
	{Name: rowPipeline, Unit: unitSpeedUp, Goal: goalPipeline},
	{Name: rowQuality, Unit: unitMillis, Goal: goalImageMillis},
}

// result is one case of a row.
type result struct {
	Name string `json:"name"`
	// Value is zero after an error, and for a speed-up with no peer to compare with.
	Value float64 `json:"value"`
	Unit  unit    `json:"unit,omitzero"`
	Goal  float64 `json:"goal,omitzero"`
	Met   bool    `json:"met"`
	// Seconds has every run of gems, each peer and the floor.
	Seconds   map[string][]float64 `json:"seconds,omitempty"`
	OverFloor float64              `json:"over_floor,omitzero"`
	Error     string               `json:"error,omitzero"`
}

// atMost judges an amount in MiB.
func atMost(name string, value, goal float64, err error) result {
	if err != nil {
		return result{Name: name, Error: err.Error()}
	}
	return bounded(name, value, unitMiB, goal)
}

// bounded judges a value that should not pass its goal.
func bounded(name string, value float64, u unit, goal float64) result {
	return result{Name: name, Value: value, Unit: u, Goal: goal, Met: value <= goal}
}

func (r *row) add(c result) {
	r.Met = c.Met && (r.Met || len(r.Cases) == 0)
	r.Cases = append(r.Cases, c)
	if c.Unit != r.Unit || c.Value == 0 || r.Unit != unitMiB && c.Goal != r.Goal {
		return
	}
	worse := c.Value < r.Value
	if r.Unit == unitMiB || r.Unit == unitMillis || r.Unit == unitPercent || r.Unit == unitGrowth {
		worse = c.Value > r.Value
	}
	if worse || r.Value == 0 {
		r.Value = c.Value
	}
}

// report prints each case as a line of a Markdown table as soon as it is known.
type report struct {
	out    io.Writer
	runs   int
	rows   []row
	notes  []string
	failed bool
}

func (r *report) printf(format string, args ...any) {
	_, _ = fmt.Fprintf(r.out, format, args...) // There is nowhere to say that it failed.
}

func (r *report) line(cells ...string) { r.printf("| %s |\n", strings.Join(cells, " | ")) }

var columns = slices.Concat([]string{nameGems}, peerNames, []string{nameFloor})

func (r *report) begin(conditions string) {
	r.printf("%s\n\n", conditions)
	r.line(slices.Concat([]string{"Row", "Case"}, columns, []string{"Speed-up", "Over floor", "Met"})...)
	r.printf("|---|---|%s---|\n", strings.Repeat("--:|", len(columns)+2))
}

func (r *report) note(text string) {
	if !slices.Contains(r.notes, text) {
		r.notes = append(r.notes, text)
	}
}

func (r *report) add(rowName string, c result) {
	r.rows[slices.IndexFunc(r.rows, func(r row) bool { return r.Name == rowName })].add(c)
	if c.Error != "" {
		r.failed = true
		log.Printf("%s: %q", c.Name, c.Error)
	}
	cells := []string{"`" + rowName + "`", c.Name}
	for _, column := range columns {
		cells = append(cells, r.cell(c, column))
	}
	speedUp := ""
	if c.Unit == unitSpeedUp {
		speedUp = figure(c.Value, unitSpeedUp)
	}
	r.line(append(cells, speedUp, figure(c.OverFloor, unitSpeedUp), c.verdict())...)
}

func (r *report) cell(c result, column string) string {
	samples := c.Seconds[column]
	switch {
	case column == nameGems && c.Unit != unitSpeedUp:
		return figure(c.Value, c.Unit)
	case len(samples) == 0:
		return ""
	case len(samples) < r.runs && c.Error == "":
		r.note(fmt.Sprintf("† One run only: it took over %d times as long as the fastest peer.", outclassed))
		return formatSeconds(median(samples)) + "†"
	default:
		return formatSeconds(median(samples))
	}
}

func (c result) verdict() string {
	switch {
	case c.Error != "":
		return "**failed**"
	case !c.Met && c.Value == 0:
		return "no peer ran"
	case !c.Met:
		return "**no**"
	case c.Unit == unitSpeedUp && c.Value < c.Goal:
		return "yes, by floor"
	default:
		return "yes"
	}
}

// end prints the notes and the verdict on each row, and returns the rows that had a case.
func (r *report) end() []row {
	for _, note := range r.notes {
		r.printf("\n%s\n", note)
	}
	rows := slices.DeleteFunc(r.rows, func(r row) bool { return len(r.Cases) == 0 })
	r.printf("\n| Row | Worst case | Goal | Cases met |\n|---|--:|--:|--:|\n")
	for _, row := range rows {
		met := 0
		for _, c := range row.Cases {
			if c.Met {
				met++
			}
		}
		r.line("`"+row.Name+"`", figure(row.Value, row.Unit), figure(row.Goal, row.Unit), fmt.Sprintf("%d of %d", met, len(row.Cases)))
	}
	return rows
}

func formatSeconds(seconds float64) string {
	if seconds < 1 {
		return strconv.FormatFloat(seconds, 'f', 3, 64)
	}
	return strconv.FormatFloat(seconds, 'f', 2, 64)
}

func figure(value float64, u unit) string {
	switch {
	case value == 0:
		return ""
	case u == unitSpeedUp || u == unitGrowth:
		return fmt.Sprintf("%.2f%s", value, u)
	case u == unitPercent:
		return fmt.Sprintf("%.1f%s", value, u)
	default:
		return fmt.Sprintf("%.0f %s", value, u)
	}
}
