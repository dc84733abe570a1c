package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// UploadOptions adjust Upload. Root is the path in the archive.
type UploadOptions struct {
	PutOptions
	// Exclude holds doublestar patterns for paths relative to the source. One with
	// no slash matches a name at any depth, and one that ends in a slash only folders.
	Exclude []string
	// OwnFolders are the absolute paths of the archive's state folder, stores and keys.
	// Those that lie inside the source are left out.
	OwnFolders []string
	// MinAge skips files and links that were changed more recently.
	MinAge time.Duration
	// Manifests name lists of checksums, or BagIt bags. A file is then stored only if it
	// has its listed checksums, or with StoreUnlisted if it is in no list.
	Manifests     []string
	StoreUnlisted bool
	// DryRun stores nothing, and reports what would be stored and whether it fits.
	DryRun   bool
	Progress ProgressFunc
}

// UploadReport says what Upload did. Counts leave out folders. Each list names up
// to MaxBatch paths, and its More field counts the rest.
type UploadReport struct {
	// Files and Bytes count what is now in the archive, new or unchanged.
	Files          int64 `json:"files"`
	Bytes          int64 `json:"bytes"`
	WrittenBytes   int64 `json:"written_bytes"`
	NewFiles       int64 `json:"new_files"`
	UnchangedFiles int64 `json:"unchanged_files"`
	// SkippedFiles were younger than MinAge.
	SkippedFiles     int64 `json:"skipped_files"`
	DegradedFiles    int64 `json:"degraded_files"`
	UnavailableFiles int64 `json:"unavailable_files"`
	// Rules counts Files under each rule, so that a mistyped pattern shows.
	Rules map[string]int64 `json:"rules,omitempty"`
	// Reasons say why files are below their rule.
	Reasons    []string    `json:"reasons,omitempty"`
	Failed     []FileError `json:"failed,omitempty"`
	MoreFailed int64       `json:"more_failed,omitzero"`
	// Grew names files that are stored up to the length they had when opened.
	Grew     []FileError `json:"grew,omitempty"`
	MoreGrew int64       `json:"more_grew,omitzero"`
	// OwnFolders names the archive's own folders that were left out.
	OwnFolders []Path `json:"own_folders,omitempty"`
	// Stopped says why the put ended early, if it did. What is counted is safe.
	Stopped string `json:"stopped,omitzero"`
	// Manifest is set if there were lists to check against.
	Manifest *ManifestReport `json:"manifest,omitzero"`
	// Fit is the outcome of a dry run.
	Fit *FitReport `json:"fit,omitzero"`
}

var errPutEnded = errors.New("the archive ended the put before every file was sent; run it again to continue")

// Upload stores the local file or folder src as opts.Root. Files that cannot be
// stored are named in the report; with an error, it holds what was done so far.
func Upload(ctx context.Context, svc Service, src string, opts UploadOptions) (UploadReport, error) {
	if opts.MinAge < 0 {
		return UploadReport{}, Errorf(CodeUsage, "the minimum age %s is negative; give one such as 10m", opts.MinAge)
	}
	walk, err := openWalk(src, opts.Root, opts.Exclude, opts.OwnFolders, newByteMeter("storing", opts.Progress))
	if err != nil {
		return UploadReport{}, err
	}
	defer closeQuietly(walk.root)
	if opts.MinAge > 0 {
		walk.youngest = time.Now().Add(-opts.MinAge)
	}
	if walk.manifest, err = readManifest(ctx, walk, src, opts); err != nil {
		return UploadReport{}, err
	}
	// What the archive holds already has to agree with the lists too.
	opts.Checksum = opts.Checksum || walk.manifest != nil
	u := &uploader{svc: svc, opts: opts, walk: walk, report: UploadReport{Rules: map[string]int64{}}}
	if opts.DryRun {
		err = u.preview(ctx)
	} else {
		err = u.store(ctx)
	}
	if err == nil && u.report.Stopped == "" {
		walk.manifest.nameMissing(walk)
	}
	return u.finish(), err
}

// uploader is one run of Upload: the walk feeds offers, which feed one Put.
type uploader struct {
	svc  Service
	opts UploadOptions
	walk *treeWalk
	grew fileErrors
	// report belongs to the stage that offers, until that has ended.
	report UploadReport
}

// neededFile is one that the archive asked for.
type neededFile struct {
	*localFile
	rule string
}

