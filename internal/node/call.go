package node

import (
	"context"
	"sync"

	"github.com/gems-archive/gems/internal/hub/bus"
	"github.com/gems-archive/gems/internal/transfer"
)

// call is a job, a probe or a sample that is running. It is the transfer.Pace of a paced job.
type call struct {
	line   *bus.Line
	number uint64
	cancel context.CancelFunc

	mu sync.Mutex
	// The job has size bytes. The others are running totals.
	size, used, wanted, granted int64
	// more is closed by the next grant.
	more chan struct{}
}

// start runs a request. The session's lock is held.
func (s *session) start(m bus.Message) {
	ctx, cancel := context.WithCancel(s)
	c := &call{line: s.Line, number: m.Call, cancel: cancel, more: make(chan struct{})}
	s.calls[m.Call] = c
	s.running.Go(func() {
		defer cancel()
		result, err := s.node.run(ctx, c, m)
		if err != nil {
			result.Error = err.Error()
		}
		s.Send(bus.Message{Call: m.Call, Result: &result})
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.calls, m.Call)
	})
}

func (n *Node) run(ctx context.Context, c *call, m bus.Message) (result bus.Result, err error) {
	switch {
	case m.Probe != nil:
		result.Flow, err = n.carrier.Probe(ctx, m.Probe)
	case m.Sample != nil:
		result.Squeeze, err = n.carrier.Sample(ctx, *m.Sample)
	default:
		var pace transfer.Pace
		// The carrier says what is wrong with a job that does not open.
		if job, _ := n.trust.OpenJob(m.Job); job.Paced {
			pace, c.size, c.wanted = c, job.Size, min(job.Size, bus.Ahead)
		}
		result.Outcome = n.carrier.Carry(ctx, m.Job, pace)
	}
	return result, err
}

// Chunk implements transfer.Pace.
func (c *call) Chunk() int { return 0 }

// Wait implements transfer.Pace.
func (c *call) Wait(ctx context.Context, bytes int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.used += int64(bytes)
	needed := c.used
	if wanted := max(needed, min(needed+bus.Ahead, c.size)); wanted > c.wanted {
		c.wanted = wanted
		c.line.Send(bus.Message{Call: c.number, Wanted: wanted})
	}
	for c.granted < needed && ctx.Err() == nil {
		more := c.more
		c.mu.Unlock()
		select {
		case <-more:
		case <-ctx.Done():
		}
		c.mu.Lock()
	}
	if c.granted < needed {
		c.used -= int64(bytes)
	}
	return context.Cause(ctx)
}

func (c *call) grant(total int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.more)
	c.granted, c.more = total, make(chan struct{})
}
