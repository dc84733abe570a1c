package route

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/gems-archive/gems/internal/mesh"
)

const (
	mb       = 1e6
	fullBlob = 16 << 20
)

// layout builds a Map. A host is at the site that is its name's first letter, and
// serves a store of its own name. Links that are not given are down.
type layout struct{ Map }

func hosts(names ...string) *layout {
	l := &layout{}
	for _, name := range names {
		l.Hosts = append(l.Hosts, Host{Name: mesh.Name(name), Site: name[:1], Disk: 1e12, FreeMemory: 1 << 30})
		l.Stores = append(l.Stores, Store{ID: mesh.StoreID(name), Site: name[:1], Access: []Access{{Host: mesh.Name(name), Own: true}}})
	}
	return l.linked(func(Host, Host) float64 { return 0 })
}

func (l *layout) linked(rate func(from, to Host) float64) *layout {
	l.Links = nil
	for _, from := range l.Hosts {
		for _, to := range l.Hosts {
			if from.Name != to.Name {
				r := rate(from, to)
				l.Links = append(l.Links, Link{From: from.Name, To: to.Name, Rate: Exactly(r), Down: r == 0})
			}
		}
	}
	return l
}

// with takes rates in MB/s by "from>to".
func (l *layout) with(rates map[string]float64) *layout {
	return l.linked(func(from, to Host) float64 { return mb * rates[string(from.Name+">"+to.Name)] })
}

func (l *layout) uniform(within, between float64) *layout {
	return l.linked(func(from, to Host) float64 {
		if from.Site == to.Site {
			return within * mb
		}
		return between * mb
	})
}

func (l *layout) priced(sites ...Site) *layout {
	l.Sites = sites
	return l
}

func request(target mesh.StoreID, sources ...mesh.StoreID) Request {
	return Request{Size: fullBlob, Target: target, Sources: sources, Tradeoff: 1}
}

func (l *layout) plan(t *testing.T, r Request) Plan {
	t.Helper()
	plan, err := New(l.Map).Plan(r)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func paths(plan Plan) string {
	var all []string
	for _, r := range plan.Routes {
		path := ""
		for _, hop := range r.Hops {
			path += string(hop) + ">"
		}
		all = append(all, path+string(plan.Host))
	}
	return strings.Join(all, " ")
}

func near(t *testing.T, what string, got, want float64) {
	t.Helper()
	if !(math.Abs(got-want) <= 1e-6*math.Abs(want)) {
		t.Errorf("%s is %g, want %g", what, got, want)
	}
}

// randomLayout has sites a, b and so on, with hosts a0, a1 and so on.
func randomLayout(rng *rand.Rand, sites, mostNodes int) *layout {
	var names []string
	for site := range sites {
		for node := range 1 + rng.IntN(mostNodes) {
			names = append(names, fmt.Sprintf("%c%d", 'a'+site, node))
		}
	}
	return hosts(names...).linked(func(from, to Host) float64 {
		switch {
		case from.Site == to.Site:
			return 1000 * mb
		case rng.IntN(5) == 0 && from.Name+to.Name != "a0b0":
			return 0
		}
		return (1 + 49*rng.Float64()) * mb
	})
}

func (l *layout) randomPrices(rng *rand.Rand) *layout {
	for _, h := range l.Hosts {
		if strings.HasSuffix(string(h.Name), "0") && len(h.Name) == 2 {
			l.Sites = append(l.Sites, Site{Name: h.Site, Egress: float64(rng.IntN(4)) * 0.03, NodePrice: float64(rng.IntN(3)) * 0.5})
		}
	}
	for i := range l.Stores {
		l.Stores[i].Egress = float64(rng.IntN(5)/4) * 0.09
	}
	return l
}

// maxFlow is Ford and Fulkerson's.
func (l *layout) maxFlow(from, to mesh.Name) (total float64) {
	left := map[[2]mesh.Name]float64{}
	for _, link := range l.Links {
		left[[2]mesh.Name{link.From, link.To}] = link.Rate.Mean
	}
	var push func(at mesh.Name, most float64, seen map[mesh.Name]bool) float64
	push = func(at mesh.Name, most float64, seen map[mesh.Name]bool) float64 {
		if seen[at] = true; at == to {
			return most
		}
		for _, h := range l.Hosts {
			if edge := [2]mesh.Name{at, h.Name}; !seen[h.Name] && left[edge] > 1 {
				if pushed := push(h.Name, min(most, left[edge]), seen); pushed > 0 {
					left[edge] -= pushed
					left[[2]mesh.Name{h.Name, at}] += pushed
					return pushed
				}
			}
		}
		return 0
	}
	for {
		pushed := push(from, math.Inf(1), map[mesh.Name]bool{})
		if total += pushed; pushed == 0 {
			return total
		}
	}
}