func (u *uploader) preview(ctx context.Context) error {
	fit := FitRequest{PutOptions: u.opts.PutOptions, BytesByRule: map[string]int64{}}
	err := u.findNeeded(ctx, ToPreview, func(needed []neededFile) error {
		needed, err := u.walk.manifest.checkUnsent(ctx, u.walk, needed)
		for _, f := range needed {
			fit.BytesByRule[f.rule] += f.Size
			u.walk.meter.advance(f.Size)
			if f.Kind != KindFolder {
				u.report.NewFiles++
				u.report.Rules[f.rule]++
				u.report.Bytes += f.Size
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	report, err := u.svc.Fit(ctx, fit)
	if err == nil {
		u.report.Fit = &report
	}
	return err
}

func (u *uploader) store(ctx context.Context) error {
	feeding, stop := context.WithCancel(ctx)
	defer stop()
	src := newUploadSource(feeding, u.walk, u.noteGrowth)
	fed := make(chan error, 1)
	// A failure here ends the stream in good order, so that Put commits what it has.
	go func() {
		defer src.endOfFiles()
		fed <- u.findNeeded(feeding, ToStore, src.enqueue)
	}()

	var reply PutReply
	var putErr error
	if src.hasFiles() {
		reply, putErr = u.svc.Put(ctx, u.opts.PutOptions, src, u.walk.meter.report)
	}
	stop()
	feedErr := <-fed
	drained := src.close()
	u.count(reply)
	switch {
	case putErr != nil:
		return putErr
	case drained && feedErr == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case reply.Stopped != "":
		return nil
	case drained:
		return feedErr
	}
	return errPutEnded
}

// findNeeded walks and offers, and passes on each batch's needed files in the order to send them.
func (u *uploader) findNeeded(ctx context.Context, purpose Purpose, pass func([]neededFile) error) error {
	found := make(chan []*localFile, 2)
	stages, ctx := errgroup.WithContext(ctx)
	stages.Go(func() error { return u.walk.run(ctx, found) })
	stages.Go(func() error {
		for batch := range found {
			needed, unsure, err := u.offer(ctx, purpose, batch)
			if err != nil {
				return err
			}
			if unsure, err = u.walk.hashFiles(ctx, unsure, u.noteGrowthWhileHashing); err != nil {
				return err
			}
			changed, unsure, err := u.offer(ctx, purpose, unsure)
			if err != nil {
				return err
			}
			for _, f := range unsure {
				u.walk.failed.add(f.Path, "the archive asked twice for its hash; check that gemsd and gemsctl are the same version")
			}
			for _, f := range changed {
				u.walk.meter.expect(f.Size) // It is read a second time.
			}
			needed = append(needed, changed...)
			slices.SortFunc(needed, func(a, b neededFile) int {
				return cmp.Or(cmp.Compare(a.rule, b.rule), cmp.Compare(a.Path, b.Path))
			})
			if err := pass(needed); err != nil {
				return err
			}
		}
		return nil
	})
	return stages.Wait()
}

// offer counts the files that are held or refused, and returns the others.
func (u *uploader) offer(ctx context.Context, purpose Purpose, files []*localFile) (needed []neededFile, unsure []*localFile, err error) {
	reply, err := offerFiles(ctx, u.svc, OfferRequest{PutOptions: u.opts.PutOptions, Purpose: purpose}, files)
	if err != nil {
		return nil, nil, err
	}
	u.report.WrittenBytes += reply.WrittenBytes
	var unread int64
	for i, verdict := range reply.Verdicts {
		f := files[i]
		switch verdict.Action {
		case Send:
			needed = append(needed, neededFile{localFile: f, rule: verdict.Rule})
			continue
		case NeedHash:
			unsure = append(unsure, f)
			continue
		case Held:
			u.countHeld(f, verdict)
		default:
			u.walk.failed.add(f.Path, cmp.Or(verdict.Reason, "the archive refused it"))
		}
		if f.SHA256.IsZero() {
			unread += f.Size
		}
	}
	u.walk.meter.advance(unread)
	return needed, unsure, nil
}

func (u *uploader) countHeld(f *localFile, verdict Verdict) {
	if f.Kind == KindFolder {
		return
	}
	u.report.UnchangedFiles++
	u.report.Rules[verdict.Rule]++
	u.report.Bytes += f.Size
	switch verdict.State {
	case Degraded:
		u.report.DegradedFiles++
		u.addReason(verdict.Reason)
	case Unavailable:
		u.report.UnavailableFiles++
		u.addReason(verdict.Reason)
	}
}

func (u *uploader) count(reply PutReply) {
	u.report.NewFiles += reply.Files
	u.report.Rules = addCounts(u.report.Rules, reply.Rules)
	u.report.Bytes += reply.Bytes
	u.report.WrittenBytes += reply.WrittenBytes
	u.report.DegradedFiles += reply.DegradedFiles
	u.report.Stopped = reply.Stopped
	for _, reason := range reply.Reasons {
		u.addReason(reason)
	}
	for _, f := range reply.Failed {
		u.walk.failed.add(f.Path, f.Reason)
	}
}

func (u *uploader) addReason(reason string) {
	const maxReasons = 32
	if reason != "" && len(u.report.Reasons) < maxReasons && !slices.Contains(u.report.Reasons, reason) {
		u.report.Reasons = append(u.report.Reasons, reason)
	}
}

func (u *uploader) noteGrowth(f *localFile) {
	u.grew.add(f.Path, "grew while it was being read, and is stored up to the length it had when opened")
}

func (u *uploader) noteGrowthWhileHashing(f *localFile) error {
	u.noteGrowth(f)
	return nil
}

func (u *uploader) finish() UploadReport {
	u.report.OwnFolders = u.walk.metOwn
	r := u.report
	r.Files = r.NewFiles + r.UnchangedFiles
	r.SkippedFiles, r.Manifest = u.walk.skipped.Load(), u.walk.manifest.finish()
	r.Failed, r.MoreFailed = u.walk.failed.sorted()
	r.Grew, r.MoreGrew = u.grew.sorted()
	// A file that grew is refused if its two readings differ.
	r.Grew = slices.DeleteFunc(slices.Compact(r.Grew), func(grown FileError) bool {
		_, failed := slices.BinarySearchFunc(r.Failed, grown.Path, func(f FileError, p Path) int { return cmp.Compare(f.Path, p) })
		return failed
	})
	return r
}
