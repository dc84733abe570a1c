package recipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/metadb"
)

// A round of Restore rebuilds this much before it stores it, which bounds the scratch space.
const (
	restoreFiles = 4096
	restoreBytes = 16 << 30
)

// Restored is what Restore did.
type Restored struct {
	Files  []client.FileID
	Failed []client.FileError
}

// Restore rebuilds files that are evicted or lost, and stores them again.
func (w *Workshop) Restore(ctx context.Context, files []metadb.Record, why string, progress client.ProgressFunc) (done Restored, err error) {
	err = w.inRounds(ctx, files, func(s *shift, round []metadb.Record) error {
		rebuilt, err := s.rebuildOrName(ctx, round, &done.Failed, progress)
		if err != nil {
			return err
		}
		byCopies := map[int][]metadb.Record{}
		for _, f := range rebuilt {
			byCopies[f.Copies] = append(byCopies[f.Copies], f)
		}
		for _, copies := range slices.Sorted(maps.Keys(byCopies)) {
			err := s.storeAgain(ctx, byCopies[copies], why)
			if archive.Fatal(ctx, err) {
				return err
			}
			for _, f := range byCopies[copies] {
				if err == nil {
					done.Files = append(done.Files, f.ID)
				} else {
					done.Failed = append(done.Failed, client.FileError{Path: f.Path, Reason: "it was rebuilt, but not stored: " + err.Error()})
				}
			}
		}
		return nil
	})
	return done, err
}

// inRounds goes through files a few at a time, keeping those of one recipe together.
func (w *Workshop) inRounds(ctx context.Context, files []metadb.Record, do func(*shift, []metadb.Record) error) error {
	files = slices.SortedStableFunc(slices.Values(files), func(a, b metadb.Record) int { return cmp.Compare(a.Made.Recipe, b.Made.Recipe) })
	for len(files) > 0 {
		n := 1
		for bytes := files[0].Size; n < len(files) && (n < restoreFiles && bytes < restoreBytes || files[n].Made.Recipe == files[n-1].Made.Recipe); n++ {
			bytes += files[n].Size
		}
		if err := w.work(ctx, func(s *shift) error { return do(s, files[:n]) }); err != nil {
			return err
		}
		files = files[n:]
	}
	return nil
}

// rebuildOrName returns the files that it rebuilt, and adds the others to failed.
func (s *shift) rebuildOrName(ctx context.Context, files []metadb.Record, failed *[]client.FileError, progress client.ProgressFunc) (rebuilt []metadb.Record, err error) {
	causes, err := s.rebuild(ctx, files, progress)
	for _, f := range files {
		if cause := causes[f.ID]; cause != nil {
			*failed = append(*failed, client.FileError{Path: f.Path, Reason: "it could not be rebuilt: " + cause.Error()})
		} else {
			rebuilt = append(rebuilt, f)
		}
	}
	return rebuilt, err
}

func (s *shift) storeAgain(ctx context.Context, files []metadb.Record, why string) error {
	parcels := make([]archive.Parcel, len(files))
	for i, f := range files {
		parcels[i] = archive.Parcel{FileInfo: f.FileInfo, Open: func() (io.ReadCloser, error) { return os.Open(s.result(f.SHA256)) }}
	}
	return s.Deposit(ctx, parcels, files[0].Copies, func(a *archive.Amendment, stored []metadb.Record) error {
		a.Event = client.Event{Action: "rebuilt", Reason: why}
		for i, again := range stored {
			if again.SHA256 != files[i].SHA256 {
				return errors.Join(fmt.Errorf("%q was damaged in the scratch folder; try again", again.Path), os.Remove(s.result(files[i].SHA256)))
			}
			if f, known := a.Record(files[i].ID); known {
				f.Extents, f.Evicted = again.Extents, false
				a.Write(f)
			}
		}
		return nil
	})
}
