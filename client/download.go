package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/sleep"
)

// maxOpenTemps bounds the large files of one batch, as each holds descriptors.
const maxOpenTemps = 64

// DownloadOptions adjust Download.
type DownloadOptions struct {
	// Replace lets a file or link at the destination give way to other content.
	Replace bool
	// At, if set, asks for what was live at that time.
	At time.Time
	// Match, if set, keeps only the files for which this expression holds. Zone is as in a MatchRequest.
	Match, Zone string
	Progress    ProgressFunc
	// OnNote, if set, is given each of the Notes on Match.
	OnNote func(string)
	// OnRebuild, if set, is called before each wait for evicted files.
	OnRebuild func(Forecast)
}

// DownloadReport says what Download did. Counts leave out folders. Each list names
// up to MaxBatch paths, and its More field counts the rest.
type DownloadReport struct {
	// Files and Bytes count what is now at the destination, new or unchanged.
	Files          int64 `json:"files"`
	Bytes          int64 `json:"bytes"`
	UnchangedFiles int64 `json:"unchanged_files"`
	// Failed could not be written here.
	Failed     []FileError `json:"failed,omitempty"`
	MoreFailed int64       `json:"more_failed,omitzero"`
	// Lost could not be read from any store.
	Lost     []FileError `json:"lost,omitempty"`
	MoreLost int64       `json:"more_lost,omitzero"`
}

// Download restores path at dest. A file becomes dest, or goes inside it if that
// is a folder; a folder's contents go under dest. What the report counts is
// durable, with an error too, and another run continues where this one stopped.
func Download(ctx context.Context, svc Service, path Path, dest string, opts DownloadOptions) (DownloadReport, error) {
	if dest == "" {
		return DownloadReport{}, Errorf(CodeUsage, "the destination is empty; name a file or folder")
	}
	if opts.Match != "" && !opts.At.IsZero() {
		return DownloadReport{}, Errorf(CodeUsage, "a search covers only the files that are live now; give an expression or a time")
	}
	d := &downloader{svc: svc, path: path, opts: opts, meter: newByteMeter("restoring", opts.Progress)}
	first, err := d.list(ctx, "")
	if err != nil {
		return DownloadReport{}, err
	}
	d.syncer.bulk = first.Next != "" || len(first.Files) >= bulkSyncFrom
	defer d.syncer.close()
	if err := d.openDestination(dest, first.Files); err != nil {
		return DownloadReport{}, fmt.Errorf("destination %q %w", dest, unwritable(err))
	}
	defer closeQuietly(d.root)

	err = d.run(ctx, first)
	r := DownloadReport{Files: d.files.Load(), Bytes: d.bytes.Load(), UnchangedFiles: d.unchanged.Load()}
	r.Failed, r.MoreFailed = d.failed.sorted()
	r.Lost, r.MoreLost = d.lost.sorted()
	return r, err
}

// downloader is one run of Download: pages are listed, written under temporary
// names, and published, each stage working beside the others.
type downloader struct {
	svc    Service
	path   Path
	opts   DownloadOptions
	meter  *byteMeter
	syncer diskSyncer
	// abort ends the run for a cause that every further file would meet too.
	abort context.CancelCauseFunc

	destination
	// tempLike holds archived paths that could be taken for temporary files.
	tempLike map[Path]bool
	// unfinished folders wait for the listing to pass their last entry.
	unfinished []*incomingFile

	files, bytes, unchanged atomic.Int64
	failed, lost            fileErrors
}

// list returns a page of what to restore, and adds its size to the work expected.
func (d *downloader) list(ctx context.Context, cursor string) (ListPage, error) {
	if d.opts.Match == "" {
		page, err := d.svc.List(ctx, ListRequest{Path: d.path, Recursive: true, Folders: true, At: d.opts.At, Cursor: cursor})
		d.meter.expect(page.TotalBytes)
		return page, err
	}
	page, err := d.svc.Match(ctx, MatchRequest{Expr: d.opts.Match, Path: d.path, Zone: d.opts.Zone, Cursor: cursor})
	for _, f := range page.Files {
		d.meter.expect(f.Size)
	}
	for _, note := range page.Notes {
		if d.opts.OnNote != nil {
			d.opts.OnNote(note)
		}
	}
	return ListPage{Files: page.Files, Next: page.Next}, err
}

