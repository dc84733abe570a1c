package route

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/gems-archive/gems/internal/mesh"
)

var (
	text  = mesh.Squeeze{Bytes: 4e6, CompressedBytes: 1e6, Seconds: 0.02}
	noise = mesh.Squeeze{Bytes: 4e6, CompressedBytes: 4e6, Seconds: 0.002}
)

func diamond() *layout {
	return hosts("a", "b", "c", "d").with(map[string]float64{"a>b": 10, "a>c": 30, "c>b": 20, "a>d": 5, "d>b": 50})
}

func TestPathsAreTakenWidestFirst(t *testing.T) {
	for _, c := range []struct {
		name   string
		change func(*Request)
		want   string
	}{
		{"all", func(*Request) {}, "a>c>b a>b a>d>b"},
		{"one route", func(r *Request) { r.Routes = 1 }, "a>c>b"},
		{"two nodes", func(r *Request) { r.Nodes = 2 }, "a>b"},
		{"a forbidden site", func(r *Request) { r.Sites = []string{"a", "b", "d"} }, "a>b a>d>b"},
		{"a failed relay", func(r *Request) { r.Avoid = []mesh.Name{"d"} }, "a>c>b a>b"},
		{"two sources", func(r *Request) { r.Sources = append(r.Sources, "d") }, "d>b a>c>b a>b"},
	} {
		r := request("b", "a")
		if c.change(&r); paths(diamond().plan(t, r)) != c.want {
			t.Errorf("%s: got %s, want %s", c.name, paths(diamond().plan(t, r)), c.want)
		}
	}
}

func TestThereMayBeNoRoute(t *testing.T) {
	forbidden := request("b", "a")
	forbidden.Sites = []string{"b", "c"}
	for _, r := range []Request{request("a", "b"), request("b"), request("b", "b"), request("x", "a"), request("b", "x"), forbidden} {
		if plan, err := New(diamond().Map).Plan(r); !errors.Is(err, ErrNoRoute) {
			t.Errorf("%+v: got %s, %v", r, paths(plan), err)
		}
	}
}

func TestParallelNodesGainAsInTheModel(t *testing.T) {
	l := hosts("a0", "a1", "a2", "a3", "a4", "b0", "b1", "b2", "b3", "b4").uniform(300, 10)
	plan := l.plan(t, request("b0", "a0"))
	near(t, "LRO", New(l.Map).LRO(), 30)
	near(t, "the rate of "+paths(plan), plan.Rate, 10*mb*(30+29+28+27+26)/30)
	if plan.Nodes != 10 || len(plan.Routes) != 5 || plan.Guessed {
		t.Errorf("got %+v", plan)
	}
	l.Trunks = []Trunk{{From: "a", To: "b", Rate: 15 * mb}}
	near(t, "the rate on a trunk", l.plan(t, request("b0", "a0")).Rate, 15*mb)
}

func TestNodesGoToTheNarrowestHopBeforeANarrowerPathOpens(t *testing.T) {
	l := hosts("a0", "a1", "b0", "b1", "c0").linked(func(from, to Host) float64 {
		return mb * map[string]float64{"aa": 300, "bb": 300, "ab": 10, "ac": 4, "cb": 4}[from.Site+to.Site]
	})
	if got := paths(l.plan(t, request("b0", "a0"))); got != "a0>b0 a0>a1>b1>b0 a0>c0>b0" {
		t.Error(got)
	}
}

func TestGatheringSpreadsOverTheReceivers(t *testing.T) {
	l := hosts("a0", "c0", "d0", "b0", "b1", "b2").uniform(300, 10)
	r := request("b0", "a0", "c0", "d0")
	r.Routes = 3
	if got := paths(l.plan(t, r)); got != "a0>b0 c0>b1>b0 d0>b2>b0" {
		t.Error(got)
	}
}

func TestCapsAndDisksBoundAPlan(t *testing.T) {
	for name, bound := range map[string]func(source, target *Host){
		"cap":      func(source, _ *Host) { source.Bandwidth = 22 * mb },
		"uplink":   func(source, _ *Host) { source.Uplink = 22 * mb },
		"downlink": func(_, target *Host) { target.Downlink = 22 * mb },
		"reading":  func(source, _ *Host) { source.Disk = 22 * mb },
		"writing":  func(_, target *Host) { target.Disk = 22 * mb },
	} {
		l := diamond()
		bound(&l.Hosts[0], &l.Hosts[1])
		near(t, name, l.plan(t, request("b", "a")).Rate, 22*mb)
	}
}

