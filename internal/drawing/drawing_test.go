package drawing

import (
	"encoding/xml"
	"math"
	"math/rand/v2"
	"testing"
)

func TestAnyTextStaysText(t *testing.T) {
	const text = "</text><script>&\"\x00\xff\u202e\uffff é"
	g := Graph{Title: text, Subtitle: text, Classes: []Class{{Name: text}}, Nodes: []Node{{Label: text, Detail: text + "\n", Tooltip: text}}}
	var svg struct {
		Title    string   `xml:"title"`
		Tooltips []string `xml:"g>title"`
	}
	if err := xml.Unmarshal(g.SVG(), &svg); err != nil {
		t.Fatal(err)
	}
	const want = `</text><script>&"\x00\xff\u202e\uffff é`
	if svg.Title != want || len(svg.Tooltips) != 1 || svg.Tooltips[0] != want {
		t.Errorf("got %q, want %q", svg, want)
	}
}

func TestBoxesFitAndEdgesPointDown(t *testing.T) {
	for _, size := range []int{0, 1, 10, maxLabelled, 2500} {
		for _, cyclic := range []bool{false, true} {
			random := rand.New(rand.NewPCG(uint64(size), 0))
			g := &Graph{Nodes: make([]Node, size)}
			for n := 1; n < size; n++ {
				g.Edges = append(g.Edges, Edge{random.IntN(n), n})
				if cyclic {
					g.Edges = append(g.Edges, Edge{random.IntN(size), random.IntN(size)})
				}
			}
			l := arrange(g)
			for _, e := range g.Edges {
				if !cyclic && l.at[e.From].y >= l.at[e.To].y {
					t.Fatalf("%d nodes: %v does not point down", size, e)
				}
			}
			for i, a := range l.at {
				if a.x < l.box.x/2 || a.x > l.width-l.box.x/2 || a.y < headerHeight || a.y > l.height-l.box.y/2 {
					t.Fatalf("%d nodes: %v is off the page", size, a)
				}
				for _, b := range l.at[:i] {
					if math.Abs(a.x-b.x) < l.box.x && math.Abs(a.y-b.y) < l.box.y {
						t.Fatalf("%d nodes: %v and %v overlap", size, a, b)
					}
				}
			}
		}
	}
}
