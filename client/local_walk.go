package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/internal/sleep"
)

const (
	// Batches start small, so that sending starts early, and double from there.
	firstWalkBatch = 128
	fullWalkBatch  = 2048
	// nameBudget bounds the bytes of names held for sorting. Sorted names put
	// neighbours in one pack; a larger folder is sorted part by part.
	nameBudget   = 24 << 20
	nameOverhead = 32
	// Each statWorker hides the latency of a cold disk for statsPerWorker names.
	statGroup      = 512
	statsPerWorker = 128
)

// localFile is a file, link or folder that a walk found.
type localFile struct {
	FileInfo
	// rel is its place below the walk's root.
	rel Path
	// err is why it has to be left out.
	err error
}

// describe takes the details that the archive keeps from st.
func (f *localFile) describe(st *unix.Stat_t) {
	f.Kind, f.Mode, f.UID, f.GID = kindOf(st), permissionsOf(st), st.Uid, st.Gid
	f.MTime = time.Unix(st.Mtim.Unix()).UTC()
	if f.Kind == KindFile {
		f.Size = st.Size
	}
}

// examine fills in f, which lies in dir.
func (f *localFile) examine(dir int) error {
	var st unix.Stat_t
	if err := lstatAt(dir, f.rel.Base(), &st); err != nil {
		return unreadable(err)
	}
	f.describe(&st)
	switch {
	case f.Kind == "":
		return errors.New("is a FIFO, socket or device, which gems does not keep; exclude it")
	case f.Size > MaxFileSize:
		return fmt.Errorf("has %d bytes and the limit is %d; split it", f.Size, int64(MaxFileSize))
	case f.Kind == KindLink:
		var err error
		if f.Target, err = readLinkAt(dir, f.rel.Base()); err != nil {
			return unreadable(err)
		}
	}
	return f.Path.Validate()
}

// treeWalk lists a local folder or a single file, in bounded memory.
type treeWalk struct {
	// root is the open folder, or the one that holds the single file.
	root    int
	single  string
	path    Path
	exclude exclusions
	// own has the archive's own folders, by their place below root, and metOwn
	// the paths of those that were passed over.
	own    map[Path]bool
	metOwn []Path
	// Files and links changed after youngest, if it is set, are skipped.
	youngest time.Time
	manifest *manifest

	failed  fileErrors
	skipped atomic.Int64

	meter     *byteMeter
	out       chan<- []*localFile
	batch     []*localFile
	batchSize int
	heldNames int
}

// openWalk prepares to list src as the archive's path. The caller closes root.
func openWalk(src string, path Path, exclude, own []string, meter *byteMeter) (*treeWalk, error) {
	w := &treeWalk{path: path, meter: meter, batchSize: firstWalkBatch}
	var err error
	if w.exclude, err = parseExclusions(exclude); err != nil {
		return nil, err
	}
	if err := w.avoid(src, own); err != nil {
		return nil, err
	}
	if path != "" {
		if err := path.Validate(); err != nil {
			return nil, err
		}
	}
	folder := src
	if info, err := os.Stat(src); err != nil || !info.IsDir() {
		if _, err := os.Lstat(src); err != nil {
			return nil, fmt.Errorf("cannot read %q: %w; check the name", src, errors.Unwrap(err))
		}
		if path == "" {
			return nil, Errorf(CodeUsage, "%q is not a folder, so it cannot be the archive's root; give it a path such as %q", src, filepath.Base(src))
		}
		folder, w.single = filepath.Split(src)
		folder += "."
	}
	if w.root, err = openAt(unix.AT_FDCWD, folder, folderFlags, 0); err != nil {
		return nil, fmt.Errorf("folder %q %w", folder, unreadable(err))
	}
	return w, nil
}

// run sends what it finds in batches, each folder before its contents, and closes out.
func (w *treeWalk) run(ctx context.Context, out chan<- []*localFile) error {
	defer close(out)
	w.out = out
	var err error
	if w.single == "" {
		err = w.folder(ctx, w.root, ".", &localFile{FileInfo: FileInfo{Path: w.path}})
	} else {
		file := &localFile{FileInfo: FileInfo{Path: w.path}, rel: Path(w.single)}
		file.err = file.examine(w.root)
		err = w.add(ctx, file)
	}
	if err != nil {
		return err
	}
	return w.flush(ctx)
}

