package client

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/internal/blob"
)

const (
	tempPrefix = ".gems-"
	tempSuffix = ".part"
	// writeWorkers share the small files of one pack.
	writeWorkers = 4
)

var runningAsRoot = sync.OnceValue(func() bool { return os.Geteuid() == 0 })

func isTempName(name string) bool {
	return strings.HasPrefix(name, tempPrefix) && strings.HasSuffix(name, tempSuffix)
}

// tempName is the same in every run, so that the next finds what this one leaves.
func (d *downloader) tempName(rel Path) string {
	// No name has a slash, so a lengthened seed cannot be another file's.
	for seed := rel.Base(); ; seed += "/" {
		sum := blob.Sum([]byte(seed))
		name := tempPrefix + hex.EncodeToString(sum[:12]) + tempSuffix
		if len(d.tempLike) == 0 || !d.tempLike[rel.Parent().Join(Path(name))] {
			return name
		}
	}
}

// write brings the files of a batch to their temporary names.
func (d *downloader) write(ctx context.Context, batch []*incomingFile) error {
	d.makeFolders(batch)
	eachBelow(d.root, batch, hashWorkers, func(cursor *folderCursor, f *incomingFile) {
		if f.Kind == KindFolder || !f.state.is(fileWanted) || ctx.Err() != nil {
			return
		}
		if err := d.prepare(ctx, cursor, f); err != nil && ctx.Err() == nil {
			d.fail(f, err)
		}
	})
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := d.fetch(ctx, batch); err != nil {
		return err
	}
	eachBelow(d.root, batch, 1, func(cursor *folderCursor, f *incomingFile) {
		switch {
		case !f.state.is(fileWanted):
		case f.Kind == KindFile:
			d.fail(f, errors.New("the archive did not send all of it; run the command again"))
		case f.Kind == KindLink:
			if err := d.stageLink(cursor, f); err != nil {
				d.fail(f, err)
			}
		}
	})
	return nil
}

// prepare looks at what stands in f's place, and does all that needs no fetching.
func (d *downloader) prepare(ctx context.Context, cursor *folderCursor, f *incomingFile) error {
	f.temp = d.tempName(f.rel)
	dir, err := cursor.enter(f.rel.Parent())
	if err != nil {
		return err
	}
	var st unix.Stat_t
	switch err := lstatAt(dir, f.rel.Base(), &st); {
	case errors.Is(err, unix.ENOENT):
	case err != nil:
		return err
	case kindOf(&st) == KindFolder:
		return errFolderInWay
	case kindOf(&st) == "":
		return errors.New("the destination is a device, FIFO or socket, which is never replaced; name a file")
	default:
		same, err := d.holdsSame(ctx, cursor, f, &st)
		if same {
			f.state.end(fileDone)
			d.unchanged.Add(1)
			d.count(f)
			_ = unix.Unlinkat(dir, f.temp, 0)
			return nil
		}
		if !d.opts.Replace && err != nil {
			return fmt.Errorf("the destination holds a file there that %s", err.Error())
		}
		if !d.opts.Replace {
			return errOtherContent
		}
		f.displaces = true
	}
	switch {
	case f.isLarge():
		return d.openLarge(ctx, dir, f)
	case f.Kind == KindFile && f.Size == 0:
		return d.stageSmall(dir, f, nil)
	}
	return nil
}

func (d *downloader) holdsSame(ctx context.Context, cursor *folderCursor, f *incomingFile, st *unix.Stat_t) (bool, error) {
	switch {
	case kindOf(st) != f.Kind:
		return false, nil
	case f.Kind == KindLink:
		target, err := readLinkAt(cursor.current(), f.rel.Base())
		return err == nil && target == f.Target, nil
	case st.Size != f.Size || f.Size == 0:
		return st.Size == f.Size, nil
	}
	r, err := openReading(cursor, f.rel)
	if err != nil {
		return false, err
	}
	defer r.close()
	sum, grew, err := r.hashWhole(ctx, d.meter.advance)
	if err != nil || grew || sum != f.SHA256 {
		d.meter.expect(f.Size)
		return false, err
	}
	return true, nil
}

func (d *downloader) fetch(ctx context.Context, batch []*incomingFile) error {
	var req FetchRequest
	var evicted ForecastRequest
	wanted := make(map[FileID]*incomingFile, len(batch))
	for _, f := range batch {
		if f.Kind != KindFile || !f.state.is(fileWanted) {
			continue
		}
		if wanted[f.ID] = f; f.State == Evicted {
			evicted.Files = append(evicted.Files, f.ID)
		}
		req.Files = append(req.Files, Wanted{ID: f.ID})
		if f.large != nil {
			req.Files[len(req.Files)-1].Have = f.large.have
		}
	}
	if len(req.Files) == 0 {
		return nil
	}
	if len(evicted.Files) > 0 && d.opts.OnRebuild != nil {
		// Whatever keeps a forecast from being made, the fetch reports for each file.
		if forecast, err := d.svc.Forecast(ctx, evicted); err == nil && forecast.Files > 0 {
			d.opts.OnRebuild(forecast)
		}
	}
	return d.svc.Fetch(ctx, req, func(pieces []Piece) error {
		eachBelow(d.root, pieces, writeWorkers, func(cursor *folderCursor, piece Piece) {
			f := wanted[piece.ID]
			if f == nil || !f.state.is(fileWanted) || ctx.Err() != nil {
				return
			}
			if err := d.receive(cursor, f, piece); err != nil {
				d.fail(f, err)
			}
			d.meter.advance(int64(len(piece.Data)))
		})
		return ctx.Err()
	})
}

