package sftp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/gems-archive/gems/internal/store"
)

// OpenSSH sends a hundred names at a time. Four requests cover the folders of
// blobs/ in one round trip, and two a folder of blobs.
const firstAsks, firstAsksBelow, mostAsks = 4, 2, 32

// List implements store.Store. Each level of folders takes two round trips. Links
// and special files are listed as objects, and so is someone else's folder that
// cannot be opened. A missing root is an error, not an empty store.
func (s *Store) List(ctx context.Context, folder string, visit func(store.Object) error) error {
	// A folder is valid if a name in it would be.
	return s.about(ctx, folder+"name", 0, func(l lease) error {
		root := l.session.stat(s.root)
		limits, err := l.limits(ctx)
		if err != nil {
			return err
		}
		walking, stop := context.WithCancel(ctx)
		defer stop()
		w := &walk{Store: s, session: l.session, open: limits.folders, found: make(chan []store.Object)}
		w.group, walking = errgroup.WithContext(walking)
		w.group.Go(func() error { return w.folder(walking, folder, firstAsks) })
		var failure error
		go func() {
			failure = w.group.Wait()
			close(w.found)
		}()
		for objects := range w.found {
			for _, object := range objects {
				if err := ctx.Err(); err != nil {
					return err
				}
				if err := visit(object); err != nil {
					return err
				}
			}
		}
		return cmp.Or(ctx.Err(), failure, s.rootError(root.exists(ctx)))
	})
}

// walk lists many folders at once.
type walk struct {
	*Store
	session *session
	open    *semaphore.Weighted
	group   *errgroup.Group
	found   chan []store.Object
}

func (w *walk) folder(ctx context.Context, prefix string, asks int) error {
	if err := w.open.Acquire(ctx, 1); err != nil {
		return err
	}
	defer w.open.Release(1)
	listing := w.session.openListing(w.path(prefix))
	defer listing.release()
	err := listing.opened(ctx)
	switch {
	case errors.Is(err, statusNoSuchFile):
		return nil
	case errors.Is(err, statusDenied) && isForeign(prefix):
		return w.report(ctx, []store.Object{{Name: strings.TrimSuffix(prefix, "/")}})
	}
	for ; err == nil; asks = min(2*asks, mostAsks) {
		err = w.readSome(ctx, listing, prefix, asks)
	}
	switch {
	case errors.Is(err, statusEOF):
		return nil
	case isStatus(err):
		return fmt.Errorf("list %s: %w; check the server's disk, and that the account may read the folder", w.place(prefix), err)
	}
	return err
}

// readSome returns statusEOF once the folder has been read.
func (w *walk) readSome(ctx context.Context, listing *file, prefix string, asks int) (end error) {
	replies := make([]*reply, asks)
	for i := range replies {
		replies[i] = listing.ask(packetReadDir)
	}
	for _, r := range replies {
		entries, err := await(ctx, r, packetName, (*fields).entries)
		if errors.Is(err, statusEOF) {
			end = err
			continue
		}
		if err != nil {
			return err
		}
		var objects []store.Object
		for _, e := range entries {
			switch {
			case e.name == "." || e.name == "..":
			case e.name == "" || strings.ContainsAny(e.name, "/\x00"):
				return errGarbled
			case e.kind == modeFolder:
				w.group.Go(func() error { return w.folder(ctx, prefix+e.name+"/", firstAsksBelow) })
			default:
				objects = append(objects, e.describe(prefix+e.name))
			}
		}
		if err := w.report(ctx, objects); err != nil {
			return err
		}
	}
	return end
}

func (w *walk) report(ctx context.Context, objects []store.Object) error {
	select {
	case w.found <- objects:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func isForeign(folder string) bool {
	top, _, _ := strings.Cut(folder, "/")
	return top != "" && store.IsForeign(top)
}
