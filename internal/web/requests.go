package web

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gems-archive/gems/client"
)

const (
	// A token may have maxWorking requests under way, and sees its last maxRequests for keepRequests.
	maxWorking, maxRequests = 4, 20
	keepRequests            = 7 * 24 * time.Hour
)

// request is work that goes on after the page that asked for it has been closed.
type request struct {
	Title        string
	Began, Ended time.Time
	Failure      string
	outcome
}

type outcome struct {
	Message, Log string
	Outputs      []client.Path
	Download     client.Path
}

func (r request) working() bool { return r.Ended.IsZero() }

func (r request) State() string {
	switch {
	case r.working():
		return "working"
	case r.Failure != "":
		return "failed"
	}
	return "done"
}

// requests has those of each token by its id, the newest first.
type requests struct {
	mu    sync.Mutex
	asked map[string][]*request
}

func (all *requests) of(token client.Token) (list []request) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, r := range all.asked[token.ID] {
		list = append(list, *r)
	}
	return list
}

// add returns nil if the same request is under way already.
func (all *requests) add(token client.Token, title string) (*request, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	maps.DeleteFunc(all.asked, func(_ string, list []*request) bool {
		return !slices.ContainsFunc(list, func(r *request) bool { return r.working() || time.Since(r.Ended) < keepRequests })
	})
	added := &request{Title: title, Began: time.Now()}
	list, working := []*request{added}, 0
	for _, r := range all.asked[token.ID] {
		if r.working() && r.Title == title {
			return nil, nil
		} else if r.working() {
			working++
		}
		if r.working() || len(list) < maxRequests {
			list = append(list, r)
		}
	}
	if working >= maxWorking {
		return nil, client.Errorf(client.CodeBusy, "%d of your requests are under way, which is the limit; ask again when one has ended", working)
	}
	if all.asked == nil {
		all.asked = map[string][]*request{}
	}
	all.asked[token.ID] = list
	return added, nil
}

// start does work in the name of the visitor's token, until it ends or the token does.
func (d *dashboard) start(v *visit, title string, work func(context.Context) (outcome, error)) error {
	r, err := d.requests.add(v.token, title)
	if r == nil {
		return err
	}
	go func() {
		var result outcome
		err := d.port.As(context.Background(), v.who, func(ctx context.Context) (err error) {
			result, err = work(ctx)
			return err
		})
		d.requests.mu.Lock()
		defer d.requests.mu.Unlock()
		if r.outcome, r.Ended = result, time.Now(); err != nil {
			r.Failure = err.Error()
		}
	}()
	return nil
}