func (d *downloader) run(ctx context.Context, page ListPage) error {
	ctx, d.abort = context.WithCancelCause(ctx)
	defer d.abort(nil)
	listed, written := make(chan []File), make(chan []*incomingFile)
	var stages errgroup.Group
	stages.Go(func() (err error) {
		defer close(listed)
		for {
			if err := sleep.Send(ctx, listed, page.Files); err != nil || page.Next == "" {
				return err
			}
			if page, err = d.list(ctx, page.Next); err != nil {
				return err
			}
		}
	})
	stages.Go(func() error {
		defer close(written)
		for files := range listed {
			for len(files) > 0 && ctx.Err() == nil {
				var batch []*incomingFile
				batch, files = d.nextBatch(files)
				if err := d.write(ctx, batch); err != nil {
					d.abort(err)
				}
				written <- batch
			}
		}
		return nil
	})
	// What is complete is published even when the run has been cut short.
	for batch := range written {
		d.publish(batch)
		if len(batch) > 0 && ctx.Err() == nil {
			d.finishFolders(batch[len(batch)-1].rel)
		}
	}
	err := stages.Wait()
	if err = cmp.Or(context.Cause(ctx), err); err == nil {
		d.finishAllFolders()
	}
	return errors.Join(err, d.syncer.flush())
}

// nextBatch takes files from the front of a page, and refuses those that are malformed.
func (d *downloader) nextBatch(files []File) (batch []*incomingFile, rest []File) {
	for large := 0; len(files) > 0 && large < maxOpenTemps && len(batch) < MaxBatch; files = files[1:] {
		f := &incomingFile{File: &files[0]}
		if err := d.place(f); err != nil {
			d.failed.add(f.Path, err.Error())
			continue
		}
		if f.isLarge() {
			large++
		}
		if isTempName(f.rel.Base()) {
			if d.tempLike == nil {
				d.tempLike = map[Path]bool{}
			}
			d.tempLike[f.rel] = true
		}
		batch = append(batch, f)
	}
	return batch, files
}

// place decides where f goes below the root. A listing is not trusted.
func (d *downloader) place(f *incomingFile) error {
	if err := f.Path.Validate(); err != nil {
		return err
	}
	rel, below := f.Path.Below(d.path)
	switch {
	case f.Kind != KindFile && f.Kind != KindLink && f.Kind != KindFolder:
		return fmt.Errorf("is of the unknown kind %.20q; upgrade gems", f.Kind)
	case f.Size < 0 || f.Size > MaxFileSize || (f.Kind != KindFile && f.Size != 0):
		return fmt.Errorf("has the impossible size %d", f.Size)
	case d.single != "" && f.Path == d.path:
		f.rel = Path(d.single)
	case d.single == "" && below && (rel != "" || f.Kind == KindFolder):
		f.rel = rel
	default:
		return fmt.Errorf("does not lie inside %q", d.path)
	}
	return nil
}

// fail names f in the report, once.
func (d *downloader) fail(f *incomingFile, err error) {
	if !f.state.end(fileFailed) {
		return
	}
	d.failed.add(f.Path, unwritable(err).Error())
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) || errors.Is(err, unix.EROFS) {
		d.abort(fmt.Errorf("cannot write to the destination: %w; make room or choose another, and run the command again", err))
	}
}

func (d *downloader) count(f *incomingFile) {
	d.files.Add(1)
	d.bytes.Add(f.Size)
}

var (
	errOtherContent = errors.New("the destination holds something else there; move it away or use --replace")
	errFolderInWay  = errors.New("the destination holds a folder there; move it away")
	errOtherWriter  = errors.New("another get is writing it; wait for that to end")
)

// unwritable words a system call's failure, and leaves other errors as they are.
func unwritable(err error) error {
	errno, ok := errors.AsType[unix.Errno](err)
	switch {
	case !ok:
		return err
	case errno == unix.EEXIST:
		return errOtherContent
	case errno == unix.ELOOP || errno == unix.ENOTDIR:
		return errors.New("cannot be written: a file or link stands where a folder is needed; move it away")
	}
	return fmt.Errorf("cannot be written: %w", errno)
}

// incomingFile is a file, link or folder on its way to the destination.
type incomingFile struct {
	*File
	rel   Path
	temp  string
	state fileState
	// displaces is set if something has to give way to it.
	displaces bool
	// large is the open temporary file, if it is written extent by extent.
	large *largeTemp
}

func (f *incomingFile) isLarge() bool { return f.Size >= blob.PackBelow }

// The stages of an incomingFile. Those from fileDone on are final.
const (
	fileWanted int32 = iota
	// fileStaged is complete under its temporary name.
	fileStaged
	fileDone
	fileFailed
)

type fileState struct{ atomic.Int32 }

func (s *fileState) is(stage int32) bool { return s.Load() == stage }

// end moves to a final stage, and reports whether this call was the first to do so.
func (s *fileState) end(stage int32) bool {
	return s.CompareAndSwap(fileWanted, stage) || s.CompareAndSwap(fileStaged, stage)
}
