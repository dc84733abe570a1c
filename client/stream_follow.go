package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// followPatience is how long a host may send no byte before the next is asked as well.
	followPatience = 3 * Heartbeat
	// followGiveUp is the silence after which a connection is taken to be dead.
	followGiveUp = 15 * time.Second
	// followShun is how long a host that has failed comes after all others.
	followShun = 5 * time.Second
	// followAlarm is how long no host may answer before the reader is told.
	followAlarm = 2 * time.Second
	// followFailures is how often in a row gemsd may report a failure. It reports one whenever it stops.
	followFailures = 3
	// followSteady is how many heartbeats show that a host is not about to stall.
	followSteady = 20
)

var errSilentHost = errors.New("gemsd does not answer")

// FollowOptions say where Follow reads, and whom it tells about trouble.
type FollowOptions struct {
	// Site names the reader's site. Without it, Follow works out which is nearest.
	Site string
	// Direct reads from gemsd alone.
	Direct bool
	// Notice, if set, is told when no host answers, and when one does again.
	Notice func(string)
	// Serving, if set, is told of each host that takes over.
	Serving func(StreamHost)
}

// Follow is Subscribe from the nearest host that holds the stream. When that dies or goes
// silent, it carries on at the same place from another, with nothing lost or repeated, and
// while there is none it keeps trying. It fails if it cannot begin, or if gemsd refuses it.
// deliver and the options' functions are called on the caller's goroutine.
func Follow(ctx context.Context, svc Service, req SubscribeRequest, opts FollowOptions, deliver DeliverFunc) error {
	f := &follower{
		svc: svc, opts: opts, deliver: deliver, req: req,
		events: make(chan attemptEvent), nearer: make(chan StreamHost, 1), failed: map[string]time.Time{},
	}
	defer f.running.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	f.hosts.Store(&[]StreamHost{{}})
	// Only gemsd runs the commands of a quality request, and sees the link that it must keep up with.
	if !opts.Direct && req.Quality == nil {
		ask, err := f.findHosts(ctx)
		if err != nil {
			return err
		}
		f.running.Go(func() { stop(f.renewHosts(ctx, ask)) })
	}
	return f.run(ctx)
}

// follower is one Follow. Its attempts all stand at the same place, since a delivery by one ends the others.
type follower struct {
	svc     Service
	opts    FollowOptions
	deliver DeliverFunc
	running sync.WaitGroup
	events  chan attemptEvent
	// nearer names a better host that answers.
	nearer chan StreamHost

	// These are shared with the renewal of tickets, which goes on while deliver is slow.
	hosts   atomic.Pointer[[]StreamHost]
	place   atomic.Pointer[Cursor]
	serving atomic.Pointer[StreamHost]

	req      SubscribeRequest
	attempts []*attempt
	// failed has when each host last did, by its Node.
	failed map[string]time.Time
	// listening is when deliver last returned. Silence counts only from then.
	listening time.Time
	// fruitless counts the hosts that were left as silent since the last progress. Each doubles
	// the patience, so that a link which keeps stalling still gets a large record through.
	fruitless int
	// failures counts gemsd's own reports since the last progress.
	failures int
	// troubled is since when no host has served, and cause what gemsd's connection said.
	troubled, told time.Time
	cause          error
}

// attempt is one call to one host.
type attempt struct {
	host       StreamHost
	cancel     context.CancelFunc
	heard      pulse
	deliveries int
}

// attemptEvent is a delivery, or without one the end of an attempt. The zero value is ignored.
type attemptEvent struct {
	from     *attempt
	delivery *StreamDelivery
	err      error
}

func (f *follower) run(ctx context.Context) error {
	tick := time.NewTicker(Heartbeat / 4)
	defer tick.Stop()
	for f.review(ctx); ; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-tick.C:
			f.review(ctx)
		case e := <-f.events:
			switch {
			case ctx.Err() != nil || !slices.Contains(f.attempts, e.from):
			case e.delivery != nil:
				if err := f.accept(ctx, e.from, *e.delivery); err != nil {
					return err
				}
			case e.err == nil || f.isFinal(e.from.host, e.err):
				return e.err
			default:
				f.abandon(e.from, e.err)
				f.review(ctx)
			}
		}
	}
}

