// Package drawing draws a directed acyclic graph as SVG, in layers from top to bottom.
package drawing

// Color is the fill of a class of nodes.
type Color int

// The colours. They differ in lightness or outline too, so they survive printing.
const (
	Blue Color = iota
	Green
	Orange
	Red
	Grey
)

// Class is a kind of node. The legend lists the classes that are in use.
type Class struct {
	Name  string
	Color Color
	// Round nodes suit steps, and Dashed ones what is not there.
	Round, Dashed bool
}

// Node is a box. Its texts may hold any bytes. Long ones are shortened in the box,
// and a crowded drawing shows them only as tooltips.
type Node struct {
	Label string
	// Detail is a second, smaller line.
	Detail string
	// Tooltip defaults to the label and the detail.
	Tooltip string
	// Class indexes Graph.Classes.
	Class int
	Bold  bool
}

// Edge is an arrow between two indexes of Graph.Nodes.
type Edge struct{ From, To int }

// Graph is what to draw. Edges that close a cycle are drawn, but point upwards.
type Graph struct {
	Title, Subtitle string
	Classes         []Class
	Nodes           []Node
	Edges           []Edge
}
