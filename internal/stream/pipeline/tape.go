package pipeline

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/internal/config/atomicfile"
	"github.com/gems-archive/gems/internal/stream/stage"
)

// tapeAhead is how far recording may run ahead of the stage, in bytes.
const tapeAhead = 256 << 10

// tape keeps a stateful stage's input on disk, where that cannot be had again from the source.
// The stage sees nothing that has not been synced.
type tape struct {
	path    string
	scratch stage.Scratch

	mu  sync.Mutex
	end tapeEnd
	// played is the furthest that a reader has come, and failure why recording has stopped.
	played  int64
	failure error
	changed chan struct{}
}

// tapeEnd is stored beside the tape.
type tapeEnd struct {
	Size     int64 `json:"size"`
	After    mark  `json:"after"`
	Complete bool  `json:"complete,omitzero"`
}

func openTape(dir, name string, scratch stage.Scratch) (*tape, error) {
	t := &tape{path: filepath.Join(dir, name+".tape"), scratch: scratch, changed: make(chan struct{})}
	data, err := os.ReadFile(t.path + "-end")
	if errors.Is(err, fs.ErrNotExist) {
		return t, os.WriteFile(t.path, nil, 0o600)
	}
	return t, cmp.Or(err, json.Unmarshal(data, &t.end))
}

func (t *tape) change(do func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	do()
	close(t.changed)
	t.changed = make(chan struct{})
}

// await returns the tape's end once ready, which runs under the lock, holds.
func (t *tape) await(ctx context.Context, ready func() bool) (tapeEnd, error) {
	for {
		t.mu.Lock()
		end, isReady, failure, changed := t.end, ready(), t.failure, t.changed
		t.mu.Unlock()
		if isReady {
			return end, nil
		} else if failure != nil {
			return end, failure
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return end, ctx.Err()
		}
	}
}

// awaitRoom holds a recording back while it would take the disk's last space.
func (r *run) awaitRoom(ctx context.Context, items []stage.Item) error {
	var size int64
	for _, item := range items {
		size += item.Size() + int64(len(item.Name))
	}
	return r.persist(ctx, func() error {
		if reason := r.env.NoRoom(size); reason != "" {
			return outage{fmt.Errorf("the input of a stateful stage cannot be recorded, as %s", reason)}
		}
		return nil
	})
}

// record adds the rest of a flow. Its readers learn of a failure.
func (t *tape) record(ctx context.Context, up flow, awaitRoom func(context.Context, []stage.Item) error) {
	end := t.end
	file, err := os.OpenFile(t.path, os.O_WRONLY|os.O_APPEND, 0)
	if err == nil {
		defer file.Close() //nolint:errcheck // what counts has been synced
		err = file.Truncate(end.Size)
	}
	w := bufio.NewWriterSize(file, 64<<10)
	commit := func(items []stage.Item) error {
		err := cmp.Or(stage.WriteItems(w, items), w.Flush(), file.Sync())
		size, seekErr := file.Seek(0, io.SeekEnd)
		end.Size = size
		data, jsonErr := json.Marshal(end)
		if err = cmp.Or(err, seekErr, jsonErr); err == nil {
			err = atomicfile.Replace(t.path+"-end", data, 0o600)
		}
		if err != nil {
			return fmt.Errorf("record the input of a stateful stage: %w; make room in the state folder, and resume the pipeline", err)
		}
		t.change(func() { t.end = end })
		return nil
	}
	if err == nil && !end.Complete {
		err = gathered(ctx, up, end.After, func(entries []entry) error {
			items := itemsOf(entries)
			if end.After = entries[len(entries)-1].after; len(items) == 0 {
				return nil
			}
			if _, err := t.await(ctx, func() bool { return t.end.Size-t.played < tapeAhead }); err != nil {
				return err
			}
			if err := awaitRoom(ctx, items); err != nil {
				return err
			}
			return commit(items)
		})
		if end.Complete = err == nil; end.Complete {
			err = commit(nil)
		}
	}
	t.change(func() { t.failure = err })
}

// play is the Feed of the tape, from its start.
func (t *tape) play(ctx context.Context, yield stage.Sink) error {
	file, err := os.Open(t.path)
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // it is only read
	for at := int64(0); ; {
		end, err := t.await(ctx, func() bool { return t.end.Size > at || t.end.Complete })
		if err != nil || end.Size == at {
			return err
		}
		for r := bufio.NewReader(io.NewSectionReader(file, at, end.Size-at)); err == nil; _, err = r.Peek(1) {
			items, err := stage.ReadItems(r, t.scratch)
			if err == nil {
				err = yield(items)
			}
			if err != nil {
				return err
			}
		}
		if !errors.Is(err, io.EOF) {
			return err
		}
		at = end.Size
		t.change(func() { t.played = max(t.played, at) })
	}
}
