package client

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	// bookmarkEvery bounds what a reader that is killed sees again.
	bookmarkEvery = time.Second
	// bookmarkWait is how long a save may take.
	bookmarkWait = 10 * time.Second
)

// Bookmark keeps the place of a named subscription. Its reader calls Move once it has dealt
// with records, so a reader that is killed may see some again but never misses one.
type Bookmark struct {
	svc  SubscriptionService
	ctx  context.Context
	name Follower
	stop chan struct{}
	loop sync.WaitGroup

	mu sync.Mutex
	// at and saved are nil until there is a place.
	at, saved *Cursor
}

// OpenBookmark finds the caller's subscription of this name to the request's stream. If there is
// one, it points the request at its place.
func OpenBookmark(ctx context.Context, svc SubscriptionService, name string, req *SubscribeRequest) (*Bookmark, error) {
	b := &Bookmark{svc: svc, ctx: context.WithoutCancel(ctx), name: Follower{Stream: req.Name, Name: name}, stop: make(chan struct{})}
	if err := b.name.Validate(); err != nil {
		return nil, err
	}
	known, err := svc.Subscriptions(ctx, FollowersRequest{Path: req.Name})
	if err != nil {
		return nil, err
	}
	for _, s := range known {
		if s.Stream == req.Name && s.Name == name {
			b.at, b.saved, req.From, req.Resume = &s.Cursor, &s.Cursor, Start{Kind: FromStart}, nil
			if s.Cursor.Stream != "" {
				req.Resume = &s.Cursor
			}
		}
	}
	b.loop.Go(b.keepSaving)
	return b, nil
}

// Move sets the place. The first of a new subscription is saved at once, and later ones within a second.
func (b *Bookmark) Move(to Cursor) error {
	b.mu.Lock()
	isNew := b.at == nil
	b.mu.Unlock()
	if isNew {
		if err := b.write(&to); err != nil {
			return err
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.at = &to
	return nil
}

// Close saves the place, even if the context of OpenBookmark has ended.
func (b *Bookmark) Close() error {
	close(b.stop)
	b.loop.Wait()
	return b.save()
}

func (b *Bookmark) keepSaving() {
	for tick := time.Tick(bookmarkEvery); ; {
		select {
		case <-tick:
			_ = b.save() // The next one tries again, and Close reports.
		case <-b.stop:
			return
		}
	}
}

func (b *Bookmark) save() error {
	b.mu.Lock()
	at, saved := b.at, b.saved
	b.mu.Unlock()
	if at == nil || at.Stream == saved.Stream && at.Position == saved.Position {
		return nil
	}
	return b.write(at)
}

func (b *Bookmark) write(at *Cursor) error {
	ctx, cancel := context.WithTimeout(b.ctx, bookmarkWait)
	defer cancel()
	if _, err := b.svc.SaveSubscription(ctx, Subscription{Follower: b.name, Cursor: *at}); err != nil {
		return fmt.Errorf("save position %d for the subscription %s: %w", at.Position, b.name.Name, err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.saved = at
	return nil
}
