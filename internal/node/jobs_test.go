package node

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/storetest"
)

func TestJobsRunOnAndThroughEveryHost(t *testing.T) {
	r := newRig(t, config.Nodes{})
	r.nodes("a", "relé", "C")
	var heard atomic.Int64
	go r.hub.Listen(t.Context(), func(beat mesh.Heartbeat) {
		for _, flow := range beat.Flows {
			if beat.Host == "C" && flow.From == "relé" {
				heard.Add(flow.Bytes)
			}
		}
	})
	r.carries(3<<20+1, "a", "relé", "C")
	r.carries(100, "a", mesh.Controller, "C")
	r.carries(200, mesh.Controller, "a")
	r.carries(300, "a", mesh.Controller)
	r.eventually("a heartbeat reports the traffic", func() bool { return heard.Load() > 0 })

	if flow, err := r.hub.Probe(t.Context(), mesh.Probe{From: "a", Host: "C", Bytes: 1 << 20}); err != nil || flow.Bytes == 0 {
		t.Errorf("probe: %+v, %v", flow, err)
	}
	job, _ := r.job(1<<20, "a", "C")
	sample := mesh.Sample{Host: "a", Source: "a", Object: job.Object, Size: job.Size}
	if squeeze, err := r.hub.Sample(t.Context(), sample); err != nil || squeeze.CompressedBytes == 0 {
		t.Errorf("sample: %+v, %v", squeeze, err)
	}
	sample.Source = "C"
	if _, err := r.hub.Sample(t.Context(), sample); err == nil {
		t.Error("a node sampled a store that it does not reach")
	}
	job.Host = "nobody"
	if _, err := r.hub.Carry(t.Context(), job, nil); !errors.Is(err, mesh.ErrNotStarted) {
		t.Errorf("a job for an unknown host: %v", err)
	}
}

func TestPaceReachesTheNode(t *testing.T) {
	r := newRig(t, config.Nodes{})
	r.nodes("a", "b")
	job, data := r.job(9<<20+5, "a", "b")
	job.Paced = true
	var allowed int64
	until := func(limit int64) pace {
		allowed = 0
		return func(_ context.Context, bytes int) error {
			if allowed += int64(bytes); allowed > limit {
				return errors.New("pre-empted")
			}
			return nil
		}
	}
	if outcome, err := r.hub.Carry(t.Context(), job, until(6<<20)); err != nil || outcome.Fault != mesh.Cancelled || outcome.Routes[0].Bytes > 6<<20 {
		t.Fatalf("a job that was allowed 6 MiB: %+v, %v", outcome, err)
	}
	storetest.Lists(t, r.store("b"), "", store.MarkerName)
	if outcome, err := r.hub.Carry(t.Context(), job, until(1<<30)); err != nil || outcome.Fault != mesh.NoFault || allowed < job.Size {
		t.Fatalf("%d of %d bytes were asked for: %+v, %v", allowed, job.Size, outcome, err)
	}
	storetest.Holds(t, r.store("b"), job.Object, data)

	ctx, cancel := context.WithCancel(t.Context())
	ended := r.held(ctx, "a", "b")
	cancel()
	if err := <-ended; !strings.Contains(err.Error(), string(mesh.Cancelled)) {
		t.Errorf("a cancelled job: %v", err)
	}
}
