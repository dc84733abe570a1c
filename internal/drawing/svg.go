package drawing

import (
	"bytes"
	"cmp"
	"fmt"
	"html"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

var palette = [...]struct{ fill, stroke string }{
	Blue:   {"#9ecae9", "#1f5f94"},
	Green:  {"#b5e0b0", "#2d7330"},
	Orange: {"#ffe2b8", "#c46a00"},
	Red:    {"#f2a29d", "#a8231b"},
	Grey:   {"#e4e4e4", "#666666"},
}

// SVG returns the drawing as a document that needs no script, font or other file.
func (g *Graph) SVG() []byte {
	l := arrange(g)
	var b bytes.Buffer
	fmt.Fprintf(&b, `<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="%.0[1]f" height="%.0[2]f" viewBox="0 0 %.0[1]f %.0[2]f" font-family="monospace" font-size="12">
<title>%[3]s</title>
<defs><marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" markerHeight="7" orient="auto"><path d="M0 0L8 4L0 8z" fill="#555"/></marker></defs>
<rect width="100%%" height="100%%" fill="white"/>
<text x="%[5]d" y="28" font-size="16" font-weight="bold">%[3]s</text>
<text x="%[5]d" y="48">%[4]s</text>
`, max(l.width, g.headerWidth()), l.height, escape(g.Title), escape(g.Subtitle), margin)
	g.drawLegend(&b)
	g.drawEdges(&b, &l)
	for i, n := range g.Nodes {
		at := l.at[i]
		fmt.Fprintf(&b, "<g><title>%s</title>", escape(cmp.Or(n.Tooltip, strings.TrimSpace(n.Label+"\n"+n.Detail))))
		drawBox(&b, at, l.box, g.Classes[n.Class], n.Bold)
		if l.labelled {
			const text = `<text x="%.1f" y="%.1f" text-anchor="middle" font-size="%d">%s</text>`
			if n.Detail != "" {
				fmt.Fprintf(&b, text, at.x, at.y+12, 10, html.EscapeString(shorten(n.Detail)))
				at.y -= 6
			}
			fmt.Fprintf(&b, text, at.x, at.y+4, 12, html.EscapeString(shorten(n.Label)))
		}
		b.WriteString("</g>\n")
	}
	b.WriteString("</svg>\n")
	return b.Bytes()
}

func textWidth(s string) float64 { return float64(utf8.RuneCountInString(visible(s))) * charWidth }

// legendPadding is the room for an entry's swatch and count.
const legendPadding = 96

func (g *Graph) headerWidth() float64 {
	legend := 0.0
	for _, c := range g.Classes {
		legend += textWidth(c.Name) + legendPadding
	}
	return max(legend, textWidth(g.Title)*16/12, textWidth(g.Subtitle)) + 2*margin
}

func (g *Graph) drawLegend(b *bytes.Buffer) {
	counts := make([]int, len(g.Classes))
	for _, n := range g.Nodes {
		counts[n.Class]++
	}
	x := float64(margin)
	for i, c := range g.Classes {
		if counts[i] == 0 {
			continue
		}
		drawBox(b, point{x + 9, 68}, point{18, 12}, c, false)
		fmt.Fprintf(b, "<text x=\"%.1f\" y=\"72\">%s (%d)</text>\n", x+24, escape(c.Name), counts[i])
		x += textWidth(c.Name) + legendPadding
	}
}

func (g *Graph) drawEdges(b *bytes.Buffer, l *layout) {
	style := `marker-end="url(#arrow)" stroke-opacity="0.7"`
	if !l.labelled {
		style = `stroke-width="0.5" stroke-opacity="0.2"`
	}
	fmt.Fprintf(b, "<g fill=\"none\" stroke=\"#555\" %s>\n", style)
	for _, e := range g.Edges {
		from, to := l.at[e.From], l.at[e.To]
		from.y += l.box.y / 2
		to.y -= l.box.y / 2
		// An edge that passes a box straight below would seem to end there.
		bow := 0.0
		if l.labelled && from.x == to.x && to.y-from.y > 2*l.layerGap+l.box.y-1 {
			bow = math.Copysign(l.box.x, l.width/2-from.x)
		}
		middle := (from.y + to.y) / 2
		fmt.Fprintf(b, "<path d=\"M%.1f %.1fC%.1f %.1f %.1f %.1f %.1f %.1f\"/>\n", from.x, from.y, from.x+bow, middle, to.x+bow, middle, to.x, to.y)
	}
	b.WriteString("</g>\n")
}

func drawBox(b *bytes.Buffer, centre, size point, c Class, bold bool) {
	radius, extra := 2.0, ""
	if c.Round {
		radius = size.y / 2
	}
	if c.Dashed {
		extra += ` stroke-dasharray="4 2"`
	}
	if bold {
		extra += ` stroke-width="3"`
	}
	fmt.Fprintf(b, `<rect x="%.1f" y="%.1f" width="%g" height="%g" rx="%g" fill="%s" stroke="%s"%s/>`,
		centre.x-size.x/2, centre.y-size.y/2, size.x, size.y, radius, palette[c.Color].fill, palette[c.Color].stroke, extra)
}

func escape(s string) string { return html.EscapeString(visible(s)) }

// visible spells out what XML forbids or a reader would not see, but for line breaks.
func visible(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if r == '\n' || strconv.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.Quote(s[:size]), `"`))
		}
		s = s[size:]
	}
	return b.String()
}

// shorten makes one visible line that fits a box. It keeps both ends, where names differ.
func shorten(s string) string {
	runes := []rune(strings.ReplaceAll(visible(s), "\n", `\n`))
	if len(runes) <= maxLabel {
		return string(runes)
	}
	const head = maxLabel / 3
	return string(runes[:head]) + "…" + string(runes[len(runes)-(maxLabel-head-1):])
}
