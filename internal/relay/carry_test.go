package relay

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/storetest"
	"github.com/gems-archive/gems/internal/transfer"
)

const mib = 1 << 20

func TestEverySizeArrivesOverAChain(t *testing.T) {
	n := newNetwork(t, "from", "r1", "r2", "to")
	for i, size := range []int{0, 1, rawSize, rawSize + 1, mib - 1, mib + 1, 5*mib + 7} {
		job := n.job(t, noise(byte(i), size), via("from", "r1", "r2"))
		if route := n.carry(t, job).Routes[0]; route.Bytes != job.Size || route.WireBytes != job.Size {
			t.Errorf("%d bytes came as %+v", size, route)
		}
	}
}

func TestAHostReadsASourceItself(t *testing.T) {
	n := newNetwork(t, "mounted", "to")
	own := n["to"].stores
	n["to"].stores = func(id mesh.StoreID) (*transfer.Link, bool) {
		if id == "mounted" {
			return n["mounted"].stores(id)
		}
		return own(id)
	}
	data := noise(1, 3*mib+5)
	job := n.job(t, data, mesh.Route{Source: "mounted"})
	n.carry(t, job)
	n["to"].store.Drop(job.Object)
	n["mounted"].put(t, job.Object, data[:3*mib])
	if route := n.refuse(t, job, mesh.NoRoute, "cut short").Routes[0]; !route.SourceSuspect {
		t.Errorf("a short source gave %+v", route)
	}
}

func TestRoutesShareTheWorkByTheirSpeed(t *testing.T) {
	n := newNetwork(t, "from", "wide", "narrow", "to")
	n["wide"].uplink.Set(12 * mib)
	n["narrow"].uplink.Set(3 * mib)
	var jobs []mesh.Job
	for i := range 4 {
		jobs = append(jobs, n.job(t, noise(byte(i), 6*mib), via("from", "wide"), via("from", "narrow")))
	}
	sent := n.carryAll(t, jobs)
	if sent[1] < mib || sent[0] < 2*sent[1] || sent[0]+sent[1] > 25*mib {
		t.Errorf("24 MiB came as %v", sent)
	}
	var beat mesh.Heartbeat
	n["to"].Report(&beat)
	// Four jobs shared each link, and none of them saw its whole speed.
	if f := beat.Flows[0]; f.From != "narrow" || !f.Relayed || float64(f.Bytes)/f.Seconds < 1.5*mib || float64(f.Bytes)/f.Seconds > 4*mib || beat.DiskBytes != 24*mib {
		t.Errorf("reported %+v", beat)
	}
	if n["to"].Report(&beat); len(beat.Flows) != 0 || beat.DiskBytes != 0 {
		t.Errorf("reported again %+v", beat)
	}
}

func TestARouteCarriesNoMoreThanItsQuota(t *testing.T) {
	n := newNetwork(t, "free", "dear", "to")
	n["free"].uplink.Set(8 * mib)
	job := n.job(t, noise(1, 4*mib), via("free"), via("dear"))
	job.Routes[1].Quota = mib + 5
	if dear := n.carry(t, job).Routes[1]; dear.Bytes == 0 || dear.Bytes > mib+5 {
		t.Errorf("the dear route did %+v", dear)
	}
	n["to"].store.Drop(job.Object)
	n["free"].store.Drop(job.Object)
	if dear := n.refuse(t, job, mesh.NoRoute, "").Routes[1]; dear.Bytes > mib+5 {
		t.Errorf("left alone, the dear route did %+v", dear)
	}
}

func TestFixedSharesIgnoreSpeed(t *testing.T) {
	n := newNetwork(t, "a", "b", "to")
	n["b"].uplink.Set(4 * mib)
	job := n.job(t, noise(1, 4*mib), via("a"), via("b"))
	job.Fixed, job.Routes[0].Rate, job.Routes[1].Rate = true, mib, 3*mib
	if routes := n.carry(t, job).Routes; routes[0].Bytes != mib || routes[1].Bytes != 3*mib {
		t.Errorf("got %+v", routes)
	}
}

