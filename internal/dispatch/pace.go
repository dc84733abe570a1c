package dispatch

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/internal/transfer"
)

const (
	// giveWayFor bounds the wait of each piece, so that readers never starve a copy.
	giveWayFor   = time.Second
	giveWayCheck = 20 * time.Millisecond
	// askedAhead is how far a host's asking runs ahead of its receiving.
	askedAhead = 4 * mesh.PieceSize
)

// jobPace is the queue's Pace, if there is one, as one job sees it.
type jobPace struct {
	transfer.Pace
	// giveWay, if set, reports whether the job should leave its links to others.
	giveWay func() bool
	granted atomic.Int64
}

// Wait implements transfer.Pace.
func (p *jobPace) Wait(ctx context.Context, bytes int) error {
	for until := time.Now().Add(giveWayFor); p.giveWay != nil && p.giveWay() && time.Now().Before(until); {
		if err := sleep.For(ctx, giveWayCheck); err != nil {
			return err
		}
	}
	defer p.granted.Add(int64(bytes))
	if p.Pace == nil {
		return nil
	}
	return p.Pace.Wait(ctx, bytes)
}

// Chunk implements transfer.Pace.
func (p *jobPace) Chunk() int {
	if p.Pace == nil {
		return 0
	}
	return p.Pace.Chunk()
}

// unreceived is about how many of the job's bytes have still to come.
func (p *jobPace) unreceived(size int64) int64 { return min(size, size+askedAhead-p.granted.Load()) }

// mostSent is the share of the job that may have been sent.
func (p *jobPace) mostSent(size int64) float64 {
	if p.Pace == nil {
		return 1
	}
	return min(1, float64(p.granted.Load())/float64(max(size, 1)))
}
