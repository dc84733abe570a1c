package access

import (
	"cmp"
	"context"
	"slices"

	"github.com/gems-archive/gems/client"
)

// mayImprove is about a subscription's detector and reducer.
func (c *caller) mayImprove(q *client.Quality) error {
	switch {
	case !q.RunsCommands():
		return nil
	case q.Tools == "":
		return c.mayRun()
	}
	return cmp.Or(c.mayRun(), c.mayRead(q.Tools))
}

func (c *caller) mayList(req client.FollowersRequest) error {
	if req.Everyone {
		return c.mayAdminister()
	}
	return c.mayRead()
}

func (c *caller) mayManage(f client.Follower) error {
	if f.Owner != "" && f.Owner != c.name {
		return c.mayAdminister()
	}
	return c.mayRead()
}

// Subscriptions implements client.Service.
func (g *Guard) Subscriptions(ctx context.Context, req client.FollowersRequest) ([]client.Subscription, error) {
	c := g.caller(ctx)
	return pass(ctx, c, c.mayList(req), g.archive.Subscriptions, req)
}

// SaveSubscription implements client.Service.
func (g *Guard) SaveSubscription(ctx context.Context, req client.Subscription) (client.Subscription, error) {
	c := g.caller(ctx)
	return pass(ctx, c, cmp.Or(c.mayRead(req.Stream), c.mayManage(req.Follower)), g.archive.SaveSubscription, req)
}

// RemoveSubscription implements client.Service.
func (g *Guard) RemoveSubscription(ctx context.Context, req client.RemoveFollowerRequest) (client.Subscription, error) {
	c := g.caller(ctx)
	return pass(ctx, c, c.mayManage(req.Follower), g.archive.RemoveSubscription, req)
}

// Triggers implements client.Service.
func (g *Guard) Triggers(ctx context.Context, req client.FollowersRequest) ([]client.Trigger, error) {
	c := g.caller(ctx)
	return pass(ctx, c, c.mayList(req), g.archive.Triggers, req)
}

// AddTrigger implements client.Service. A notification carries a record to the archive's
// operators and may wake them, so it is for those who may change the stream.
func (g *Guard) AddTrigger(ctx context.Context, req client.AddTriggerRequest) (client.Trigger, error) {
	c := g.caller(ctx)
	refusal := c.mayWrite(req.Stream)
	if req.Run != nil {
		// Each run is checked again, with its own paths.
		step := *req.Run
		step.Inputs = slices.DeleteFunc(slices.Clone(step.Inputs), func(p client.Path) bool { return p == "{file}" })
		refusal = cmp.Or(c.mayRead(req.Stream), c.mayRunStep(step))
	}
	return pass(ctx, c, refusal, g.archive.AddTrigger, req)
}

// RemoveTrigger implements client.Service.
func (g *Guard) RemoveTrigger(ctx context.Context, req client.RemoveFollowerRequest) (client.Trigger, error) {
	c := g.caller(ctx)
	return pass(ctx, c, c.mayManage(req.Follower), g.archive.RemoveTrigger, req)
}