func TestAFaultyRouteLosesItsWork(t *testing.T) {
	for name, c := range map[string]struct {
		fault  func(ctx context.Context, h *host, p []byte)
		broken mesh.Name
	}{
		"dies":     {func(_ context.Context, h *host, _ []byte) { _ = h.server.Close() }, "bad"},
		"stalls":   {func(ctx context.Context, _ *host, _ []byte) { <-ctx.Done() }, ""},
		"crawls":   {func(_ context.Context, h *host, _ []byte) { h.uplink.Set(8 << 10) }, ""},
		"corrupts": {func(_ context.Context, _ *host, p []byte) { p[len(p)/2] ^= 1 }, "bad"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNetwork(t, "from", "good", "bad", "to")
			n["good"].uplink.Set(8 * mib)
			var fired atomic.Bool
			n["bad"].after(mib, func(ctx context.Context, p []byte) {
				fired.Store(true)
				c.fault(ctx, n["bad"], p)
			})
			routes := n.carry(t, n.job(t, noise(1, 8*mib), via("from", "good"), via("from", "bad"))).Routes
			// A slow route has no error: the blob did not wait for it to time out. At most
			// the piece at which it failed comes twice.
			if bad := routes[1]; !fired.Load() || bad.Broken != c.broken || bad.SourceSuspect || routes[0].Error != "" || routes[0].Bytes+bad.Bytes > 8*mib+mesh.PieceSize {
				t.Errorf("got %+v", routes)
			}
		})
	}
}

func TestTheHopNearestABreakNamesIt(t *testing.T) {
	n := newNetwork(t, "from", "r1", "r2", "to")
	n["r1"].after(0, func(ctx context.Context, _ []byte) { <-ctx.Done() })
	if route := n.refuse(t, n.job(t, noise(1, mib), via("from", "r1", "r2")), mesh.NoRoute, "r1 sent nothing").Routes[0]; route.Broken != "r1" {
		t.Errorf("got %+v", route)
	}
}

func TestASlowStoreIsNoBrokenLink(t *testing.T) {
	n := newNetwork(t, "from", "r", "to")
	n["from"].hook.Store(new(storetest.Hook(func(context.Context, storetest.Op, string) storetest.Fault {
		time.Sleep(linkPatience + 3*hopPatience)
		return storetest.Fault{}
	})))
	n.carry(t, n.job(t, noise(1, 1000), via("from", "r")))
}

func TestADamagedSourceIsFoundOut(t *testing.T) {
	n := newNetwork(t, "bad", "r", "good", "lacking", "to")
	n["good"].uplink.Set(16 * mib)
	job := n.job(t, noise(1, 4*mib), via("bad"), via("bad", "r"), via("good"), via("lacking"))
	n["bad"].put(t, job.Object, noise(2, 4*mib))
	n["lacking"].store.Drop(job.Object)
	for i, route := range n.carry(t, job).Routes {
		if route.SourceSuspect != (i != 2) || route.Broken != "" {
			t.Errorf("route %d: %+v", i, route)
		}
	}
	n["to"].store.Drop(job.Object)
	n["good"].store.Damage(job.Object, 3*mib)
	n.refuse(t, job, mesh.NoRoute, "do not match")
}

func TestWrongBytesInGoodFramesAreBlamedOnTheHop(t *testing.T) {
	n := newNetwork(t, "from", "liar", "to")
	data := noise(1, 2*mib)
	job := n.job(t, data, via("from"), mesh.Route{Source: "from", Hops: []mesh.Name{"liar"}})
	job.Fixed = true
	// The liar is a first hop with the wrong bytes under the right store's id.
	n["liar"].put(t, job.Object, noise(2, 2*mib))
	own := n["liar"].stores
	n["liar"].stores = func(mesh.StoreID) (*transfer.Link, bool) { return own("liar") }
	if routes := n.carry(t, job).Routes; routes[1].Broken != "liar" || routes[1].SourceSuspect || routes[0].Error != "" {
		t.Errorf("got %+v", routes)
	}
}

func TestAHeldBlobIsNotSentButADamagedOneIs(t *testing.T) {
	n := newNetwork(t, "from", "to")
	data := noise(1, mib)
	job := n.job(t, data, via("from"))
	n["to"].put(t, job.Object, data)
	if outcome := n.carry(t, job); !outcome.Held || n["from"].sent.Load() != 0 {
		t.Errorf("got %+v", outcome)
	}
	n["to"].store.Damage(job.Object, 5)
	if n.carry(t, job).Held {
		t.Error("a damaged copy passed for the blob")
	}
}

