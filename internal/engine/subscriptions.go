package engine

import (
	"cmp"
	"context"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/metadb"
)

// maxStreamID is well above the length of any stream's.
const maxStreamID = 128

func listFollowers[T any](ctx context.Context, e *Engine, kind metadb.Followers[T], req client.FollowersRequest) ([]T, error) {
	if err := checkPaths(req.Path); err != nil {
		return nil, err
	}
	owner := client.Caller(ctx)
	if req.Everyone {
		owner = ""
	}
	return metadb.Get(ctx, e.archive.DB, func(r *metadb.Reader) []T { return kind.Under(r, req.Path, owner) })
}

// changeFollower runs change, which may refuse, in a transaction.
func (e *Engine) changeFollower(ctx context.Context, f client.Follower, change func(*metadb.Tx) error) error {
	if e.mode == Read {
		return errTokensReadOnly
	}
	if err := f.Validate(); err != nil {
		return err
	}
	var refusal error
	err := e.archive.DB.Update(ctx, func(tx *metadb.Tx) { refusal = change(tx) })
	return cmp.Or(err, refusal)
}

func roomForFollower[T any](tx *metadb.Tx, kind metadb.Followers[T], owner string, limit int) error {
	if kind.Count(tx.Reader, owner) >= limit {
		return client.Errorf(client.CodeUsage, "%s has %d %vs, which is the limit; remove some with `gemsctl stream %[3]v rm`", owner, limit, kind)
	}
	return nil
}

func removeFollower[T any](ctx context.Context, e *Engine, kind metadb.Followers[T], req client.RemoveFollowerRequest) (removed T, err error) {
	req.Owner = cmp.Or(req.Owner, client.Caller(ctx))
	err = e.changeFollower(ctx, req.Follower, func(tx *metadb.Tx) error {
		var found bool
		if removed, found = kind.Find(tx.Reader, req.Follower); !found {
			return client.Errorf(client.CodeNotFound, "%.80s has no %v named %s on %q; `gemsctl stream %[2]v ls` lists them", req.Owner, kind, req.Name, req.Stream)
		}
		if !req.DryRun {
			kind.Remove(tx, req.Follower)
			logFollower(ctx, tx, "removed", kind.String(), req.Follower)
		}
		return nil
	})
	return removed, err
}

func logFollower(ctx context.Context, tx *metadb.Tx, action, kind string, f client.Follower) {
	tx.Log(metadb.Event{Event: client.Event{Actor: client.Caller(ctx), Action: action, Reason: kind + " " + f.Name + " of " + f.Owner + " on " + string(f.Stream)}})
}

// Subscriptions implements client.Service.
func (e *Engine) Subscriptions(ctx context.Context, req client.FollowersRequest) ([]client.Subscription, error) {
	return listFollowers(ctx, e, metadb.Subscriptions, req)
}

// SaveSubscription implements client.Service.
func (e *Engine) SaveSubscription(ctx context.Context, s client.Subscription) (client.Subscription, error) {
	if s.Cursor.Position < 0 || len(s.Cursor.Stream) > maxStreamID {
		return s, client.Errorf(client.CodeUsage, "this is no cursor that a subscription was given; save one from a delivery")
	}
	s.Owner, s.Moved = cmp.Or(s.Owner, client.Caller(ctx)), e.archive.Now().UTC()
	return s, e.changeFollower(ctx, s.Follower, func(tx *metadb.Tx) error {
		if _, known := metadb.Subscriptions.Find(tx.Reader, s.Follower); !known {
			if err := roomForFollower(tx, metadb.Subscriptions, s.Owner, client.MaxSubscriptions); err != nil {
				return err
			}
		}
		metadb.Subscriptions.Save(tx, s.Follower, s)
		return nil
	})
}

// RemoveSubscription implements client.Service.
func (e *Engine) RemoveSubscription(ctx context.Context, req client.RemoveFollowerRequest) (client.Subscription, error) {
	return removeFollower(ctx, e, metadb.Subscriptions, req)
}
