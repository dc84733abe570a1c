package sftp

import (
	"context"
	"errors"
	"fmt"

	"github.com/gems-archive/gems/internal/store"
)

var errNotAFile = errors.New("a link, folder or special file is in its way")

// place is a name as messages show it.
func (s *Store) place(name string) string { return fmt.Sprintf("%q", s.options.host+":"+s.path(name)) }

func (s *Store) rootError(err error) error {
	if !isStatus(err) {
		return err
	}
	return fmt.Errorf("open the folder %s: %w; check that its disk is mounted and that the account may read it", s.place(""), err)
}

func (s *Store) readError(name string, err error) error {
	switch {
	case errors.Is(err, statusNoSuchFile):
		return fmt.Errorf("%s: %w", s.place(name), store.ErrNotFound)
	case errors.Is(err, statusDenied):
		return fmt.Errorf("%s %w: %w; let the account read it", s.place(name), store.ErrUnreadable, err)
	case errors.Is(err, errNotAFile):
		return fmt.Errorf("%s %w: %w; move that away", s.place(name), store.ErrUnreadable, err)
	case isStatus(err):
		return fmt.Errorf("%s %w: %w; check the server's disk", s.place(name), store.ErrUnreadable, err)
	}
	return err
}

func (s *Store) noRoom(name, why string) error {
	return fmt.Errorf("change %q: %s %w: %s", name, s.place(""), store.ErrNoRoom, why)
}

const readOnly = "its disk is read-only; have it checked and mounted for writing"

// writeError sorts a failure to write a temporary file. SFTP has one code for a
// full disk, a quota and a failing disk, and none of them takes more data.
func (s *Store) writeError(ctx context.Context, on *session, name string, err error) error {
	switch {
	case !isStatus(err):
		return err
	case errors.Is(err, statusDenied):
		return s.noRoom(name, "permission denied; let the account write there")
	case !errors.Is(err, statusFailure):
		return fmt.Errorf("write %s: %w; check the folder and the server's log", s.place(name), err)
	}
	switch v, err := s.volume(ctx, on); {
	case err != nil && !isStatus(err):
		return err
	case v.readOnly:
		return s.noRoom(name, readOnly)
	case v.Files > 0 && v.FreeFiles == 0:
		return s.noRoom(name, "its disk has no free inodes; delete some files there or add a store")
	}
	return s.noRoom(name, "its disk is full, over quota or failing; free some space, raise the quota or add a store")
}

// renameError sorts a failure to give an object its name.
func (s *Store) renameError(ctx context.Context, on *session, name string, err error, noFolder bool) error {
	if !isStatus(err) {
		return err
	}
	if errors.Is(err, statusFailure) {
		if there, _ := on.lstat(s.path(name)).attributes(ctx); there.kind != modeFolder {
			return s.writeError(ctx, on, name, err)
		}
	}
	if noFolder {
		return s.writeError(ctx, on, name, statusFailure)
	}
	return fmt.Errorf("write %s: %w: %w; let the account write to its folder, and move away whatever is in its way", s.place(name), store.ErrRefused, err)
}

func (s *Store) deleteError(ctx context.Context, on *session, name string, err error) error {
	if !isStatus(err) {
		return err
	}
	if v, _ := s.volume(ctx, on); v.readOnly {
		return s.noRoom(name, readOnly)
	}
	return fmt.Errorf("delete %s: %w: %w; check that it is a file, and that the account may write to its folder", s.place(name), store.ErrRefused, err)
}
