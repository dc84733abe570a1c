package drawing

import (
	"cmp"
	"math"
	"slices"
)

// Sizes in pixels.
const (
	margin       = 20
	headerHeight = 96
	minWidth     = 640
	charWidth    = 7.3
	maxLabel     = 30
	// A drawing with more nodes than this has small boxes without text.
	maxLabelled = 250
)

type point struct{ x, y float64 }

// layout has the centre of each node. A layer that is too wide folds into several rows.
type layout struct {
	at            []point
	box, gap      point
	layerGap      float64
	width, height float64
	labelled      bool
}

func arrange(g *Graph) layout {
	l := layout{at: make([]point, len(g.Nodes)), box: point{11, 11}, gap: point{3, 3}, layerGap: 44}
	maxWidth := max(1400, 28*math.Sqrt(float64(len(g.Nodes))))
	if l.labelled = len(g.Nodes) <= maxLabelled; l.labelled {
		chars := 4
		for _, n := range g.Nodes {
			chars = max(chars, len([]rune(shorten(n.Label))), len([]rune(shorten(n.Detail)))*5/6)
		}
		l.box, l.gap, maxWidth = point{math.Ceil(float64(chars)*charWidth) + 20, 38}, point{14, 14}, 2400
	}
	parents, children := make([][]int, len(g.Nodes)), make([][]int, len(g.Nodes))
	for _, e := range g.Edges {
		parents[e.To] = append(parents[e.To], e.From)
		children[e.From] = append(children[e.From], e.To)
	}
	layers := layer(parents, children)
	untangle(layers, parents, children)

	step := point{l.box.x + l.gap.x, l.box.y + l.gap.y}
	perRow, widest := int(maxWidth/step.x), 0
	for _, nodes := range layers {
		widest = max(widest, min(len(nodes), perRow))
	}
	l.width = max(minWidth, float64(widest)*step.x+2*margin)
	y := headerHeight + l.box.y/2
	for _, nodes := range layers {
		rows := (len(nodes) + perRow - 1) / perRow
		columns := (len(nodes) + rows - 1) / rows
		// Narrow layers spread out, so that their edges run straighter.
		pitch := min((l.width-2*margin)/float64(columns), max(2*step.x, 60))
		for i, n := range nodes {
			l.at[n] = point{l.width/2 + (float64(i/rows)-float64(columns-1)/2)*pitch, y + float64(i%rows)*step.y}
		}
		y += float64(rows)*step.y - l.gap.y + l.layerGap
	}
	l.height = max(headerHeight, y-l.layerGap-l.box.y/2) + margin
	return l
}

// layer puts each node below its parents, and a node with none just above its first child.
func layer(parents, children [][]int) [][]int {
	depth := make([]int, len(parents))
	waiting := make([]int, len(parents))
	var order []int
	for n := range parents {
		if waiting[n] = len(parents[n]); waiting[n] == 0 {
			order = append(order, n)
		}
	}
	for i, stuck := 0, 0; i < len(parents); i++ {
		if i == len(order) { // a cycle: break it
			for waiting[stuck] <= 0 {
				stuck++
			}
			waiting[stuck] = 0
			order = append(order, stuck)
		}
		for _, c := range children[order[i]] {
			if waiting[c] <= 0 {
				continue
			}
			depth[c] = max(depth[c], depth[order[i]]+1)
			if waiting[c]--; waiting[c] == 0 {
				order = append(order, c)
			}
		}
	}
	layers := make([][]int, len(parents))
	for n := range parents {
		if len(parents[n]) == 0 && len(children[n]) > 0 {
			depth[n] = depth[slices.MinFunc(children[n], func(a, b int) int { return depth[a] - depth[b] })] - 1
		}
		layers[depth[n]] = append(layers[depth[n]], n)
	}
	return slices.DeleteFunc(layers, func(nodes []int) bool { return len(nodes) == 0 })
}

// untangle sorts each layer by the mean place of its neighbours, down and up in turn.
func untangle(layers, parents, children [][]int) {
	place := make([]float64, len(parents))
	spread := func(nodes []int) {
		for i, n := range nodes {
			place[n] = (float64(i) + 0.5) / float64(len(nodes))
		}
	}
	follow := func(nodes []int, neighbours [][]int) {
		for _, n := range nodes {
			if len(neighbours[n]) == 0 {
				continue
			}
			sum := 0.0
			for _, m := range neighbours[n] {
				sum += place[m]
			}
			place[n] = sum / float64(len(neighbours[n]))
		}
		slices.SortStableFunc(nodes, func(a, b int) int { return cmp.Compare(place[a], place[b]) })
		spread(nodes)
	}
	for _, nodes := range layers {
		spread(nodes)
	}
	for range 3 {
		for _, nodes := range slices.Backward(layers) {
			follow(nodes, children)
		}
		for _, nodes := range layers {
			follow(nodes, parents)
		}
	}
}
