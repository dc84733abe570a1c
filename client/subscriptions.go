package client

import (
	"context"
	"strings"
	"time"
	"unicode"
)

// SubscriptionService keeps what follows a stream while nobody is connected: the places of
// named subscriptions, and triggers. Each caller has its own.
type SubscriptionService interface {
	// Subscriptions lists named subscriptions by stream and name.
	Subscriptions(ctx context.Context, req FollowersRequest) ([]Subscription, error)
	// SaveSubscription creates or moves one of the caller's. A Bookmark does this for a reader.
	SaveSubscription(ctx context.Context, req Subscription) (Subscription, error)
	RemoveSubscription(ctx context.Context, req RemoveFollowerRequest) (Subscription, error)

	// Triggers lists triggers by stream and name.
	Triggers(ctx context.Context, req FollowersRequest) ([]Trigger, error)
	// AddTrigger has gemsd act on a stream's records, with whatever rights the caller then has.
	AddTrigger(ctx context.Context, req AddTriggerRequest) (Trigger, error)
	RemoveTrigger(ctx context.Context, req RemoveFollowerRequest) (Trigger, error)
}

// Limits for each caller.
const (
	MaxSubscriptions = 1000
	MaxTriggers      = 100
)

// Follower names a subscription or a trigger.
type Follower struct {
	Stream Path   `json:"stream"`
	Name   string `json:"name"`
	// Owner is as in the log. In a request it is empty for the caller, and only an admin may name another.
	Owner string `json:"owner,omitzero"`
}

// Validate checks the names.
func (f Follower) Validate() error {
	odd := func(c rune) bool {
		return !unicode.In(c, unicode.L, unicode.M, unicode.N) && !strings.ContainsRune("._-@", c)
	}
	switch {
	case f.Stream == "":
		return Errorf(CodeUsage, "the stream's name is empty; give one such as raw/probe")
	case f.Name == "" || len(f.Name) > 64 || f.Name[0] == '-' || strings.ContainsFunc(f.Name, odd):
		return Errorf(CodeUsage, "the name of a subscription or trigger is up to 64 letters, digits, dots, @, - and _, like night-shift")
	}
	return f.Stream.Validate()
}

// FollowersRequest lists the caller's subscriptions or triggers on the streams at and below Path.
type FollowersRequest struct {
	Path Path `json:"path,omitzero"`
	// Everyone adds those of all other callers, for an admin.
	Everyone bool `json:"everyone,omitzero"`
}

// RemoveFollowerRequest removes a subscription or a trigger.
type RemoveFollowerRequest struct {
	Follower
	DryRun bool `json:"dry_run,omitzero"`
}

// Subscription is the place at which a named subscription continues.
type Subscription struct {
	Follower
	// Cursor is zero for the start of a stream that did not exist yet.
	Cursor Cursor    `json:"cursor"`
	Moved  time.Time `json:"moved,omitzero"`
}

// TriggerRule says which records a trigger acts on, and how: with a Run, or else by a notification.
type TriggerRule struct {
	View View `json:"view,omitzero"`
	// Run is made for each record, with the parameters position and stream, and those of Params.
	// In its paths, {K} stands for a parameter, and {file} for a large record's file.
	Run *Step `json:"run,omitzero"`
	// Params holds FIELD, or K=FIELD.
	Params []string `json:"params,omitempty"`
	// Message begins each notification. The matches within Quiet of one are counted into the next.
	Message string   `json:"message,omitzero"`
	Quiet   Duration `json:"quiet,omitzero"`
}

// AddTriggerRequest adds a trigger. The stream need not exist yet.
type AddTriggerRequest struct {
	Follower
	TriggerRule
	// FromStart also acts on the records that the stream has already.
	FromStart bool `json:"from_start,omitzero"`
}

// Trigger is a rule and how far it has come.
type Trigger struct {
	Follower
	TriggerRule
	Added time.Time `json:"added"`
	TriggerProgress
}

// TriggerProgress is what a trigger has done.
type TriggerProgress struct {
	Cursor  Cursor `json:"cursor"`
	Matches int64  `json:"matches"`
	// Acted is when it last made a run or sent a notification.
	Acted time.Time `json:"acted,omitzero"`
	// Untold counts the matches that wait for the next notification, and FirstUntold shows the first.
	Untold      int64  `json:"untold,omitzero"`
	FirstUntold string `json:"first_untold,omitzero"`
	// Failures counts the matches whose run failed. They are not tried again.
	Failures    int64  `json:"failures"`
	LastFailure string `json:"last_failure,omitzero"`
	// Trouble says why it is not getting on. It passes over nothing meanwhile.
	Trouble string `json:"trouble,omitzero"`
}

// Subscriptions implements Service.
func (r *Remote) Subscriptions(ctx context.Context, req FollowersRequest) ([]Subscription, error) {
	return callRemote[[]Subscription](ctx, r, "Subscriptions", req, nil)
}

// SaveSubscription implements Service.
func (r *Remote) SaveSubscription(ctx context.Context, req Subscription) (Subscription, error) {
	return callRemote[Subscription](ctx, r, "SaveSubscription", req, nil)
}

// RemoveSubscription implements Service.
func (r *Remote) RemoveSubscription(ctx context.Context, req RemoveFollowerRequest) (Subscription, error) {
	return callRemote[Subscription](ctx, r, "RemoveSubscription", req, nil)
}

// Triggers implements Service.
func (r *Remote) Triggers(ctx context.Context, req FollowersRequest) ([]Trigger, error) {
	return callRemote[[]Trigger](ctx, r, "Triggers", req, nil)
}

// AddTrigger implements Service.
func (r *Remote) AddTrigger(ctx context.Context, req AddTriggerRequest) (Trigger, error) {
	return callRemote[Trigger](ctx, r, "AddTrigger", req, nil)
}

// RemoveTrigger implements Service.
func (r *Remote) RemoveTrigger(ctx context.Context, req RemoveFollowerRequest) (Trigger, error) {
	return callRemote[Trigger](ctx, r, "RemoveTrigger", req, nil)
}
