package web

import (
	"fmt"
	"strings"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/present"
)

// A chart is stretched to its box, and its labels are ordinary text outside it.
const chartWidth, chartHeight, headroom = 1000, 100, 4

type chart struct {
	Title string
	// Peak and Latest are empty if there are no samples.
	Peak, Latest, Since string
	Curves              []curve
}

// curve has SVG paths. It breaks off where there are no samples.
type curve struct{ Label, Tone, Area, Line string }

type series struct {
	label, tone string
	of          func(client.Sample) float64
}

func chartsOf(h client.History) []chart {
	files := func(n float64) string { return present.Count(int64(n), "file") }
	return []chart{
		draw(h, "Files at risk", files,
			series{"at risk", "warn", func(s client.Sample) float64 { return float64(s.AtRiskFiles) }},
			series{"of which unreadable", "bad", func(s client.Sample) float64 { return float64(s.UnavailableFiles) }}),
		draw(h, "Repair rate", speed, series{"", "calm", func(s client.Sample) float64 {
			return float64(s.RepairedBytes) / min(h.StepSeconds, max(h.To.Sub(s.Start).Seconds(), steadily))
		}}),
		draw(h, "Verification age", present.Span, series{"", "good", func(s client.Sample) float64 { return float64(s.UnverifiedSeconds) }}),
	}
}

// draw scales all series to the first, which is the greatest.
func draw(h client.History, title string, word func(float64) string, all ...series) chart {
	c := chart{Title: title, Since: present.Span(h.To.Sub(h.From).Seconds())}
	if len(h.Samples) == 0 {
		return c
	}
	var peak float64
	for _, s := range h.Samples {
		peak = max(peak, all[0].of(s))
	}
	c.Peak, c.Latest = word(peak), word(all[0].of(h.Samples[len(h.Samples)-1]))
	for i, s := range all {
		if drawn, flat := trace(h, s, max(peak, 1)); i == 0 || !flat {
			c.Curves = append(c.Curves, drawn)
		}
	}
	return c
}

// trace draws a level for each step, and reports whether all are zero.
func trace(h client.History, s series, top float64) (_ curve, flat bool) {
	steps := float64(int(h.To.Sub(h.From).Seconds()/h.StepSeconds) + 1)
	var area, line strings.Builder
	flat = true
	for i, sample := range h.Samples {
		value := s.of(sample)
		left := sample.Start.Sub(h.From).Seconds() / h.StepSeconds / steps * chartWidth
		right, y := left+chartWidth/steps, chartHeight-value/top*(chartHeight-headroom)
		if i == 0 || sample.Start.Sub(h.Samples[i-1].Start).Seconds() > h.StepSeconds {
			fmt.Fprintf(&line, "M%.1f %.1f", left, y)
		}
		fmt.Fprintf(&line, "V%.1fH%.1f", y, right)
		if value > 0 {
			fmt.Fprintf(&area, "M%.1f %dV%.1fH%.1fV%[2]dz", left, chartHeight, y, right)
			flat = false
		}
	}
	return curve{s.label, s.tone, area.String(), line.String()}, flat
}
