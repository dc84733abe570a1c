package relay

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/gems-archive/gems/internal/mesh"
)

const (
	// probeTime ends a probe of a narrow link early: it has shown enough by then.
	probeTime = 2 * time.Second
	// sampledParts is how many places in a blob are compressed to judge all of it.
	sampledParts = 4
)

// Probe measures the link from another host. Its bytes are not among the Flows of Report.
func (c *Carrier) Probe(ctx context.Context, signed mesh.Signed) (mesh.Flow, error) {
	probe, err := c.trust.OpenProbe(signed)
	if err != nil {
		return mesh.Flow{}, err
	}
	if probe.Host != c.trust.Self {
		return mesh.Flow{}, fmt.Errorf("the probe is for %s, and this is %s", probe.Host, c.trust.Self)
	}
	in, err := c.open(ctx, probe.From, 0, probePath, signed.Header(), new(meter))
	if err != nil {
		return mesh.Flow{}, err
	}
	defer in.close()
	buffer := frameBuffers.Get().(*frameBuffer)
	defer frameBuffers.Put(buffer)
	// The first quarter meets TCP's slow start, or a shaper's burst, so the rest gives the speed.
	var bytes, early int64
	began := time.Now()
	steady := began
	for bytes < probe.Bytes && time.Since(began) < probeTime {
		if bytes < probe.Bytes/4 && time.Since(began) < probeTime/4 {
			early, steady = bytes, time.Now()
		}
		n, err := in.Read(buffer[:rawSize/4])
		if bytes += int64(n); err != nil && bytes < probe.Bytes {
			return mesh.Flow{}, fmt.Errorf("probing the link from %s: %w", probe.From, err)
		}
	}
	return mesh.Flow{From: probe.From, Bytes: bytes, Seconds: time.Since(steady).Seconds() * float64(bytes) / float64(max(bytes-early, 1))}, nil
}

func (c *Carrier) serveProbe(out outlet, r *http.Request) (refusal error) {
	probe, err := c.trust.OpenProbe(mesh.FromHeader(r.Header.Get(ticketHeader)))
	if err != nil {
		return err
	}
	if probe.From != c.trust.Self || probe.Host != mesh.Caller(r) {
		return errors.New("the probe is of another link")
	}
	zeros := make([]byte, rawSize)
	for left := probe.Bytes; left > 0 && err == nil; left -= rawSize {
		_, err = out.Write(zeros[:min(left, rawSize)])
	}
	return nil
}

// Sample compresses parts of a blob as a first hop would. Seconds is for the compression alone.
func (c *Carrier) Sample(ctx context.Context, sample mesh.Sample) (mesh.Squeeze, error) {
	var squeeze mesh.Squeeze
	job, stride := mesh.Job{Object: sample.Object}, max(sample.Size/sampledParts/packedSize, 1)*packedSize
	encoder() // its start-up is no part of its speed
	for from := int64(0); from < min(sample.Size, sampledParts*stride); from += stride {
		err := c.readPiece(ctx, job, mesh.Route{Source: sample.Source}, span{from, min(from+packedSize, sample.Size)}, func(data []byte) error {
			began := time.Now()
			defer func() { squeeze.Seconds += time.Since(began).Seconds() }()
			squeeze.Bytes += int64(len(data))
			return writeFrames(payloadCounter{&squeeze.CompressedBytes}, data, true)
		})
		if err != nil {
			return mesh.Squeeze{}, err
		}
	}
	return squeeze, nil
}

// payloadCounter is an io.Writer of whole frames.
type payloadCounter struct{ bytes *int64 }

func (c payloadCounter) Write(frame []byte) (int, error) {
	*c.bytes += int64(len(frame) - headerSize)
	return len(frame), nil
}
