package recipe

import (
	"context"
	"fmt"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/metadb"
)

// Pin exempts a file, or a folder with all that it holds or will hold, from
// eviction. Unpin ends every pin at or below the path.
func (w *Workshop) Pin(ctx context.Context, req client.PinRequest, progress client.ProgressFunc) (report client.PinReport, err error) {
	if req.Path == "" && !req.Unpin {
		return report, client.Errorf(client.CodeUsage, "the archive's root cannot be pinned; take evict: true out of the rules instead")
	}
	var made []metadb.Record
	if err := w.archive.Amend(ctx, func(a *archive.Amendment) error {
		named, exists := a.At(req.Path)
		if !exists && req.Path != "" {
			return archive.NotFound(req.Path)
		}
		made = a.Reader.MadeUnder(req.Path)
		if req.Unpin {
			return unpin(a, req.Path)
		}
		if a.Event.Action = "pinned"; !named.Pinned {
			named.Pinned = true
			a.Write(named)
		}
		return nil
	}); err != nil {
		return report, err
	}
	if report.Files = int64(len(made)); req.Unpin {
		return report, nil
	}
	done, err := w.Restore(ctx, slices.DeleteFunc(made, func(f metadb.Record) bool { return !f.Evicted }), "it was pinned", progress)
	report.RestoredFiles, report.Failed = int64(len(done.Files)), done.Failed
	return report, err
}

func unpin(a *archive.Amendment, path client.Path) error {
	for up := path.Parent(); up != ""; up = up.Parent() {
		if folder, _ := a.At(up); folder.Pinned {
			return fmt.Errorf("%q is pinned with the folder %q; unpin that, and pin what should stay", path, up)
		}
	}
	a.Event.Action = "unpinned"
	for _, f := range a.Reader.PinnedUnder(path) {
		f.Pinned = false
		a.Write(f)
	}
	return nil
}
