package sftp

import (
	"context"
	"errors"
)

// file is a file or folder that the server has been asked to open.
type file struct {
	session *session
	opening *reply
	// handle is set once opened has succeeded.
	handle string
	closed bool
}

func (s *session) open(path string) *file {
	return &file{session: s, opening: s.send(request(packetOpen).text(path).uint32(openRead).uint32(0))}
}

func (s *session) create(path string) *file {
	return &file{session: s, opening: s.send(request(packetOpen).text(path).uint32(openWrite | openCreate).mode(fileMode))}
}

func (s *session) openListing(path string) *file {
	return &file{session: s, opening: s.send(request(packetOpenDir).text(path))}
}

func (f *file) opened(ctx context.Context) (err error) {
	f.handle, err = await(ctx, f.opening, packetHandle, (*fields).text)
	return err
}

func (f *file) ask(kind byte) *reply { return f.session.send(request(kind).text(f.handle)) }
func (f *file) sync() *reply         { return f.session.send(extended(extensionSync).text(f.handle)) }

func (f *file) close() *reply {
	f.closed = true
	return f.ask(packetClose)
}

// release closes the file if it is or becomes open, and waits for nothing.
func (f *file) release() {
	if f.closed {
		return
	}
	closeOnceOpen := func() {
		if f.opened(context.Background()) == nil {
			f.close()
		}
	}
	if isClosed(f.opening.done) {
		closeOnceOpen()
	} else {
		go closeOnceOpen()
	}
}

// files are opened together: one file on several sessions, or several folders.
type files []*file

func (all files) opened(ctx context.Context) error {
	for _, f := range all {
		if err := f.opened(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (all files) release() {
	for _, f := range all {
		f.release()
	}
}

// openFolders is the first step of syncing them. SFTP has no request for that,
// but OpenSSH opens a folder as it would a file.
func (s *session) openFolders(paths ...string) (folders files) {
	if s.extensions[extensionSync] {
		for _, path := range paths {
			folders = append(folders, s.open(path))
		}
	}
	return folders
}

// syncFolders passes over what the server or its file system cannot do at all,
// which Advice reports.
func (all files) syncFolders(ctx context.Context) error {
	var syncs []*reply
	for _, folder := range all {
		if err := folder.opened(ctx); err == nil {
			syncs = append(syncs, folder.sync())
		} else if !isStatus(err) {
			return err
		}
	}
	for _, r := range syncs {
		if err := r.ok(ctx); err != nil && (!isStatus(err) || errors.Is(err, statusFailure)) {
			return err
		}
	}
	return nil
}
