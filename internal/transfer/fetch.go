package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gems-archive/gems/internal/blob"
)

// ErrNoSource: no store gave the right bytes.
var ErrNoSource = errors.New("no good copy could be read")

// Sources are the stores to read a blob from.
type Sources struct {
	// Good copies are tried first, the quickest first, and Doubtful ones after them.
	Good, Doubtful []*Link
	// Blame is told of every read that failed or gave wrong bytes. If it returns
	// true, the failure was a passing one, and that store is tried once more.
	Blame func(*Link, error) (retry bool)
}

// Whole is the range of a whole object.
func Whole(name string, size int64) Range { return Range{Name: name, Length: size, Whole: true} }

// Fetch returns a whole object whose bytes have this hash.
func (s Sources) Fetch(ctx context.Context, r Range, hash blob.Hash) (*blob.Buffer, error) {
	var good *blob.Buffer
	err := s.try(ctx, r, func(b *blob.Buffer) bool {
		if blob.Sum(b.Data) != hash {
			b.Release()
			return false
		}
		good = b
		return true
	})
	return good, err
}

// FetchMembers reads one range of a pack that covers these members, which are in
// order, and delivers each once it is found intact in some copy. It returns
// those that were not, with the reason.
func (s Sources) FetchMembers(ctx context.Context, name string, members []blob.Member, deliver func([]blob.Member, [][]byte)) ([]blob.Member, error) {
	first, last := members[0], members[len(members)-1]
	start := first.Offset / blob.Alignment * blob.Alignment
	left := members
	err := s.try(ctx, Range{Name: name, Offset: start, Length: last.Offset + last.Length - start}, func(b *blob.Buffer) bool {
		defer b.Release()
		var intact, damaged []blob.Member
		var data [][]byte
		for _, m := range left {
			if bytes, ok := m.In(b.Data, start); ok {
				intact, data = append(intact, m), append(data, bytes)
			} else {
				damaged = append(damaged, m)
			}
		}
		deliver(intact, data)
		left = damaged
		return len(left) == 0
	})
	return left, err
}

// try reads from one store after another until accept, which takes the buffer
// over, is content.
func (s Sources) try(ctx context.Context, r Range, accept func(*blob.Buffer) bool) error {
	queue := slices.Concat(ByPromise(s.Good), ByPromise(s.Doubtful))
	var reasons []any
	tried := map[*Link]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		link, again := queue[0], tried[queue[0]]
		tried[link] = true
		var outrun func(elapsed, silent time.Duration, moved int64) bool
		if !again && len(queue) > 1 && !queue[1].Priced && slices.Contains(s.Good, queue[1]) && !tried[queue[1]] {
			outrun = link.outrunBy(queue[1], r.Length)
		}
		buffer, err := link.read(ctx, r, outrun)
		if buffer != nil {
			if accept(buffer) {
				if err != nil {
					s.Blame(link, err)
				}
				return nil
			}
			err = ErrCorrupt
		}
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, errOutrun) || s.Blame(link, err) && !again:
			// It comes before the priced stores again, as waiting costs nothing.
			at := 1 + len(slices.DeleteFunc(slices.Clone(queue[1:]), func(l *Link) bool { return l.Priced || !slices.Contains(s.Good, l) }))
			queue = slices.Insert(queue, at, link)
		default:
			reasons = append(reasons, fmt.Sprintf("%s: %v;", link.Name, err))
		}
	}
	if len(reasons) == 0 {
		return ErrNoSource
	}
	text := fmt.Sprintln(reasons...)
	return fmt.Errorf("%w (%s)", ErrNoSource, text[:len(text)-2])
}

// ByPromise orders links by how soon a read should finish, priced ones last, and
// before those the ones whose last object was cold.
func ByPromise(links []*Link) []*Link {
	waits := make(map[*Link]float64, len(links))
	for _, l := range links {
		// An untried store counts as fast, so that it gets tried.
		waits[l] = float64(l.reading.Load()+1) / float64(cmp.Or(l.speed.Load(), 1e10))
		if l.cold.Load() {
			waits[l] += 1e6
		}
		if l.Priced {
			waits[l] += 1e9
		}
	}
	return slices.SortedStableFunc(slices.Values(links), func(a, b *Link) int { return cmp.Compare(waits[a], waits[b]) })
}

// learn updates the speed. A small read counts as larger than it was, since its
// time is mostly latency.
func (l *Link) learn(bytes int64, took time.Duration) {
	sample := int64(float64(max(bytes, 256<<10)) / max(took.Seconds(), 1e-6))
	l.speed.Store((3*cmp.Or(l.speed.Load(), sample) + sample) / 4)
}

// outrunBy gives a read up when another store would do it in a fraction of the
// time that it still needs, or when it has been silent for some seconds.
func (l *Link) outrunBy(other *Link, length int64) func(elapsed, silent time.Duration, moved int64) bool {
	const patience, margin = 5 * time.Second, 4
	return func(elapsed, silent time.Duration, moved int64) bool {
		slow := false
		if speed := other.speed.Load(); speed > 0 && elapsed > time.Second {
			remaining := elapsed.Seconds() * float64(length-moved) / float64(max(moved, 1))
			slow = max(remaining, silent.Seconds()) > margin*float64(length)/float64(speed)
		}
		if slow || silent > patience {
			l.speed.Store(int64(float64(moved)/elapsed.Seconds()) + 1)
			return true
		}
		return false
	}
}
