// Package pipeline leads a source through stages to an output, so that each result gets there once
// whatever is killed. Every item carries a mark from which all that follows it can be made again,
// and the output stores the last mark together with the results.
package pipeline

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/internal/stream/stage"
)

// mark is a place in a flow. The zero mark is its start.
type mark struct {
	// Part is the member of a collection, At the place in a stream, and Until the end of a trigger's spell.
	Part  int           `json:"part,omitzero"`
	At    client.Cursor `json:"at,omitzero"`
	Until time.Time     `json:"until,omitzero"`
	// Up is the place in a stage's input, and Done what had been made from there on.
	Up   *mark `json:"up,omitzero"`
	Done tally `json:"done,omitzero"`
	// Read is the furthest place in the source that a stateful stage has been given.
	Read client.Cursor `json:"read,omitzero"`
	// Cost is what a quality has cost so far.
	Cost client.PipelineCost `json:"cost,omitzero"`
}

// place is the mark without what depends on timing.
func (m mark) place() mark {
	if m.Read, m.Cost = (client.Cursor{}), (client.PipelineCost{}); m.Up != nil {
		m.Up = new(m.Up.place())
	}
	return m
}

// tally counts items, and sums them up so that a repeat can be told from other output.
type tally struct {
	Count int64  `json:"count"`
	Sum   uint32 `json:"sum,omitzero"`
}

func (t *tally) Write(p []byte) (int, error) {
	t.Sum = crc32.Update(t.Sum, crc32.IEEETable, p)
	return len(p), nil
}

func (t *tally) add(item stage.Item) error {
	t.Count++
	t.Sum = crc32.Update(t.Sum, crc32.IEEETable, binary.AppendUvarint(nil, uint64(item.Size())))
	_, err := item.WriteTo(t)
	return err
}

// entry is an item on its way, or with tick only the news that the flow has moved on, or a span has ended.
type entry struct {
	stage.Item
	tick  bool
	after mark
	// reduced says that it is, or was made from, what a reducer left of a record.
	reduced bool
	// from and position say where it came from, for a person.
	from     client.Path
	position int64
}

type emitFunc func([]entry) error

// flow emits what follows a mark, and returns nil at its end.
type flow func(ctx context.Context, from mark, emit emitFunc) error

func itemsOf(entries []entry) []stage.Item {
	items := make([]stage.Item, 0, len(entries))
	for _, e := range entries {
		if !e.tick {
			items = append(items, e.Item)
		}
	}
	return items
}

func pause(ctx context.Context, d time.Duration, wake <-chan struct{}) (elapsed bool, _ error) {
	select {
	case <-time.After(d):
		return true, nil
	case <-wake:
	case <-ctx.Done():
	}
	return false, ctx.Err()
}

// gathered runs a flow beside take, which gets all that has arrived while it was busy.
func gathered(ctx context.Context, up flow, from mark, take emitFunc) error {
	const mostBytes, mostEntries = 4 << 20, 4096
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// waiting holds at most one slice, which the flow takes back to add to.
	waiting, ended := make(chan []entry, 1), make(chan error, 1)
	go func() {
		defer close(waiting)
		var size int64
		ended <- up(ctx, from, func(entries []entry) error {
			var earlier []entry
			if size < mostBytes {
				select {
				case earlier = <-waiting:
				default:
				}
			}
			if earlier == nil {
				size = 0
			}
			for _, e := range entries {
				size += e.Size() + mostBytes/mostEntries
			}
			return sleep.Send(ctx, waiting, append(earlier, entries...))
		})
	}()
	var err error
	for entries := range waiting {
		if err == nil && len(entries) > 0 {
			if err = take(entries); err != nil {
				stop(err)
			}
		}
	}
	if upErr := <-ended; err == nil {
		return upErr
	}
	return err
}

func errDiverged(name string) error {
	return fmt.Errorf("stage %s printed other output when it was given the same input again, so gems cannot tell where to carry on; "+
		"if only the content of its items varies, set repeatable: false and start the pipeline again", name)
}
