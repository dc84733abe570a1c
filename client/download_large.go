package client

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// largeTemp is a temporary file that is filled extent by extent, in any order. It
// outlives an interrupted run.
type largeTemp struct {
	fd int
	// direct is the same file without the page cache, or -1.
	direct   int
	allocate sync.Once
	// have lists the offsets of the extents that an earlier run left.
	have    []int64
	missing atomic.Int64
}

func (t *largeTemp) close() {
	closeQuietly(t.fd)
	if t.direct >= 0 {
		closeQuietly(t.direct)
	}
}

func (d *downloader) openLarge(ctx context.Context, dir int, f *incomingFile) error {
	var st unix.Stat_t
	fd, err := openAt(dir, f.temp, readFlags|unix.O_RDWR, 0)
	if err == nil && (statOpen(fd, &st) != nil || kindOf(&st) != KindFile || st.Nlink != 1 || int(st.Uid) != os.Geteuid()) {
		// No run of this user's left it, and writing to it could change something else.
		closeQuietly(fd)
		err = unix.EEXIST
	}
	if err != nil {
		if fd, err = createTemp(dir, f.temp); err != nil {
			return err
		}
		if err := statOpen(fd, &st); err != nil {
			closeQuietly(fd)
			return err
		}
	}
	if errors.Is(unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		closeQuietly(fd)
		f.temp = "" // It is not this run's to remove.
		return errOtherWriter
	}
	f.large = &largeTemp{fd: fd, direct: reopenDirect(dir, f.temp, &st)}
	f.large.missing.Store(f.Size)
	if st.Size == 0 {
		return nil
	}
	if err := unix.Ftruncate(fd, f.Size); err != nil {
		return err
	}
	return d.resume(ctx, dir, f)
}

// reopenDirect opens the file that stands as st again, for direct I/O, or returns -1.
func reopenDirect(dir int, name string, st *unix.Stat_t) int {
	fd, err := openAt(dir, name, readFlags|unix.O_WRONLY, 0)
	if err != nil {
		return -1
	}
	var again unix.Stat_t
	if statOpen(fd, &again) != nil || again.Dev != st.Dev || again.Ino != st.Ino || !setDirectIO(fd, true) {
		closeQuietly(fd)
		return -1
	}
	return fd
}

// resume keeps the extents of a left-over file that have their blobs' hashes.
// Whatever cannot be proved, for any reason, is fetched again.
func (d *downloader) resume(ctx context.Context, dir int, f *incomingFile) error {
	plan, err := d.svc.Where(ctx, WhereRequest{ID: f.ID})
	if err != nil {
		return ctx.Err()
	}
	temp := readingFile{fd: f.large.fd}
	var offset, kept int64
	for _, extent := range plan.Extents {
		if extent.Length > 0 && extent.Length <= f.Size-offset && !isHole(temp.fd, offset, extent.Length) {
			if sum, err := temp.hashRange(ctx, offset, extent.Length, uncounted); err == nil && sum == extent.Blob {
				f.large.have = append(f.large.have, offset)
				kept += extent.Length
				d.meter.advance(extent.Length)
			}
		}
		offset += extent.Length
	}
	return d.filled(dir, f, kept)
}

func isHole(fd int, offset, length int64) bool {
	data, err := unix.Seek(fd, offset, unix.SEEK_DATA)
	return errors.Is(err, unix.ENXIO) || (err == nil && data >= offset+length)
}

func (d *downloader) receiveExtent(dir int, f *incomingFile, piece Piece) error {
	t, data, offset := f.large, piece.Data, piece.Offset
	t.allocate.Do(func() { preallocate(t.fd, f.Size) })
	// Where a direct write is refused, the ordinary one does the work or names the cause.
	if n := directPart(data, offset); n > 0 && t.direct >= 0 && writeAllAt(t.direct, data[:n], offset) == nil {
		data, offset = data[n:], offset+int64(n)
	}
	if err := writeAllAt(t.fd, data, offset); err != nil {
		return err
	}
	return d.filled(dir, f, int64(len(piece.Data)))
}

// filled counts bytes that are in place. With the last of them the file is
// published, as the rest of its batch may take hours.
func (d *downloader) filled(dir int, f *incomingFile, bytes int64) error {
	if f.large.missing.Add(-bytes) != 0 {
		return nil
	}
	var st unix.Stat_t
	if err := statOpen(f.large.fd, &st); err != nil {
		return err
	}
	if err := restoreDetails(f.large.fd, dir, f.temp, &st, &f.FileInfo); err != nil {
		return err
	}
	if err := syncOpen(f.large.fd); err != nil {
		return err
	}
	if err := giveFinalName(dir, f); err != nil {
		return err
	}
	if err := d.syncer.persistFolder(dir); err != nil {
		return err
	}
	f.state.end(fileDone)
	d.count(f)
	return nil
}
