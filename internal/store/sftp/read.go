package sftp

import (
	"context"
	"errors"
	"fmt"

	"github.com/gems-archive/gems/internal/store"
)

var (
	errReplaced = errors.New("the file kept changing while it was read; try again")
	errBlocked  = errors.New("the session was blocked by a FIFO in the store; try again")
)

// Read implements store.Store. It takes two round trips beyond the data's own.
func (s *Store) Read(ctx context.Context, name string, offset int64, p []byte, tick store.Tick) (n int, err error) {
	if offset < 0 {
		return 0, fmt.Errorf("read %q: negative offset", name)
	}
	err = s.about(ctx, name, len(p), func(l lease) error {
		const tries = 8
		for range tries {
			if n, err = l.read(ctx, s.path(name), offset, p, tick); !errors.Is(err, errReplaced) {
				break
			}
		}
		return s.readError(name, err)
	})
	return n, err
}

func (l lease) read(ctx context.Context, path string, offset int64, p []byte, tick store.Tick) (int, error) {
	described := l.session.lstat(path)
	var lanes files
	for _, lane := range l.lanes {
		lanes = append(lanes, lane.open(path))
	}
	defer lanes.release()
	named, err := regular(ctx, described)
	if named.kind == modeFIFO {
		for _, lane := range l.lanes {
			lane.end(errBlocked)
		}
	}
	if err == nil {
		err = lanes.opened(ctx)
	}
	if err != nil {
		return 0, err
	}
	limits, err := l.limits(ctx)
	if err != nil {
		return 0, err
	}
	opened := lanes[0].ask(packetFstat)
	p = p[:max(min(int64(len(p)), named.size-offset), 0)]
	ask := func(part piece) packet {
		return request(packetRead).text(part.lane.handle).uint64(uint64(offset) + uint64(part.start)).uint32(uint32(part.end - part.start))
	}
	t := transfer{window: l.window, lanes: lanes, tick: tick, ask: ask, accept: func(part piece) error {
		// A server may send less than it was asked for.
		for {
			data, err := await(ctx, part.reply, packetData, (*fields).bytes)
			switch {
			case errors.Is(err, statusEOF):
				return errReplaced
			case err != nil:
				return err
			case len(data) == 0 || len(data) > part.end-part.start:
				return errGarbled
			}
			part.start += copy(p[part.start:], data)
			recycle(part.reply.data)
			if part.start == part.end {
				return nil
			}
			part.reply = part.lane.session.send(ask(part))
		}
	}}
	if err = t.send(ctx, len(p), limits.read); err == nil {
		err = t.finish(ctx)
	}
	if err != nil {
		return 0, err
	}
	// The name may have gone to another file between describing and opening it.
	if actual, err := opened.attributes(ctx); err == nil && actual.size != named.size {
		return 0, errReplaced
	} else if err != nil && !isStatus(err) {
		return 0, err
	}
	return len(p), nil
}

func regular(ctx context.Context, described *reply) (attributes, error) {
	a, err := described.attributes(ctx)
	if err == nil && a.kind != modeFile {
		err = errNotAFile
	}
	return a, err
}

// Stat implements store.Store.
func (s *Store) Stat(ctx context.Context, name string) (object store.Object, err error) {
	err = s.about(ctx, name, 0, func(l lease) error {
		a, err := regular(ctx, l.session.lstat(s.path(name)))
		object = a.describe(name)
		return s.readError(name, err)
	})
	return object, err
}

func (a attributes) describe(name string) store.Object {
	return store.Object{Name: name, Size: a.size, Modified: a.modified}
}
