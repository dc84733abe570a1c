package engine

import (
	"context"
	"slices"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/metadb"
)

const (
	// sampledBlobs is how many evenly spaced bytes of a consignment have their blobs sampled.
	sampledBlobs = 16
	sampledBytes = 256 << 10
	// samplePatience bounds the wait for slow stores. The samples that are in by then decide.
	samplePatience = 5 * time.Second
)

// sample compresses pieces from all over a consignment. Each blob's result counts for its share of the bytes.
func (e *Engine) sample(ctx context.Context, c *consignment) mesh.Squeeze {
	ctx, cancel := context.WithTimeout(ctx, samplePatience)
	defer cancel()
	chosen, weights := spacedEvenly(c.blobs)
	samples := make([]mesh.Squeeze, len(chosen))
	var sampling errgroup.Group
	sampling.SetLimit(2)
	for i, b := range chosen {
		sampling.Go(func() error {
			s, err := e.dispatcher.Sample(ctx, c.view, b)
			if err == nil && s.Bytes == 0 {
				s, err = sampleHere(ctx, c.view, b)
			}
			if err == nil {
				samples[i] = s
			}
			return nil
		})
	}
	_ = sampling.Wait() // a blob that gives no sample is left out
	var total mesh.Squeeze
	var weight, shrunk float64
	var paces []float64
	for i, s := range samples {
		if s.Bytes > 0 {
			total.Bytes, paces = total.Bytes+s.Bytes, append(paces, s.Seconds/float64(s.Bytes))
			weight, shrunk = weight+weights[i], shrunk+weights[i]*min(1, float64(s.CompressedBytes)/float64(s.Bytes))
		}
	}
	if total.Bytes > 0 {
		// The median leaves out the samples that had to wait for a processor.
		slices.Sort(paces)
		total.CompressedBytes, total.Seconds = int64(float64(total.Bytes)*shrunk/weight), float64(total.Bytes)*paces[len(paces)/2]
	}
	return total
}

// sampleHere reads the middle of a blob on the control host, if that is free.
func sampleHere(ctx context.Context, v *fleet.View, b metadb.Blob) (mesh.Squeeze, error) {
	for id := range b.Good.Intersect(v.Reachable).Without(v.Paused).All() {
		m, site := v.Member(id), v.Stores[id].Site
		if m.Config.Price.Egress > 0 || site != v.Config.Site && v.Config.SiteNamed(site).Egress > 0 {
			continue
		}
		part := make([]byte, min(b.Size, sampledBytes))
		if _, err := m.Link.ReadInto(ctx, b.Object(), (b.Size-int64(len(part)))/2, part); err != nil {
			return mesh.Squeeze{}, err
		}
		encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
		if err != nil {
			return mesh.Squeeze{}, err
		}
		began := time.Now()
		packed := encoder.EncodeAll(part, nil)
		return mesh.Squeeze{Bytes: int64(len(part)), CompressedBytes: int64(len(packed)), Seconds: time.Since(began).Seconds()}, nil
	}
	return mesh.Squeeze{}, nil
}

// spacedEvenly returns all of a few blobs, or else those that some evenly spaced bytes fall in.
func spacedEvenly(blobs []metadb.Blob) (chosen []metadb.Blob, weights []float64) {
	var total, passed int64
	for _, b := range blobs {
		total += b.Size
	}
	marksBefore := func(offset int64) int64 { return (offset*sampledBlobs + total/2) / max(total, 1) }
	for _, b := range blobs {
		weight := b.Size
		if len(blobs) > sampledBlobs {
			weight = marksBefore(passed+b.Size) - marksBefore(passed)
		}
		if passed += b.Size; weight > 0 {
			chosen, weights = append(chosen, b), append(weights, float64(weight))
		}
	}
	return chosen, weights
}
