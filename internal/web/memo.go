package web

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"
)

const (
	// patience is how long a page waits for an answer before it makes do without.
	patience = time.Second
	// restFactor keeps an open page from taking more than about a twentieth of a processor.
	restFactor = 20
	// forgetAfter is how long an answer that is out of date may still be shown meanwhile.
	forgetAfter = time.Hour
)

var errPending = errors.New("the answer is being worked out")

// memos keeps the answers whose cost grows with the archive. Each belongs to the token that asked.
type memos struct {
	mu    sync.Mutex
	known map[memoKey]*memo
}

type memoKey struct{ token, question string }

type memo struct {
	value     any
	err       error
	at, until time.Time
	// asking is nil, or is closed when the next answer is in.
	asking chan struct{}
}

// question is asked once at a time, and its answer kept for at least keep.
type question[T any] struct {
	name string
	keep time.Duration
	ask  func(context.Context) (T, error)
}

// answer is Stale while a newer one is being worked out.
type answer[T any] struct {
	Value T
	At    time.Time
	Stale bool
}

// recall gives errPending until there is a first answer. The work goes on after the visit.
func recall[T any](d *dashboard, v *visit, q question[T]) (answer[T], error) {
	m, asking := d.memos.refresh(memoKey{v.token.ID, q.name}, q.keep, func() (value any, err error) {
		err = d.port.As(context.Background(), v.who, func(ctx context.Context) (err error) {
			value, err = q.ask(ctx)
			return err
		})
		return value, err
	})
	if asking != nil {
		select {
		case <-asking:
		case <-time.After(patience):
		}
	}
	d.memos.mu.Lock()
	defer d.memos.mu.Unlock()
	value, _ := m.value.(T)
	return answer[T]{value, m.at, m.asking != nil}, m.err
}

// refresh starts ask unless the memo is up to date, or is being brought up to date.
func (all *memos) refresh(key memoKey, keep time.Duration, ask func() (any, error)) (*memo, <-chan struct{}) {
	all.mu.Lock()
	defer all.mu.Unlock()
	maps.DeleteFunc(all.known, func(_ memoKey, m *memo) bool { return m.asking == nil && time.Since(m.until) > forgetAfter })
	if all.known == nil {
		all.known = map[memoKey]*memo{}
	}
	if all.known[key] == nil {
		all.known[key] = &memo{err: errPending}
	}
	m := all.known[key]
	if m.asking == nil && !time.Now().Before(m.until) {
		m.asking = make(chan struct{})
		go func() {
			began := time.Now()
			value, err := ask()
			if err != nil {
				keep = 0
			}
			all.mu.Lock()
			defer all.mu.Unlock()
			close(m.asking)
			*m = memo{value: value, err: err, at: began, until: time.Now().Add(max(keep, restFactor*time.Since(began)))}
		}()
	}
	return m, m.asking
}

// expire has the next recall ask again.
func (all *memos) expire(key memoKey) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if m := all.known[key]; m != nil {
		m.until = time.Now()
	}
}

// Aged reports whether the answer is old enough to say so.
func (a answer[T]) Aged() bool { return time.Since(a.At) > rarely*time.Second }

// health asks at once for the whole archive, whose totals the catalog keeps. Those of some paths have to be counted.
func health[T any](d *dashboard, v *visit, name string, ask func(context.Context) (T, error)) (answer[T], error) {
	if v.limited() {
		return recall(d, v, question[T]{name: name, ask: ask})
	}
	value, err := ask(v.ctx)
	return answer[T]{Value: value, At: time.Now()}, err
}