func TestUnknownLinksAreTriedAndCalledAGuess(t *testing.T) {
	l := hosts("a", "b", "c")
	l.Links = []Link{{From: "b", To: "a", Rate: Exactly(40 * mb)}}
	plan := l.plan(t, request("b", "a"))
	if paths(plan) != "a>b a>c>b" || !plan.Guessed || plan.Routes[0].Rate != 40*mb || New(l.Map).LRO() != 10 {
		t.Errorf("got %+v", plan)
	}
}

func TestMoneyFollowsTheModel(t *testing.T) {
	l := diamond().priced(Site{Name: "a", Egress: 0.02, NodePrice: 3.6}, Site{Name: "c", Egress: 0.1})
	l.Stores[0].Egress = 0.01
	r := request("b", "a")
	r.Size = 35e9
	fastest := l.plan(t, r)
	near(t, "the time", fastest.Seconds, 1000)
	near(t, "the money", fastest.Money, 1+35*0.03+20*0.1)
	near(t, "the worst", fastest.Worst, 1+35*0.13)
	r.Tradeoff = 0
	near(t, "the least money", l.plan(t, r).Money, 35e9/(15*mb)*0.001+35*0.03)
}

func TestATradeoffBuysPartOfADearRoute(t *testing.T) {
	l, r := hosts("a", "b", "c").uniform(0, 10).priced(Site{Name: "c", Egress: 0.1}), request("b", "a")
	fastest := l.plan(t, r)
	r.Tradeoff = 0.5
	half := l.plan(t, r)
	near(t, "the money", half.Money, fastest.Money/2)
	near(t, "the worst", half.Worst, half.Money)
	near(t, "the time", half.Seconds, 1.5*fastest.Seconds)
	near(t, "the quota", float64(half.Routes[1].Quota), fullBlob/4)
}

func TestCompressionIsUsedWhereItPays(t *testing.T) {
	for _, c := range []struct {
		name             string
		sample           mesh.Squeeze
		link             float64
		egress, tradeoff float64
		want             bool
	}{
		{"text on a narrow link", text, 10, 0, 1, true},
		{"text on a wide link", text, 500, 0, 1, false},
		{"text on a wide, priced link, cheaply", text, 500, 0.09, 0, true},
		{"text on a wide, priced link, fast", text, 500, 0.09, 1, false},
		{"noise", noise, 10, 0.09, 0, false},
		{"no sample", mesh.Squeeze{}, 10, 0.09, 0, false},
	} {
		r := request("b", "a")
		r.Squeeze, r.Tradeoff = c.sample, c.tradeoff
		plan := hosts("a", "b").uniform(0, c.link).priced(Site{Name: "a", Egress: c.egress}).plan(t, r)
		if plan.Compressed() != c.want {
			t.Errorf("%s: got %+v", c.name, plan)
		} else if c.want {
			near(t, c.name, plan.Money, c.egress*fullBlob/4/1e9)
		}
	}
}

func TestTheWayWithinASiteGoesByScore(t *testing.T) {
	for _, c := range []struct {
		size    int64
		readers int
		mounted bool
		forced  Way
		want    Way
	}{
		{size: fullBlob, readers: 1, want: Direct},
		{size: fullBlob, readers: 8, want: Swarm},
		{size: 64 << 10, readers: 8, want: Memory},
		{size: fullBlob, readers: 1, mounted: true, want: Shared},
		{size: fullBlob, readers: 8, forced: Memory, want: Memory},
		{size: fullBlob, readers: 1, forced: Shared, want: Direct},
	} {
		l := hosts("a0", "a1", "a2", "b0").uniform(100, 100)
		if c.mounted {
			l.Stores[0].Access = append(l.Stores[0].Access, Access{Host: "a2", Mounted: true})
		}
		r := request("a2", "a0", "a1", "b0")
		r.Size, r.Readers, r.Way = c.size, c.readers, c.forced
		plan := l.plan(t, r)
		if plan.Way != c.want || slices.Contains(plan.Hosts(), "b0") || plan.Routes[0].FromMemory != (c.want == Memory) {
			t.Errorf("%+v: got %+v", c, plan)
		}
	}
}

