package dispatch

import (
	"math"
	"testing"
	"time"

	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/route"
)

func TestALinkThatFailedStaysDownUntilItPassesACheck(t *testing.T) {
	tr, p := newTraffic(t), pair{"a", "b"}
	down := func() bool {
		chart, _ := tr.draw(map[mesh.Name]string{"a": "A", "b": "B"}, 1)
		return chart.Links[0].Down
	}
	if tr.failed(p); len(tr.rested()) != 0 {
		t.Error("it is checked before it has rested")
	}
	if tr.at = tr.at.Add(time.Hour); !down() || len(tr.rested()) != 1 {
		t.Errorf("after its rest, down is %v and the checks are %v", down(), tr.rested())
	}
	if tr.mended(p); down() {
		t.Error("it is down after passing")
	}
}

func TestSamplesOfAHostThatFellSilentDoNotCount(t *testing.T) {
	tr, p, other := newTraffic(t), pair{"a", "b"}, pair{"a", "c"}
	tr.run(time.Second, map[pair]float64{other: 4})
	tr.run(time.Second, map[pair]float64{p: 4})
	wait := func() {
		for range 12 {
			tr.at = tr.at.Add(beatEvery)
			tr.heard(mesh.Heartbeat{Host: "b", Boot: "1", Flows: []mesh.Flow{{From: "a", Seconds: beatEvery.Seconds()}}}, nil)
		}
	}
	wait()
	tr.fellSilent("a")
	if wait(); tr.gauges[p.key()].Known() {
		t.Errorf("it keeps %+v", tr.gauges[p.key()])
	}
	tr.expect(other.key(), 4)
	tr.run(time.Second, map[pair]float64{p: 4})
	tr.expect(p.key(), 4)
}

func TestALostJobIsBoundedByItsSendersCap(t *testing.T) {
	tr, plan := newTraffic(t), route.Plan{Host: "b", Routes: []mesh.Route{{Hops: []mesh.Name{"a"}}, {Hops: []mesh.Name{"a", "r"}}}}
	uncapped := tr.mostCarried(plan, 64e6, 2*time.Second)
	tr.host("a").beat.Bandwidth = 4e6
	if capped := 64e6 * tr.mostCarried(plan, 64e6, 2*time.Second); uncapped != 1 || math.Abs(capped-8e6-mesh.PieceSize) > 1 {
		t.Errorf("a share of %v without a cap, and %v bytes with one", uncapped, capped)
	}
}
