package relay

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/store/storetest"
)

// gate is a Pace that lets so many bytes pass, and then none until it opens.
type gate struct {
	left    atomic.Int64
	waiting atomic.Bool
	open    chan struct{}
}

func (*gate) Chunk() int { return 0 }

func (g *gate) Wait(ctx context.Context, bytes int) error {
	if g.left.Add(-int64(bytes)) < 0 {
		g.waiting.Store(true)
		select {
		case <-g.open:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func TestAHeldJobLetsOthersPassAndThenGoesOn(t *testing.T) {
	n := newNetwork(t, "from", "to")
	pace := &gate{open: make(chan struct{})}
	pace.left.Store(mib)
	chore := n.sign(t, n.job(t, noise(1, 6*mib), via("from")))
	ended := make(chan mesh.Outcome)
	go func() { ended <- n["to"].Carry(t.Context(), chore, pace) }()
	eventually(t, "the job is held", pace.waiting.Load)
	n.carry(t, n.job(t, noise(2, mib), via("from")))
	if sent := n["from"].sent.Load(); sent > 2*mib+mib/100 {
		t.Errorf("%d bytes were sent", sent)
	}
	close(pace.open)
	if outcome := <-ended; outcome.Fault != mesh.NoFault || outcome.Routes[0].Bytes != 6*mib || pace.left.Load() != -5*mib {
		t.Errorf("got %+v, with %d left", outcome, pace.left.Load())
	}
}

func TestRelaysStreamAndACancelledJobStopsThemAll(t *testing.T) {
	n := newNetwork(t, "from", "r1", "r2", "to")
	n["from"].after(rawSize, func(ctx context.Context, _ []byte) { <-ctx.Done() })
	ctx, cancel := context.WithCancel(t.Context())
	signed := n.sign(t, n.job(t, noise(1, mib), via("from", "r1", "r2")))
	ended := make(chan mesh.Outcome)
	go func() { ended <- n["to"].Carry(ctx, signed, nil) }()
	eventually(t, "the start of a piece has passed both relays", func() bool { return n["r2"].sent.Load() > 0 })
	cancel()
	if outcome := <-ended; outcome.Fault != mesh.Cancelled || len(n["to"].store.Names()) != 1 {
		t.Errorf("got %+v", outcome)
	}
	eventually(t, "every hop has stopped", func() bool { return n["from"].serving.Load()+n["r1"].serving.Load()+n["r2"].serving.Load() == 0 })
}

func TestOpposedChainsDoNotDeadlock(t *testing.T) {
	n := newNetwork(t, "a", "b", "c")
	var jobs []mesh.Job
	for i := range 6 * maxBlobs {
		ring := []mesh.Name{"a", "b", "c", "a", "b"}[i%3:]
		job := n.job(t, noise(byte(i), mib), via(ring[0], ring[1]))
		job.Host, job.Target = ring[2], mesh.StoreID(ring[2])
		jobs = append(jobs, job)
	}
	n.carryAll(t, jobs)
}

func TestAHopServesOnlyWhatWasSignedToWhomItNames(t *testing.T) {
	n := newNetwork(t, "from", "r", "other", "to")
	job := n.job(t, noise(1, 2*mib), via("from", "r"))
	expired, elsewhere := job, job
	expired.Expires, elsewhere.Routes = time.Now().Add(-time.Second), []mesh.Route{via("other", "r")}
	selfSigned, _ := n["r"].trust.Identity.Sign(job)
	for name, c := range map[string]struct {
		caller mesh.Name
		ticket mesh.Signed
		piece  span
		served bool
	}{
		"the next hop":              {"r", n.sign(t, job), span{0, 9}, true},
		"a host that skips a relay": {"to", n.sign(t, job), span{0, 9}, false},
		"a host off the route":      {"other", n.sign(t, job), span{0, 9}, false},
		"a node's own signature":    {"r", selfSigned, span{0, 9}, false},
		"no ticket":                 {"r", nil, span{0, 9}, false},
		"an expired job":            {"r", n.sign(t, expired), span{0, 9}, false},
		"another host's hop":        {"r", n.sign(t, elsewhere), span{0, 9}, false},
		"more than a piece":         {"r", n.sign(t, job), span{0, mib + 1}, false},
		"beyond the blob":           {"r", n.sign(t, job), span{2 * mib, 2*mib + 1}, false},
	} {
		in, err := n[c.caller].openPiece(t.Context(), order{job, c.ticket.Header()}, 0, 0, c.piece)
		if (err == nil) != c.served {
			t.Errorf("%s: got %v", name, err)
		}
		if err == nil {
			_, _ = io.Copy(io.Discard, in)
			in.close()
		}
	}
	if outcome := n["other"].Carry(t.Context(), n.sign(t, job), nil); outcome.Fault != mesh.NoRoute {
		t.Errorf("another host's job gave %+v", outcome)
	}
	job.Routes[0].Hops = []mesh.Name{"stranger", "r"}
	n.refuse(t, job, mesh.NoRoute, "not a host of this archive")
}

func TestAProbeMeasuresItsLink(t *testing.T) {
	n := newNetwork(t, "from", "other", "to")
	n["from"].uplink.Set(2 * mib)
	signed := n.sign(t, mesh.Probe{From: "from", Host: "to", Bytes: mib, Expires: time.Now().Add(time.Hour)})
	if flow, err := n["to"].Probe(t.Context(), signed); err != nil || flow.Bytes != mib || flow.Seconds < 0.25 {
		t.Errorf("got %+v, %v", flow, err)
	}
	if _, err := n["other"].open(t.Context(), "from", 0, probePath, signed.Header(), new(meter)); err == nil {
		t.Error("a probe was served to another host")
	}
}

func TestALongPathKeepsManyPiecesInFlight(t *testing.T) {
	n := newNetwork(t, "from", "to")
	var most atomic.Int64
	n["from"].hook.Store(new(storetest.Hook(func(context.Context, storetest.Op, string) storetest.Fault {
		time.Sleep(150 * time.Millisecond)
		most.Store(max(most.Load(), n["from"].serving.Load()))
		return storetest.Fault{}
	})))
	// A window that did not grow with the latency would stay at two.
	if n.carry(t, n.job(t, noise(1, 32*mib), via("from"))); most.Load() < 4 {
		t.Errorf("at most %d pieces were in flight", most.Load())
	}
}