func TestABusyHolderIsPassedOver(t *testing.T) {
	l := hosts("a0", "a1", "a2").uniform(100, 0)
	l.Hosts[0].Load = 1
	if got := paths(l.plan(t, request("a2", "a0", "a1"))); got != "a1>a2" {
		t.Error(got)
	}
}

func broadcast() (*layout, Shipment) {
	l := hosts("a", "b", "c", "d", "e").linked(func(from, _ Host) float64 {
		if from.Name == "a" {
			return 10 * mb
		}
		return 100 * mb
	})
	l.Hosts[0].Uplink = 10 * mb
	return l, Shipment{Request: request("", "a"), Targets: []mesh.StoreID{"b", "c", "d", "e"}, Bytes: 10e9}
}

func TestANarrowOrDearLinkIsCrossedOnce(t *testing.T) {
	narrow, s := broadcast()
	dear := hosts("a", "b", "c", "d", "e").uniform(0, 10).priced(Site{Name: "a", Egress: 0.09})
	for _, l := range []*layout{narrow, dear} {
		steps, err := New(l.Map).Spread(s.Request, s.Targets)
		if err != nil || len(steps) != 4 {
			t.Fatal(steps, err)
		}
		for i, step := range steps {
			if slices.Contains(step.Hosts(), "a") != (i == 0) {
				t.Errorf("step %d is %s", i, paths(step))
			}
		}
	}
	forecast, err := New(narrow.Map).Predict([]Shipment{s}, nil)
	if err != nil || math.Abs(forecast.Seconds-1000) > 1 {
		t.Errorf("got %g s, %v", forecast.Seconds, err)
	}
}

func TestASourceWithWideLinksServesAllItself(t *testing.T) {
	l := hosts("a", "b", "c").with(map[string]float64{"a>b": 100, "a>c": 90, "b>c": 5})
	steps, err := New(l.Map).Spread(request("", "a"), []mesh.StoreID{"c", "b"})
	if err != nil || steps[1].Routes[0].Source != "a" {
		t.Error(steps, err)
	}
}

func TestShipmentsShareWhatTheyHaveInCommon(t *testing.T) {
	l := hosts("a", "b", "c", "d").with(map[string]float64{"a>b": 10, "c>d": 10})
	fallback := New(hosts("a", "c").uniform(0, 2).Map)
	ship := func(from, to mesh.StoreID) Shipment {
		return Shipment{Request: request("", from), Targets: []mesh.StoreID{to}, Bytes: 10e9}
	}
	for want, shipments := range map[float64][]Shipment{
		1000: {ship("a", "b"), ship("c", "d")},
		2000: {ship("a", "b"), ship("a", "b")},
		5000: {ship("a", "b"), ship("a", "c")},
	} {
		if got, err := New(l.Map).Predict(shipments, fallback); err != nil || math.Abs(got.Seconds-want) > 1 {
			t.Errorf("got %g s, %v; want %g", got.Seconds, err, want)
		}
	}
}

func TestTermsChooseAmongQuotes(t *testing.T) {
	l := diamond().priced(Site{Name: "c", Egress: 0.1}, Site{Name: "d", Egress: 0.01})
	quotes, err := New(l.Map).Quotes([]Shipment{{Request: request("", "a"), Targets: []mesh.StoreID{"b"}, Bytes: 30e9}}, nil)
	if err != nil || len(quotes) < 3 || quotes[0].Money != 0 {
		t.Fatal(quotes, err)
	}
	none := math.Inf(1)
	const impossible = -1
	for terms, want := range map[Terms]float64{
		{0, none, none}: 0, {1, none, none}: 1, {0.52, none, none}: 0.5, {1, 0, none}: 0, {1, 0.2, none}: 0.1, {0, none, 1500}: 0.5,
		{1, 0.2, 1500}: impossible, {0, none, 800}: impossible,
	} {
		if q, possible := terms.Choose(quotes); possible != (want != impossible) || possible && q.Tradeoff != want {
			t.Errorf("%+v: got %+v", terms, q)
		}
	}
}
