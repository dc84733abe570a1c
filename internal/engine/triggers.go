package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/access"
	"github.com/gems-archive/gems/internal/notify"
	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/internal/stream/trigger"
	"github.com/gems-archive/gems/metadb"
)

var (
	errNoChannel      = client.Errorf(client.CodeUsage, "there is nobody to notify; set notify.command or notify.webhook in the configuration")
	errTriggerRemoved = errors.New("the trigger has been removed")
)

// Triggers implements client.Service.
func (e *Engine) Triggers(ctx context.Context, req client.FollowersRequest) ([]client.Trigger, error) {
	stored, err := listFollowers(ctx, e, metadb.Triggers, req)
	triggers := []client.Trigger{}
	for _, t := range stored {
		triggers = append(triggers, t.Trigger)
	}
	return triggers, err
}

// AddTrigger implements client.Service.
func (e *Engine) AddTrigger(ctx context.Context, req client.AddTriggerRequest) (t client.Trigger, err error) {
	req.Owner = client.Caller(ctx)
	if err := errors.Join(req.Validate(), trigger.Check(req.TriggerRule)); err != nil {
		return t, err
	}
	if req.Run == nil && len(e.channelsInUse()) == 0 {
		return t, errNoChannel
	}
	t = client.Trigger{Follower: req.Follower, TriggerRule: req.TriggerRule, Added: e.archive.Now().UTC()}
	streams, err := e.Streams(ctx, client.StreamsRequest{Path: req.Stream})
	if err != nil {
		return t, err
	}
	if len(streams) > 0 && streams[0].Name == req.Stream && !req.FromStart {
		t.Cursor = client.Cursor{Stream: streams[0].ID, Position: streams[0].Records}
	}
	defer sleep.Wake(e.triggersChanged)
	return t, e.changeFollower(ctx, t.Follower, func(tx *metadb.Tx) error {
		if _, taken := metadb.Triggers.Find(tx.Reader, t.Follower); taken {
			return client.Errorf(client.CodeUsage, "you have a trigger named %s on %q already; remove it first, or choose another name", t.Name, t.Stream)
		}
		if err := roomForFollower(tx, metadb.Triggers, t.Owner, client.MaxTriggers); err != nil {
			return err
		}
		metadb.Triggers.Save(tx, t.Follower, metadb.Trigger{Trigger: t, Principal: access.PrincipalOf(ctx)})
		logFollower(ctx, tx, "added", "trigger", t.Follower)
		return nil
	})
}

// RemoveTrigger implements client.Service.
func (e *Engine) RemoveTrigger(ctx context.Context, req client.RemoveFollowerRequest) (client.Trigger, error) {
	defer sleep.Wake(e.triggersChanged)
	t, err := removeFollower(ctx, e, metadb.Triggers, req)
	return t.Trigger, err
}

// keepTriggers has a goroutine run each trigger of the catalog.
func (e *Engine) keepTriggers(ctx context.Context) {
	// A trigger that is removed and added again is another.
	type identity struct {
		client.Follower
		added int64
	}
	running, guard := map[identity]context.CancelFunc{}, access.New(e)
	var workers sync.WaitGroup
	defer workers.Wait()
	e.repeat(ctx, "starting the triggers", retryAfter, e.triggersChanged, func() error {
		stored, err := listFollowers(ctx, e, metadb.Triggers, client.FollowersRequest{Everyone: true})
		if err != nil {
			return err
		}
		wanted := map[identity]context.CancelFunc{}
		for _, t := range stored {
			id := identity{t.Follower, t.Added.UnixNano()}
			if wanted[id] = running[id]; wanted[id] == nil {
				ctx, stop := context.WithCancel(client.WithCaller(ctx, t.Owner))
				wanted[id] = stop
				workers.Go(func() { trigger.Run(ctx, t.Trigger, e.triggerHost(guard, t)) })
			}
			delete(running, id)
		}
		for _, stop := range running {
			stop()
		}
		running = wanted
		return nil
	})
}

func (e *Engine) triggerHost(guard *access.Guard, t metadb.Trigger) trigger.Host {
	return trigger.Host{
		Archive: guard,
		AsOwner: func(ctx context.Context) (context.Context, error) { return guard.ActAs(ctx, t.Principal) },
		Notify:  func(ctx context.Context, text string) error { return e.notifyOf(ctx, t.Follower, text) },
		Save: func(ctx context.Context, progress client.TriggerProgress) error {
			return e.changeFollower(ctx, t.Follower, func(tx *metadb.Tx) error {
				stored, found := metadb.Triggers.Find(tx.Reader, t.Follower)
				if !found || !stored.Added.Equal(t.Added) {
					return errTriggerRemoved
				}
				if progress.Failures > stored.Failures {
					logFollower(ctx, tx, "failed", progress.LastFailure+", in the trigger", t.Follower)
				}
				stored.TriggerProgress = progress
				metadb.Triggers.Save(tx, t.Follower, stored)
				return nil
			})
		},
	}
}

func (e *Engine) channelsInUse() []notify.Channel {
	cfg := e.archive.Fleet.Config()
	return slices.DeleteFunc(slices.Clone(alertChannels), func(c notify.Channel) bool { return !c.Configured(cfg) })
}

// notifyOf succeeds if any channel does, so that one that is down does not make the other repeat itself.
func (e *Engine) notifyOf(ctx context.Context, f client.Follower, text string) error {
	facts, err := e.archive.Facts(ctx)
	if err != nil {
		return err
	}
	n := notice{notify.Triggered, fmt.Sprintf("trigger %s of %s on %s", f.Name, f.Owner, f.Stream), metadb.Alert{Message: text, Since: e.archive.Now()}}
	outcome := errNoChannel
	for _, channel := range e.channelsInUse() {
		if err := channel.Send(ctx, e.archive.Fleet.Config(), n.message(facts.Archive)); err == nil {
			outcome = nil
		} else if e.archive.Log.Error().Err(err).Str("cause", n.cause).Msg("notifying failed"); outcome != nil {
			outcome = errors.New("the notification could not be delivered, and is tried again; an admin can see why in gemsd's log")
		}
	}
	return outcome
}
