package web

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/gems-archive/gems/client"
)

// The map is a ring about the origin. Past maxPlaces hosts it shows sites, and past as many sites nothing.
const (
	ringRadius, placeRadius = 130.0, 11.0
	maxPlaces, maxLabel     = 12, 12
)

type linkMap struct {
	client.LinkMap
	Places []place
	Arrows []arrow
	Listed shortlist[client.Link]
}

type place struct {
	Name, Label, Site, Tone string
	X, Y, LabelX, LabelY    float64
}

type arrow struct {
	client.Link
	Path  string
	Width float64
}

func (d *dashboard) links(v *visit) (page, error) {
	links, err := d.svc.Links(v.ctx)
	m := drawLinks(links)
	m.Listed, m.Trunks = worstFirst(links.Links, func(l client.Link) bool { return l.Down }), firstRows(m.Trunks)
	return page{Name: "links", Section: "links", Title: "Links", Refresh: steadily, Data: m}, err
}

func drawLinks(links client.LinkMap) linkMap {
	m, drawn := linkMap{LinkMap: links}, links.Links
	for _, h := range slices.SortedStableFunc(slices.Values(links.Hosts), func(a, b client.LinkHost) int { return cmp.Compare(a.Site, b.Site) }) {
		p := place{Name: h.Name, Site: h.Site, Tone: tone(h.State)}
		if len(links.Hosts) > maxPlaces {
			p, drawn = place{Name: h.Site, Tone: "calm"}, links.Trunks
		}
		m.Places = append(m.Places, p)
	}
	if m.Places = slices.Compact(m.Places); len(m.Places) > maxPlaces {
		m.Places = nil
	}
	at := map[string]*place{}
	for i := range m.Places {
		p := &m.Places[i]
		sin, cos := math.Sincos(2 * math.Pi * float64(i) / float64(len(m.Places)))
		p.X, p.Y = math.Round(ringRadius*sin), math.Round(-ringRadius*cos)
		p.LabelX, p.LabelY = math.Round((ringRadius+62)*sin), math.Round(-(ringRadius+36)*cos)
		p.Label, p.Site, at[p.Name] = clip(p.Name, maxLabel), clip(p.Site, maxLabel), p
	}
	fastest := 1.0
	for _, l := range drawn {
		fastest = max(fastest, meanOf(l.Speed))
	}
	for _, l := range drawn {
		if from, to := at[l.From], at[l.To]; from != nil && to != nil && from != to {
			m.Arrows = append(m.Arrows, arrow{l, bow(from, to), math.Round(10+40*math.Sqrt(meanOf(l.Speed)/fastest)) / 10})
		}
	}
	return m
}

func meanOf(m *client.Measure) float64 {
	if m == nil {
		return 0
	}
	return m.Mean
}

// bow bends to one side, so that the two directions of a link lie apart.
func bow(from, to *place) string {
	const bend, gap = 0.1, placeRadius + 10
	midX, midY := (from.X+to.X)/2-(to.Y-from.Y)*bend, (from.Y+to.Y)/2+(to.X-from.X)*bend
	short := gap / math.Hypot(midX-to.X, midY-to.Y)
	return fmt.Sprintf("M%.1f %.1fQ%.1f %.1f %.1f %.1f", from.X, from.Y, midX, midY, to.X+(midX-to.X)*short, to.Y+(midY-to.Y)*short)
}
