package sftp

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// maxChannels leaves room for hashing within OpenSSH's default of ten sessions.
	maxChannels = 6
	// channelWindow is what SSH lets one channel carry in a round trip.
	channelWindow = 2 << 20
	// Every server takes this much in one request.
	safeChunk = 32 << 10
	// maxChunk is the most whole pages that fit a packet.
	maxChunk = maxPacket - 4096

	safeFolders, maxFolders = 32, 256
)

// login is a way onto the server.
type login interface {
	// start runs a command, or the SFTP subsystem if it is empty, until ctx ends.
	start(ctx context.Context, command string) (stream, error)
	// distant says that round trips are long, and that all streams reach one
	// host, so that a transfer may and should be spread over several.
	distant() bool
}

// connection is a login, with the SFTP sessions and shells that run in it.
type connection struct {
	// life ends when the connection is closed.
	life  context.Context
	close context.CancelFunc
	// login, or else err, is set once ready is closed.
	ready  chan struct{}
	login  login
	err    error
	window *window
	limits func(context.Context) (limits, error)
	shells *shells

	// The pool's lock guards these.
	users   int
	retired bool
	idle    *time.Timer

	mu       sync.Mutex
	channels []*channel
	// width is how many channels the server is thought to allow.
	width int
}

// channel is a session, which may still be starting.
type channel struct {
	ready   chan struct{}
	session *session
	err     error
	users   int
}

// limits are what the server takes.
type limits struct {
	read, write int
	// folders bounds those open for listing.
	folders *semaphore.Weighted
}

// establish logs in and starts the first session.
func (c *connection) establish(dial dialer) (err error) {
	if c.login, err = dial(c.life); err != nil {
		return err
	}
	if c.login.distant() {
		// Started together they cost no more round trips than one.
		c.giveBack(c.choose(maxChannels, true))
	}
	first, err := c.take(c.life, 1, false)
	if err != nil {
		return err
	}
	defer c.giveBack(first)
	c.limits = askLimits(first[0].session)
	return nil
}

// askLimits does not wait for the answer until it is needed.
func askLimits(s *session) func(context.Context) (limits, error) {
	known := make(chan struct{})
	var result limits
	go func() {
		defer close(known)
		var read, write, handles uint64
		if s.extensions[extensionLimits] {
			// Without an answer the safe limits hold.
			_, _ = await(context.Background(), s.send(extended(extensionLimits)), packetAnswer, func(f *fields) bool {
				_, read, write, handles = f.uint64(), f.uint64(), f.uint64(), f.uint64()
				return true
			})
		}
		result = limits{
			read: int(min(cmp.Or(read, safeChunk), maxChunk)), write: int(min(cmp.Or(write, safeChunk), maxChunk)),
			folders: semaphore.NewWeighted(int64(min(cmp.Or(handles/2, safeFolders), maxFolders))),
		}
	}()
	return func(ctx context.Context) (limits, error) {
		select {
		case <-known:
			return result, nil
		case <-ctx.Done():
			return limits{}, ctx.Err()
		}
	}
}

// take returns up to count running sessions, and at least one.
func (c *connection) take(ctx context.Context, count int, bulk bool) ([]*channel, error) {
	for {
		chosen := c.choose(count, bulk)
		var refusal error
		for _, ch := range chosen {
			select {
			case <-ch.ready:
				refusal = cmp.Or(refusal, ch.err)
			case <-ctx.Done():
				c.giveBack(chosen)
				return nil, ctx.Err()
			}
		}
		if refusal == nil {
			return chosen, nil
		}
		if left := c.giveBack(chosen); left == 0 {
			return nil, refusal
		}
	}
}

// choose picks the least busy channels. Starting one takes three round trips,
// which a transfer gladly waits for, and a small request only to avoid a crowd.
func (c *connection) choose(count int, bulk bool) (chosen []*channel) {
	c.mu.Lock()
	defer c.mu.Unlock()
	wait := 7
	if bulk {
		wait = 1
	}
	for len(chosen) < count {
		var best *channel
		least := 0
		for _, ch := range c.channels {
			cost := 2 * ch.users
			if !isClosed(ch.ready) {
				cost += wait
			}
			if !slices.Contains(chosen, ch) && (best == nil || cost < least) {
				best, least = ch, cost
			}
		}
		if len(c.channels) == 0 || len(c.channels) < c.width && (best == nil || least > wait) {
			best = &channel{ready: make(chan struct{})}
			c.channels = append(c.channels, best)
			go c.start(best)
		}
		if best == nil {
			break
		}
		best.users++
		chosen = append(chosen, best)
	}
	return chosen
}

func (c *connection) start(ch *channel) {
	var running stream
	if running, ch.err = c.login.start(c.life, ""); ch.err == nil {
		ch.session, ch.err = newSession(running)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if ch.err != nil {
		c.channels = slices.DeleteFunc(c.channels, func(other *channel) bool { return other == ch })
		c.width = len(c.channels)
	}
	close(ch.ready)
}

// giveBack returns how many channels there are.
func (c *connection) giveBack(channels []*channel) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, ch := range channels {
		ch.users--
	}
	return len(c.channels)
}

func (c *connection) broken() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.channels) == 0 || slices.ContainsFunc(c.channels, func(ch *channel) bool {
		return isClosed(ch.ready) && isClosed(ch.session.ended)
	})
}
