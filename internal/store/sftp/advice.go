package sftp

import (
	"context"
	"errors"

	"github.com/gems-archive/gems/internal/store"
)

// Advice implements store.Advisor.
func (s *Store) Advice(ctx context.Context) (advice []string, err error) {
	err = s.pool.with(ctx, 0, func(l lease) error {
		if s.options.RemoteHash && len(l.shells.idle) == 0 {
			l.shells.grow(l.connection) // it starts meanwhile
		}
		const fix = "; use OpenSSH's SFTP server, or keep another copy elsewhere"
		if !l.session.extensions[extensionSync] {
			advice = append(advice, "the server cannot sync files, so a power cut there may lose the newest copies"+fix)
		} else if err := s.trySyncingRoot(ctx, l.session); isStatus(err) {
			advice = append(advice, "the server cannot sync folders, so a power cut there may lose the newest copies"+fix)
		} else if err != nil {
			return err
		}
		if !l.session.extensions[extensionRename] {
			advice = append(advice, "the server cannot replace a file in one step, so a copy that is rewritten is absent for a moment"+fix)
		}
		if !l.session.extensions[extensionSpace] {
			advice = append(advice, "the server does not report its free space; set the store's capacity")
		}
		return nil
	})
	if err != nil || !s.options.RemoteHash {
		return advice, err
	}
	if _, err = s.Hash(ctx, store.MarkerName, store.NoTick); errors.Is(err, errNoShell) || errors.Is(err, errOtherPaths) {
		return append(advice, err.Error()), nil
	}
	return advice, ctx.Err()
}

func (s *Store) trySyncingRoot(ctx context.Context, on *session) error {
	root := on.open(s.root)
	defer root.release()
	if err := root.opened(ctx); errors.Is(err, statusNoSuchFile) {
		return nil // the marker's absence is reported
	} else if err != nil {
		return err
	}
	return root.sync().ok(ctx)
}