func (w *treeWalk) folder(ctx context.Context, parent int, name string, self *localFile) error {
	fd, err := openAt(parent, name, folderFlags|unix.O_NOFOLLOW, 0)
	if err != nil {
		w.failed.add(self.Path, unreadable(err).Error())
		return nil
	}
	dir := os.NewFile(uintptr(fd), name)
	defer func() { _ = dir.Close() }()
	var st unix.Stat_t
	if err := statOpen(fd, &st); err != nil {
		w.failed.add(self.Path, unreadable(err).Error())
		return nil
	}
	self.describe(&st)
	// Once added, self belongs to the next stage.
	path, rel := self.Path, self.rel
	if path != "" {
		if err := w.add(ctx, self); err != nil {
			return err
		}
	}
	for {
		names, cost, readErr := w.readNames(dir)
		w.heldNames += cost
		for group := range slices.Chunk(names, statGroup) {
			if err := w.entries(ctx, fd, rel, group); err != nil {
				return err
			}
		}
		w.heldNames -= cost
		if readErr != nil {
			if !errors.Is(readErr, io.EOF) {
				w.failed.add(path, unreadable(errors.Unwrap(readErr)).Error())
			}
			return nil
		}
	}
}

// readNames returns, sorted, as many names as the budget allows, and what they cost.
func (w *treeWalk) readNames(dir *os.File) (names []string, cost int, err error) {
	for err == nil && (cost == 0 || w.heldNames+cost < nameBudget) {
		var more []string
		more, err = dir.Readdirnames(statGroup)
		for _, name := range more {
			cost += len(name) + nameOverhead
		}
		names = append(names, more...)
	}
	slices.Sort(names)
	return names, cost, err
}

func (w *treeWalk) entries(ctx context.Context, dir int, folder Path, names []string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	files := make([]*localFile, len(names))
	for i, name := range names {
		path := w.path.Join(folder).Join(Path(name))
		rel, _ := path.Below(w.path)
		files[i] = &localFile{FileInfo: FileInfo{Path: path}, rel: rel}
	}
	eachBelow(dir, files, 1+len(files)/statsPerWorker, func(_ *folderCursor, f *localFile) { f.err = f.examine(dir) })
	for _, f := range files {
		var err error
		switch {
		case w.exclude.match(f.rel, f.Kind):
		case w.own[f.rel]:
			w.metOwn = append(w.metOwn, f.Path)
		case f.Kind == KindFolder && f.err == nil:
			err = w.folder(ctx, dir, f.rel.Base(), f)
		default:
			err = w.add(ctx, f)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// admit reports whether f goes on, and otherwise records why not.
func (w *treeWalk) admit(f *localFile) bool {
	switch {
	case f.err != nil:
		w.failed.add(f.Path, f.err.Error())
	case f.Kind != KindFolder && !w.youngest.IsZero() && f.MTime.After(w.youngest):
		w.skipped.Add(1)
	default:
		return true
	}
	return false
}

func (w *treeWalk) add(ctx context.Context, f *localFile) error {
	if w.manifest.vet(f); !w.admit(f) {
		return nil
	}
	if w.batch = append(w.batch, f); len(w.batch) < w.batchSize {
		return nil
	}
	w.batchSize = min(2*w.batchSize, fullWalkBatch)
	return w.flush(ctx)
}

func (w *treeWalk) flush(ctx context.Context) error {
	batch := w.batch
	if len(batch) == 0 {
		return nil
	}
	w.batch = nil
	var bytes int64
	for _, f := range batch {
		bytes += f.Size
	}
	w.meter.expect(bytes)
	return sleep.Send(ctx, w.out, batch)
}

// offerFiles returns one verdict for each of files.
func offerFiles(ctx context.Context, svc Service, req OfferRequest, files []*localFile) (OfferReply, error) {
	if len(files) == 0 {
		return OfferReply{}, nil
	}
	req.Files = make([]FileInfo, len(files))
	for i, f := range files {
		req.Files[i] = f.FileInfo
	}
	reply, err := svc.Offer(ctx, req)
	if err == nil && len(reply.Verdicts) != len(files) {
		err = fmt.Errorf("the archive answered for %d of %d files; check that gemsd and gemsctl are the same version", len(reply.Verdicts), len(files))
	}
	return reply, err
}