func (d *downloader) receive(cursor *folderCursor, f *incomingFile, piece Piece) error {
	if piece.Lost != "" {
		if f.state.end(fileFailed) {
			d.lost.add(f.Path, piece.Lost)
		}
		return nil
	}
	length := int64(len(piece.Data))
	if piece.Offset < 0 || piece.Offset > f.Size-length || (f.large == nil && length != f.Size) {
		return fmt.Errorf("the archive sent %d bytes at offset %d, which does not fit its size of %d", length, piece.Offset, f.Size)
	}
	dir, err := cursor.enter(f.rel.Parent())
	if err != nil {
		return err
	}
	if f.large != nil {
		return d.receiveExtent(dir, f, piece)
	}
	return d.stageSmall(dir, f, piece.Data)
}

// createAnew makes something under a temporary name, and never opens what is there.
func createAnew(dir int, name string, create func() error) error {
	err := create()
	if errors.Is(err, unix.EEXIST) {
		if err = unix.Unlinkat(dir, name, 0); err == nil {
			err = create()
		}
	}
	return err
}

func createTemp(dir int, name string) (fd int, err error) {
	err = createAnew(dir, name, func() error {
		fd, err = openAt(dir, name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL, 0o600)
		return err
	})
	return fd, err
}

func (d *downloader) stageSmall(dir int, f *incomingFile, data []byte) error {
	fd, err := createTemp(dir, f.temp)
	if err != nil {
		return err
	}
	var st unix.Stat_t
	if err = writeAllAt(fd, data, 0); err == nil {
		err = statOpen(fd, &st)
	}
	if err == nil {
		err = restoreDetails(fd, dir, f.temp, &st, &f.FileInfo)
	}
	if err == nil {
		err = d.syncer.persist(fd, &st)
	}
	if err = errors.Join(err, unix.Close(fd)); err == nil {
		f.state.CompareAndSwap(fileWanted, fileStaged)
	}
	return err
}

func (d *downloader) stageLink(cursor *folderCursor, f *incomingFile) error {
	dir, err := cursor.enter(f.rel.Parent())
	if err != nil {
		return err
	}
	if err := createAnew(dir, f.temp, func() error { return unix.Symlinkat(string(f.Target), dir, f.temp) }); err != nil {
		return err
	}
	if runningAsRoot() {
		_ = unix.Fchownat(dir, f.temp, int(f.UID), int(f.GID), unix.AT_SYMLINK_NOFOLLOW)
	}
	if err := setMTime(dir, f.temp, f.MTime); err != nil {
		return err
	}
	f.state.CompareAndSwap(fileWanted, fileStaged)
	return nil
}

func writeAllAt(fd int, data []byte, offset int64) error {
	for len(data) > 0 {
		n, err := unix.Pwrite(fd, data, offset)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return err
		}
		data, offset = data[n:], offset+int64(n)
	}
	return nil
}

// restoreDetails gives fd, which is name in dir and stands as st, the owner, time
// and mode of info. Set-id bits must never pass to another owner.
func restoreDetails(fd, dir int, name string, st *unix.Stat_t, info *FileInfo) error {
	const noOwner = ^uint32(0) // chown takes it for "leave as it is"
	owned := st.Uid == info.UID && st.Gid == info.GID
	if !owned && runningAsRoot() && info.UID != noOwner && info.GID != noOwner {
		// Even root may be refused, in a container or on NFS.
		owned = unix.Fchown(fd, int(info.UID), int(info.GID)) == nil
	}
	mode := info.Mode & 0o7777
	if !owned {
		mode &^= unix.S_ISUID | unix.S_ISGID
	}
	if err := setMTime(dir, name, info.MTime); err != nil {
		return err
	}
	return unix.Fchmod(fd, mode)
}

func setMTime(dir int, name string, mtime time.Time) error {
	modified, err := unix.TimeToTimespec(mtime)
	if err != nil {
		return err
	}
	accessed := unix.NsecToTimespec(time.Now().UnixNano())
	return unix.UtimesNanoAt(dir, name, []unix.Timespec{accessed, modified}, unix.AT_SYMLINK_NOFOLLOW)
}
