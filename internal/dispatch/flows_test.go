package dispatch

import (
	"math"
	"testing"
	"time"

	"github.com/gems-archive/gems/internal/mesh"
)

const beatEvery = 250 * time.Millisecond

// traffic is a monitor of hosts a, b, c and r, each at its own site, and its clock.
type traffic struct {
	*monitor
	t  *testing.T
	at time.Time
}

func newTraffic(t *testing.T) *traffic {
	tr := &traffic{t: t, at: time.Unix(1e9, 0)}
	tr.monitor = newMonitor(func() time.Time { return tr.at })
	return tr
}

// run keeps some links at these MB a second for a while. All that r sends is relayed.
func (tr *traffic) run(lasts time.Duration, rates map[pair]float64) {
	peers := []mesh.Peer{{Name: "a", Site: "A"}, {Name: "r", Site: "R"}, {Name: "b", Site: "B"}, {Name: "c", Site: "C"}}
	for range lasts / beatEvery {
		tr.at = tr.at.Add(beatEvery)
		for _, to := range peers {
			beat := mesh.Heartbeat{Host: to.Name, Boot: "1"}
			for _, from := range peers {
				if p := (pair{from.Name, to.Name}); rates[p] > 0 {
					tr.link(p).bulk = 1
					beat.Flows = append(beat.Flows, mesh.Flow{From: p.from, Bytes: int64(rates[p] * 1e6 * beatEvery.Seconds()), Seconds: beatEvery.Seconds(), Relayed: p.from == "r"})
				}
			}
			tr.heard(beat, func() []mesh.Peer { return peers })
		}
	}
}

func (tr *traffic) expect(k key, want float64) {
	tr.t.Helper()
	if got := tr.gauges[k].Mean / 1e6; math.Abs(got-want) > 0.15*want {
		tr.t.Errorf("%v is %.2f MB/s, want %v", k, got, want)
	}
}

var ab, ac, ar, rb = pair{"a", "b"}, pair{"a", "c"}, pair{"a", "r"}, pair{"r", "b"}

func TestALinkThatDropsOrRecoversIsNoticedInASecond(t *testing.T) {
	tr := newTraffic(t)
	tr.run(time.Minute, map[pair]float64{ab: 10, ac: 10})
	for _, rate := range []float64{1, 10} {
		tr.run(time.Second, map[pair]float64{ab: rate, ac: 10})
		tr.expect(ab.key(), rate)
		tr.expect(ac.key(), 10)
		tr.expect(of(uplink, "a"), 0)
	}
}

func TestLinksThatSlowEachOtherShareALimit(t *testing.T) {
	tr := newTraffic(t)
	tr.run(2*time.Second, map[pair]float64{ab: 10})
	tr.run(2*time.Second, nil)
	tr.run(2*time.Second, map[pair]float64{ac: 10})
	tr.run(2*time.Second, nil)
	tr.run(5*time.Second, map[pair]float64{ab: 5, ac: 5})
	tr.expect(ab.key(), 10)
	tr.expect(ac.key(), 10)
	tr.expect(of(uplink, "a"), 10)
	tr.run(2*time.Second, map[pair]float64{ab: 10, ac: 10})
	tr.expect(of(uplink, "a"), 20)
}

func TestARelaysLinkIsBlamedOnlyIfItHoldsTheStreamBack(t *testing.T) {
	tr := newTraffic(t)
	tr.probed(ar, 10e6)
	tr.probed(rb, 10e6)
	tr.run(2*time.Second, map[pair]float64{ar: 1, rb: 1})
	tr.expect(ar.key(), 1)
	tr.expect(rb.key(), 10)
	tr.run(2*time.Second, map[pair]float64{ar: 10, rb: 1})
	tr.expect(rb.key(), 1)
}

func TestSmallBlobsDoNotMakeALinkLookSlow(t *testing.T) {
	tr := newTraffic(t)
	tr.run(time.Second, map[pair]float64{ab: 10})
	tr.link(ab).bulk = 0
	for range 20 {
		tr.flowed(ab, mesh.Flow{From: "a", Bytes: 4000, Seconds: 0.2}, 0.25)
	}
	tr.expect(ab.key(), 10)
}
