package sim

import (
	"bytes"
	"context"
	"fmt"
	"html"
	"math"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/policies"
)

// Compare plays a scenario to its end under each order.
func Compare(ctx context.Context, s config.Scenario, seed uint64) ([]Result, error) {
	results := make([]Result, len(policies.Orders))
	runs, ctx := errgroup.WithContext(ctx)
	for i, order := range policies.Orders {
		runs.Go(func() (err error) {
			results[i], err = Run(ctx, s, Options{Seed: seed, Order: order, ToTheEnd: true})
			return err
		})
	}
	return results, runs.Wait()
}

// timeUnit is the largest unit that a span has two of.
func timeUnit(seconds float64) (length float64, name string) {
	switch {
	case seconds >= 2*86400:
		return 86400, "days"
	case seconds >= 2*3600:
		return 3600, "h"
	case seconds >= 2*60:
		return 60, "min"
	}
	return 1, "s"
}

// Span writes a virtual time for people.
func Span(seconds float64) string {
	length, name := timeUnit(seconds)
	return humanize.FtoaWithDigits(math.Round(10*seconds/length)/10, 1) + " " + name
}

// The layout, in pixels. The picture brings its own background, so it reads the same on any page.
const (
	marginLeft, marginTop, marginBottom = 64, 100, 14
	panelWidth, panelHeight             = 186, 112
	columnWidth, rowHeight              = panelWidth + 48, panelHeight + 62

	ink, faint, grid        = "#1f2328", "#59636e", "#d8dee4"
	blue, orange, red, teal = "#0072b2", "#e69f00", "#c2262e", "#00836b"
)

type curve struct {
	name, colour string
	value        func(Sample) float64
}

// chart is a row of panels, one for each order.
type chart struct {
	title  string
	curves []curve
	label  func(float64) string
	// ownScales says that the orders' values have different units.
	ownScales bool
}

var charts = []chart{
	{title: "Files at risk", label: shortNumber, curves: []curve{
		{"below their rule", blue, func(s Sample) float64 { return float64(s.AtRisk) }},
		{"of those, irreplaceable", orange, func(s Sample) float64 { return float64(s.IrreplaceableAtRisk) }},
		{"irreplaceable and lost", red, func(s Sample) float64 { return float64(s.IrreplaceableLost) }},
	}},
	{title: "Mean priority, in each order's own points", label: shortNumber, ownScales: true, curves: []curve{
		{"", teal, func(s Sample) float64 { return s.MeanPriority }},
	}},
	{title: "Disk use", label: func(n float64) string { return humanize.SIWithDigits(n, 1, "B") }, curves: []curve{
		{"", faint, func(s Sample) float64 { return float64(s.UsedBytes) }},
	}},
}

func shortNumber(n float64) string {
	if math.Abs(n) < 1000 {
		return fmt.Sprintf("%.3g", n)
	}
	return strings.ReplaceAll(humanize.SIWithDigits(n, 1, ""), " ", "")
}

// axis runs from low to high, with ticks at the multiples of step.
type axis struct{ low, high, step float64 }

// roundAxis covers a range with about this many round steps.
func roundAxis(low, high, ticks float64) axis {
	if high <= low {
		high = low + 1
	}
	rough := (high - low) / ticks
	step := math.Pow(10, math.Floor(math.Log10(rough)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if step*factor >= rough {
			step *= factor
			break
		}
	}
	return axis{math.Floor(low/step) * step, math.Ceil(high/step) * step, step}
}

func (a axis) share(value float64) float64 { return (value - a.low) / (a.high - a.low) }

func (a axis) ticks() (ticks []float64) {
	for i := math.Round(a.low / a.step); i*a.step <= a.high+a.step/1000; i++ {
		ticks = append(ticks, i*a.step)
	}
	return ticks
}

func (c chart) axis(results []Result) axis {
	var low, high float64
	for _, r := range results {
		for _, s := range r.Timeline {
			for _, line := range c.curves {
				low, high = min(low, line.value(s)), max(high, line.value(s))
			}
		}
	}
	return roundAxis(low, high, 4)
}

type canvas struct {
	bytes.Buffer
	// time is in units of this many seconds.
	time axis
	unit float64
}

func (c *canvas) add(format string, args ...any) { _, _ = fmt.Fprintf(c, format+"\n", args...) }

func (c *canvas) text(x, y float64, style, text string) {
	c.add(`<text x="%.0f" y="%.0f" %s>%s</text>`, x, y, style, escape(text))
}

// escape also drops what XML cannot carry, since a file's name may hold anything.
func escape(text string) string {
	return html.EscapeString(strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return -1
	}, text))
}

