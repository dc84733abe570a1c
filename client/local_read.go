package client

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/internal/blob"
)

const (
	// directFrom is the least transfer that gains by passing the page cache.
	directFrom = 1 << 20
	// hashWorkers is enough to keep a disk's queue and several cores busy.
	hashWorkers = 8
)

var (
	errFileChanged  = errors.New("changed while it was being read; run the command again when it is at rest")
	errFileVanished = errors.New("vanished before it could be read to its end")
)

var hashBuffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

// unreadable words the failure to read something of the user's.
func unreadable(err error) error {
	switch {
	case errors.Is(err, unix.ENOENT):
		return errFileVanished
	case errors.Is(err, unix.ELOOP), errors.Is(err, unix.ENOTDIR):
		return errFileChanged
	case errors.Is(err, unix.EACCES):
		return fmt.Errorf("cannot be read: %w; change its permissions or exclude it", err)
	}
	return fmt.Errorf("cannot be read: %w", err)
}

// readingFile is an open regular file, and how it stood when it was opened.
type readingFile struct {
	fd     int
	opened unix.Stat_t
	// listed, if set, sees the bytes that hashWhole hashes.
	listed *listCheck
}

func openReading(cursor *folderCursor, rel Path) (*readingFile, error) {
	dir, err := cursor.enter(rel.Parent())
	if err != nil {
		return nil, unreadable(err)
	}
	r := &readingFile{}
	if r.fd, err = openAt(dir, rel.Base(), readFlags, 0); err != nil {
		return nil, unreadable(err)
	}
	if err = statOpen(r.fd, &r.opened); err != nil {
		err = unreadable(err)
	} else if kindOf(&r.opened) != KindFile || r.opened.Size > MaxFileSize {
		err = errFileChanged
	}
	if err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

// open opens f and brings its details up to date, as the walk may be hours old.
func (f *localFile) open(cursor *folderCursor, meter *byteMeter) (*readingFile, error) {
	r, err := openReading(cursor, f.rel)
	if err != nil {
		return nil, err
	}
	size, mtime := f.Size, f.MTime
	f.describe(&r.opened)
	if f.Size != size || !f.MTime.Equal(mtime) {
		f.SHA256 = Hash{}
		meter.expect(f.Size - size)
	}
	return r, nil
}

func (r *readingFile) close() { closeQuietly(r.fd) }

// readAt fills p, which must end within the opening length.
func (r *readingFile) readAt(p []byte, offset int64) error {
	for len(p) > 0 {
		n, err := unix.Pread(r.fd, p, offset)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return unreadable(err)
		case n == 0:
			return errFileChanged
		}
		p, offset = p[n:], offset+int64(n)
	}
	return nil
}

// directPart is how much of p, at this offset of a file, suits direct I/O.
func directPart(p []byte, offset int64) int {
	if len(p) < directFrom || offset%blob.Alignment != 0 || !blob.Aligned(p) {
		return 0
	}
	return len(p) - len(p)%blob.Alignment
}

// readBulk is readAt that spares the copy through the page cache where the bytes
// are not there already.
func (r *readingFile) readBulk(p []byte, offset int64) error {
	if n := directPart(p, offset); n > 0 && mostlyUncached(r.fd, offset, int64(n)) && setDirectIO(r.fd, true) {
		err := r.readAt(p[:n], offset)
		setDirectIO(r.fd, false)
		if err == nil {
			p, offset = p[n:], offset+int64(n)
		}
	}
	return r.readAt(p, offset)
}

// hashRange hashes a part of the file, and tells advance how far it has come.
func (r *readingFile) hashRange(ctx context.Context, offset, length int64, advance func(int64)) (Hash, error) {
	buffer := hashBuffers.Get().(*[256 << 10]byte)
	defer hashBuffers.Put(buffer)
	if length > int64(len(buffer)) {
		adviseSequential(r.fd)
	}
	sum := sha256.New()
	for end := offset + length; offset < end; {
		part := buffer[:min(int64(len(buffer)), end-offset)]
		if err := ctx.Err(); err != nil {
			return Hash{}, err
		}
		if err := r.readAt(part, offset); err != nil {
			return Hash{}, err
		}
		sum.Write(part)
		r.listed.see(part)
		offset += int64(len(part))
		advance(int64(len(part)))
	}
	return Hash(sum.Sum(nil)), nil
}

func uncounted(int64) {}

// fileOutcome is what happened to a file between its opening and the end of its reading.
type fileOutcome struct {
	// reread is set where only a second reading can show that the first was sound.
	reread Hash
	grew   bool
}

// settle decides, after the file was read, whether that reading can stand.
func (r *readingFile) settle(ctx context.Context) (fileOutcome, error) {
	var now unix.Stat_t
	if err := statOpen(r.fd, &now); err != nil {
		return fileOutcome{}, unreadable(err)
	}
	grew := now.Size > r.opened.Size
	looksSame := now.Size == r.opened.Size && now.Mtim == r.opened.Mtim
	switch {
	case now.Nlink == 0 && r.opened.Nlink != 0:
		return fileOutcome{}, errFileVanished
	case looksSame && now.Ctim == r.opened.Ctim:
		return fileOutcome{}, nil
	case !looksSame && !grew:
		return fileOutcome{}, errFileChanged
	}
	// It grew, or its inode changed: by a chmod, or by a writer that set the time back.
	reread, err := r.hashRange(ctx, 0, r.opened.Size, uncounted)
	return fileOutcome{reread: reread, grew: grew}, err
}

// hashWhole hashes the file up to its opening length.
func (r *readingFile) hashWhole(ctx context.Context, advance func(int64)) (sum Hash, grew bool, err error) {
	if sum, err = r.hashRange(ctx, 0, r.opened.Size, advance); err != nil {
		return Hash{}, false, err
	}
	listed := r.listed
	r.listed = nil // settle may read it again.
	outcome, err := r.settle(ctx)
	if err == nil && !outcome.reread.IsZero() && outcome.reread != sum {
		err = errFileChanged
	}
	if err == nil {
		err = listed.verdict()
	}
	return sum, outcome.grew, err
}

// hashFiles sets the SHA256 of the regular files, and returns everything that is
// still to be offered. A file that grows meanwhile gets the error that onGrowth returns.
func (w *treeWalk) hashFiles(ctx context.Context, files []*localFile, onGrowth func(*localFile) error) ([]*localFile, error) {
	eachBelow(w.root, files, hashWorkers, func(cursor *folderCursor, f *localFile) {
		if f.Kind != KindFile || ctx.Err() != nil {
			return
		}
		var r *readingFile
		if r, f.err = f.open(cursor, w.meter); f.err != nil {
			return
		}
		defer r.close()
		r.listed = w.manifest.begin(f.rel)
		var grew bool
		if f.SHA256, grew, f.err = r.hashWhole(ctx, w.meter.advance); grew && f.err == nil {
			f.err = onGrowth(f)
		}
	})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(files, func(f *localFile) bool { return !w.admit(f) }), nil
}
