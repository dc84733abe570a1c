package client

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/internal/sleep"
)

// CheckOptions adjust Check.
type CheckOptions struct {
	// Exclude and OwnFolders are as in UploadOptions. A folder that holds one of
	// the archive's own is never safe to delete.
	Exclude, OwnFolders []string
	Progress            ProgressFunc
}

// CheckReport says whether a local folder can be deleted. Each list names up to
// MaxBatch paths, and its More field counts the rest.
type CheckReport struct {
	// Files and Bytes count the files and links that the archive holds.
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
	// Safe means that everything was read, is archived and meets its rule.
	Safe            bool        `json:"safe"`
	NotArchived     []FileError `json:"not_archived,omitempty"`
	MoreNotArchived int64       `json:"more_not_archived,omitzero"`
	BelowRule       []FileError `json:"below_rule,omitempty"`
	MoreBelowRule   int64       `json:"more_below_rule,omitzero"`
	Unavailable     []FileError `json:"unavailable,omitempty"`
	MoreUnavailable int64       `json:"more_unavailable,omitzero"`
	// Failed could not be read here.
	Failed     []FileError `json:"failed,omitempty"`
	MoreFailed int64       `json:"more_failed,omitzero"`
}

// Check compares every byte of a local folder with what the archive holds at path.
func Check(ctx context.Context, svc Service, folder string, path Path, opts CheckOptions) (CheckReport, error) {
	walk, err := openWalk(folder, path, opts.Exclude, opts.OwnFolders, newByteMeter("checking", opts.Progress))
	if err != nil {
		return CheckReport{}, err
	}
	defer closeQuietly(walk.root)

	found, hashed := make(chan []*localFile, 1), make(chan []*localFile)
	stages, ctx := errgroup.WithContext(ctx)
	stages.Go(func() error { return walk.run(ctx, found) })
	stages.Go(func() error {
		defer close(hashed)
		for batch := range found {
			batch, err := walk.hashFiles(ctx, batch, func(*localFile) error { return errFileChanged })
			if err != nil {
				return err
			}
			if err := sleep.Send(ctx, hashed, batch); err != nil {
				return err
			}
		}
		return nil
	})
	var tally checkTally
	stages.Go(func() error {
		for batch := range hashed {
			reply, err := offerFiles(ctx, svc, OfferRequest{PutOptions: PutOptions{Root: path}, Purpose: ToCheck}, batch)
			if err != nil {
				return err
			}
			for i, verdict := range reply.Verdicts {
				tally.add(batch[i], verdict)
			}
		}
		return nil
	})
	err = stages.Wait()
	for _, own := range walk.metOwn {
		walk.failed.add(own, "is a store, a key, a token or the state folder of this archive, and must not be deleted")
	}

	r := CheckReport{Files: tally.files, Bytes: tally.bytes}
	r.NotArchived, r.MoreNotArchived = tally.notArchived.sorted()
	r.BelowRule, r.MoreBelowRule = tally.belowRule.sorted()
	r.Unavailable, r.MoreUnavailable = tally.unavailable.sorted()
	r.Failed, r.MoreFailed = walk.failed.sorted()
	r.Safe = err == nil && len(r.NotArchived)+len(r.BelowRule)+len(r.Unavailable)+len(r.Failed) == 0
	return r, err
}

type checkTally struct {
	files, bytes                        int64
	notArchived, belowRule, unavailable fileErrors
}

func (t *checkTally) add(f *localFile, verdict Verdict) {
	if verdict.Action != Held {
		t.notArchived.add(f.Path, cmp.Or(verdict.Reason, "is not in the archive; put it first"))
		return
	}
	if f.Kind != KindFolder {
		t.files++
		t.bytes += f.Size
	}
	switch verdict.State {
	case Healthy:
	case Unavailable:
		t.unavailable.add(f.Path, cmp.Or(verdict.Reason, "has no good copy in reach; put it again"))
	default:
		t.belowRule.add(f.Path, cmp.Or(verdict.Reason, "has fewer copies than its rule asks for; run gemsctl repair"))
	}
}