// Plot draws runs of one scenario side by side, as an SVG picture that needs no other file.
func Plot(results []Result) []byte {
	var c canvas
	var longest float64
	for _, r := range results {
		longest = max(longest, r.End.Seconds)
	}
	unit, unitName := timeUnit(longest)
	c.time, c.unit = roundAxis(0, longest/unit, 5), unit
	c.time.high = max(longest/unit, c.time.step)

	width, height := marginLeft+len(results)*columnWidth-28, marginTop+len(charts)*rowHeight+marginBottom
	title := fmt.Sprintf("%s, seed %d: %s files, %s", results[0].Scenario, results[0].Seed, humanize.Comma(results[0].Files), humanize.Bytes(uint64(results[0].Bytes)))
	c.add(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="Helvetica, Arial, sans-serif" font-size="11" fill="%s">`, width, height, faint)
	c.add(`<title>%s</title>`, escape(title))
	c.add(`<rect x="0.5" y="0.5" width="%d" height="%d" rx="8" fill="#ffffff" stroke="%s"/>`, width-1, height-1, grid)
	c.text(16, 28, heading(15), title)
	for column, r := range results {
		x := float64(marginLeft + column*columnWidth)
		c.text(x, 60, heading(14), string(r.Priority))
		c.text(x, 77, `font-size="12"`, verdict(r))
		c.text(x+panelWidth/2, float64(height-12), `text-anchor="middle"`, "time ("+unitName+")")
	}
	for row, ch := range charts {
		y := float64(marginTop + row*rowHeight + 26)
		c.legend(ch, y-16)
		for column, r := range results {
			values := ch.axis(results)
			if ch.ownScales {
				values = ch.axis(results[column : column+1])
			}
			c.panel(ch, r, values, float64(marginLeft+column*columnWidth), y)
		}
	}
	c.add(`</svg>`)
	return c.Bytes()
}

func heading(size int) string {
	return fmt.Sprintf(`font-size="%d" font-weight="bold" fill="%s"`, size, ink)
}

// verdict is the figure that sets the orders apart.
func verdict(r Result) string {
	last := len(r.LostByWave) - 1
	switch {
	case last > 0 && r.LostByWave[last] > 0:
		return fmt.Sprintf("%s irreplaceable lost in wave %d", humanize.Comma(r.LostByWave[last]), last+1)
	case r.WastedCopies > 0:
		return humanize.Comma(r.WastedCopies) + " copies wasted"
	case r.IrreplaceableSecondsToSafety != nil:
		return "irreplaceable safe in " + Span(*r.IrreplaceableSecondsToSafety)
	}
	return humanize.Comma(r.End.IrreplaceableAtRisk) + " irreplaceable still at risk"
}

func (c *canvas) legend(ch chart, y float64) {
	c.text(16, y, heading(12), ch.title)
	for i, line := range ch.curves {
		if x := float64(130 + 190*i); line.name != "" {
			c.add(`<path d="M%.0f %.0fh18" stroke="%s" stroke-width="2.5"/>`, x, y-4, line.colour)
			c.text(x+24, y, `font-size="12"`, line.name)
		}
	}
}

func (c *canvas) panel(ch chart, r Result, values axis, left, top float64) {
	x := func(seconds float64) float64 { return left + panelWidth*c.time.share(seconds/c.unit) }
	y := func(value float64) float64 { return top + panelHeight*(1-values.share(value)) }
	for _, tick := range values.ticks() {
		c.add(`<path d="M%.0f %.1fh%d" stroke="%s"/>`, left, y(tick), panelWidth, grid)
		if ch.ownScales || left == marginLeft {
			c.text(left-6, y(tick)+4, `text-anchor="end"`, ch.label(tick))
		}
	}
	for _, tick := range c.time.ticks() {
		c.text(x(tick*c.unit), top+panelHeight+15, `text-anchor="middle"`, shortNumber(tick))
	}
	for i, line := range ch.curves {
		var points []string
		for _, s := range r.Timeline {
			points = append(points, fmt.Sprintf("%.1f,%.1f", x(s.Seconds), y(line.value(s))))
		}
		// The first curve is shaded, so that it shows even where the next lies on it.
		if i == 0 {
			c.add(`<polygon points="%.1f,%.1f %s %.1f,%.1[2]f" fill="%[5]s" fill-opacity="0.15"/>`, left, y(0), strings.Join(points, " "), x(r.End.Seconds), line.colour)
		}
		c.add(`<polyline points="%s" fill="none" stroke="%s" stroke-width="1.6" stroke-linejoin="round"/>`, strings.Join(points, " "), line.colour)
	}
}