func (f *follower) start(ctx context.Context, host StreamHost) {
	a, req := &attempt{host: host}, f.req
	ctx, a.cancel = context.WithCancel(a.heard.attach(ctx))
	a.heard.beat()
	f.attempts = append(f.attempts, a)
	report := func(e attemptEvent) error {
		select {
		case f.events <- e:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	deliver := func(d StreamDelivery) error {
		err := report(attemptEvent{from: a, delivery: &d})
		if err == nil && req.Quality != nil {
			// gemsd times the reader by when this returns.
			err = report(attemptEvent{})
		}
		return err
	}
	f.running.Go(func() {
		var err error
		if host.Node == "" {
			err = f.svc.Subscribe(ctx, req, deliver)
		} else {
			err = subscribeAtNode(ctx, host, func() []byte { return f.ticketFor(host.Node) }, req, deliver)
		}
		_ = report(attemptEvent{from: a, err: err}) // nobody waits for one that was cancelled
	})
}

func (f *follower) accept(ctx context.Context, from *attempt, d StreamDelivery) error {
	for _, other := range slices.Clone(f.attempts) {
		if other != from {
			if other.deliveries > 0 {
				f.fruitless++
			}
			f.abandon(other, errSilentHost)
		}
	}
	if from.deliveries++; from.deliveries > 1 {
		f.recovered()
	} else if was := f.serving.Swap(&from.host); f.opts.Serving != nil && (was == nil || was.Node != from.host.Node) {
		f.opts.Serving(from.host)
	}
	if f.req.Resume == nil || d.Next.Position != f.req.Resume.Position {
		f.failures, f.fruitless = 0, 0
	} else if from.deliveries > followSteady {
		f.fruitless = 0
	}
	f.req.Resume = &d.Next
	f.place.Store(&d.Next)
	if err := f.deliver(d); err != nil {
		return err
	}
	f.listening = time.Now()
	select {
	case host := <-f.nearer:
		if host.Node != from.host.Node && time.Since(f.failed[host.Node]) > followShun {
			f.drop(from)
			f.start(ctx, host)
		}
	default:
	}
	return nil
}

// isFinal takes only gemsd's word that a subscription cannot go on.
func (f *follower) isFinal(host StreamHost, err error) bool {
	if host.Node != "" {
		return false
	}
	answer, answered := errors.AsType[*Error](err)
	switch {
	case f.place.Load() == nil, errors.Is(err, errRemoteClosed):
		return true
	case !answered:
		f.failures = 0
	case answer.Code == CodeFailed:
		f.failures++
	case answer.Code != CodeBusy:
		return true
	}
	return f.failures >= followFailures
}

func (f *follower) drop(a *attempt) {
	a.cancel()
	f.attempts = slices.DeleteFunc(f.attempts, func(other *attempt) bool { return other == a })
}

func (f *follower) abandon(a *attempt, cause error) {
	f.drop(a)
	f.failed[a.host.Node] = time.Now()
	if a.host.Node == "" {
		f.cause = cause
	}
}

// review asks one more host if all that have been asked are silent. They stay
// connected until another delivers, so a link that only stalls loses nothing.
func (f *follower) review(ctx context.Context) {
	patience, speaking := min(followPatience<<min(f.fruitless, 8), followGiveUp), false
	for _, a := range slices.Clone(f.attempts) {
		switch silence := min(a.heard.silence(), time.Since(f.listening)); {
		case silence > followGiveUp:
			f.abandon(a, errSilentHost)
		case silence < patience && a.deliveries > 1:
			f.recovered()
			return
		case silence < patience:
			speaking = true
		}
	}
	if speaking {
		return
	}
	if host, ok := f.nextHost(); ok {
		f.start(ctx, host)
	}
	f.worry()
}

// nextHost is the nearest that has not failed of late, or else the one that failed longest ago.
func (f *follower) nextHost() (next StreamHost, ok bool) {
	// The longer it lasts, the less often each is tried.
	longest := Heartbeat
	if !f.told.IsZero() {
		longest = time.Second
	}
	for _, host := range *f.hosts.Load() {
		asked := slices.ContainsFunc(f.attempts, func(a *attempt) bool { return a.host.Node == host.Node })
		if rested := min(time.Since(f.failed[host.Node]), followShun); !asked && rested > longest {
			next, ok, longest = host, true, rested
		}
	}
	return next, ok
}

func (f *follower) worry() {
	if f.troubled.IsZero() {
		f.troubled = time.Now()
	}
	if time.Since(f.troubled) > followAlarm && time.Since(f.told) > time.Minute {
		f.told = time.Now()
		f.notice(fmt.Sprintf("no host can serve %s for now, still trying: %v", f.req.Name, cmp.Or(f.cause, errSilentHost)))
	}
}

func (f *follower) recovered() {
	if !f.told.IsZero() {
		f.notice(fmt.Sprintf("reading %s again, with nothing lost", f.req.Name))
	}
	f.troubled, f.told, f.cause = time.Time{}, time.Time{}, nil
}

func (f *follower) notice(text string) {
	if f.opts.Notice != nil {
		f.opts.Notice(text)
	}
}