func TestTheTargetMustBeTheStoreMeant(t *testing.T) {
	n := newNetwork(t, "from", "to")
	job := n.job(t, noise(1, 1000), via("from"))
	n["to"].hook.Store(new(storetest.Hook(func(_ context.Context, op storetest.Op, _ string) (f storetest.Fault) {
		if op == storetest.OpPut {
			f.Before = store.ErrNoRoom
		}
		return f
	})))
	n.refuse(t, job, mesh.TargetFull, "no more data")
	n["to"].put(t, store.MarkerName, []byte(`{"store":"other","encoding":"plain"}`))
	n.refuse(t, job, mesh.TargetFailed, "another store")
	n["to"].put(t, store.MarkerName, []byte(`{"store":"to","encoding":"age"}`))
	n.refuse(t, job, mesh.TargetFailed, "no key")
}

func TestOnlyWhatShrinksIsCompressed(t *testing.T) {
	n := newNetwork(t, "from", "r", "to")
	data := append(bytes.Repeat([]byte("0123456789abcdef"), mib/16), noise(1, mib)...)
	job := n.job(t, data, via("from", "r"))
	job.Routes[0].Compress = true
	if route := n.carry(t, job).Routes[0]; route.Bytes != 2*mib || route.WireBytes < mib || route.WireBytes > mib+mib/20 {
		t.Errorf("got %+v", route)
	}
	squeeze, err := n["from"].Sample(t.Context(), mesh.Sample{Source: "from", Object: job.Object, Size: job.Size})
	if ratio := float64(squeeze.Bytes) / float64(squeeze.CompressedBytes); err != nil || ratio < 1.9 || ratio > 2 || squeeze.Seconds <= 0 {
		t.Errorf("sampled %+v, %v", squeeze, err)
	}
}

func TestFramesAreBounded(t *testing.T) {
	frame := func(kind byte, payload []byte) []byte {
		return seal(append(make([]byte, headerSize), payload...), kind)
	}
	for name, bad := range map[string][]byte{
		"unpacks to too much":   frame(zstdFrame, encoder().EncodeAll(make([]byte, 2*packedSize), nil)),
		"is too long":           frame(rawFrame, make([]byte, packedSize+1)),
		"is not zstd":           frame(zstdFrame, []byte("text")),
		"has an unknown kind":   frame(7, []byte("text")),
		"goes beyond the piece": bytes.Repeat(frame(rawFrame, make([]byte, 200<<10)), 6),
	} {
		if err := readFrames(bytes.NewReader(bad), mib, func([]byte, int) {}); !errors.Is(err, errMangled) {
			t.Errorf("a frame that %s gave %v", name, err)
		}
	}
}

func TestMemoryAnswersLaterReaders(t *testing.T) {
	n := newNetwork(t, "from", "to", "next", "last")
	job := n.job(t, noise(1, 3*mib), via("from"))
	job.Routes[0].FromMemory = true
	n.carry(t, job)
	job.Host, job.Target = "next", "next"
	n.carry(t, job)
	job.Host, job.Target, job.Routes[0].Source, job.Routes[0].Hops = "last", "last", "to", []mesh.Name{"to"}
	n.carry(t, job)
	if from, to := n["from"].reads.Load(), n["to"].reads.Load(); from != 1 || to != 0 {
		t.Errorf("the source was read %d times, and the receiver %d", from, to)
	}
}

func TestTheCacheIsBounded(t *testing.T) {
	var c cache
	defer c.clear()
	for i := range 20 {
		buffer := blob.NewBuffer(mib)
		c.keep(blob.Hash{byte(i)}, buffer)
		buffer.Release()
	}
	c.entries[0].used = time.Now().Add(-stillWanted)
	buffer := blob.NewBuffer(mib)
	defer buffer.Release()
	if c.keep(blob.Hash{99}, buffer); c.bytes != cacheBytes || c.entries[len(c.entries)-1].hash[0] != 99 {
		t.Errorf("%d bytes in %d entries", c.bytes, len(c.entries))
	}
}
