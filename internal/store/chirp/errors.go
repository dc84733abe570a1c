package chirp

import (
	"errors"
	"fmt"

	"github.com/gems-archive/gems/internal/store"
)

// refusal is a negative reply. The connection is still in step after one.
type refusal int64

const (
	denied      refusal = -2
	missing     refusal = -3
	exists      refusal = -4
	tooBig      refusal = -5
	noSpace     refusal = -6
	noQuotas    refusal = -8
	isFolder    refusal = -13
	notFolder   refusal = -14
	notEmpty    refusal = -15
	nameTooLong refusal = -24
	// otherFault includes a disk's I/O errors.
	otherFault refusal = -127
)

var meanings = [...]string{
	1: "not logged in", "permission denied", "no such file", "already exists", "too big", "no space left",
	"out of memory", "invalid request", "too many open files", "busy", "try again", "bad descriptor",
	"is a folder", "not a folder", "folder not empty", "on another device", "offline", "timed out",
	"disconnected", "host unreachable", "no such job", "is a pipe", "not supported", "name too long",
}

func (r refusal) Error() string {
	if r < 0 && r > -refusal(len(meanings)) {
		return meanings[-r]
	}
	return fmt.Sprintf("server error %d", int64(r))
}

func isRefusal(err error) bool {
	_, ok := errors.AsType[refusal](err)
	return ok
}

// except drops the refusals that a caller expects.
func except(err error, expected ...error) error {
	if store.IsAny(err, expected...) {
		return nil
	}
	return err
}

// final carries an error that needs no sorting: the caller's own, or one with its fix.
type final struct{ error }

var (
	errNotAFile = errors.New("it is not a regular file")
	// errNoWrites: the server denies the temporary file that every write starts with.
	errNoWrites = errors.New("the server denies all writes")
)

// grant is the fix for a denial.
func (s *Store) grant() string {
	subject := "this host"
	if known := s.pool.subject.Load(); known != nil {
		subject = fmt.Sprintf("%q", *known)
	}
	return fmt.Sprintf("have the server's owner give %s the rights rwld (chirp setacl), or set auth to a method that has them", subject)
}

// failure is an error that proves nothing about any object.
func (s *Store) failure(action, name string, err error) error {
	if done, ok := errors.AsType[final](err); ok {
		return done.error
	}
	fix := "check that chirp_server runs there, and the network"
	switch {
	case err == nil:
		return nil
	case errors.Is(err, denied):
		fix = s.grant()
	case isRefusal(err):
		fix = "check the path, and the server's disk"
	}
	return fmt.Errorf("%s %q: %w; %s", action, s.place(name), err, fix)
}

func (s *Store) readError(name string, err error) error {
	unreadable := func(fix string) error {
		return fmt.Errorf("%q %w: %w; %s", s.place(name), store.ErrUnreadable, err, fix)
	}
	switch {
	case errors.Is(err, missing):
		return fmt.Errorf("%q: %w", s.place(name), store.ErrNotFound)
	case errors.Is(err, denied):
		return unreadable(s.grant())
	case store.IsAny(err, errNotAFile, isFolder, notFolder):
		return unreadable("something else is in its way; move that away")
	case errors.Is(err, otherFault):
		return unreadable("check the server's disk")
	}
	return s.failure("read", name, err)
}

func (s *Store) writeError(action, name string, err error) error {
	sorted := func(kind error, fix string) error {
		return fmt.Errorf("%s %q: %w: %w; %s", action, s.place(name), kind, err, fix)
	}
	switch {
	case store.IsAny(err, noSpace, tooBig):
		return sorted(store.ErrNoRoom, "free some space, raise the quota or add a store")
	case errors.Is(err, errNoWrites):
		return sorted(store.ErrNoRoom, "unless it is meant to be read-only, "+s.grant())
	case errors.Is(err, denied):
		return sorted(store.ErrRefused, s.grant())
	case store.IsAny(err, isFolder, notFolder, notEmpty, exists, nameTooLong):
		return sorted(store.ErrRefused, "a folder or file is in its way; move that away")
	}
	return s.failure(action, name, err)
}
