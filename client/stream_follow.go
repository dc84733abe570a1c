package client

import (
	"context"
	"errors"
	"time"
)

// FollowOptions say where Follow reads, and whom it tells about trouble.
type FollowOptions struct {
	// Site names the reader's site. Without it, Follow works out which host is nearest.
	Site string
	// Direct reads from gemsd alone.
	Direct bool
	// Notice, if set, is told when no host answers, and when one does again.
	Notice func(string)
}

// Follow is Subscribe that outlasts its server: when that is lost, it carries on at the same
// place, with nothing lost or repeated. It fails if it cannot begin, or if it is refused.
func Follow(ctx context.Context, svc Service, req SubscribeRequest, opts FollowOptions, deliver DeliverFunc) error {
	var refused error
	var began, lost bool
	notice := func(text string) {
		if opts.Notice != nil {
			opts.Notice(text)
		}
	}
	for {
		err := svc.Subscribe(ctx, req, func(d StreamDelivery) error {
			if lost {
				notice("reading again")
			}
			began, lost, req.Resume = true, false, &d.Next
			refused = deliver(d)
			return refused
		})
		switch {
		case refused != nil:
			return refused
		case err == nil, !began, ctx.Err() != nil, errors.Is(err, errRemoteClosed), CodeOf(err) != CodeFailed && CodeOf(err) != CodeBusy:
			return err
		case !lost:
			notice(err.Error() + "; still trying")
			lost = true
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(Heartbeat):
		}
	}
}
