package archive

import (
	"cmp"
	"context"
	"fmt"
	"path"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/metadb"
)

// Move renames a file or folder, with its earlier versions. A large folder takes
// several commits; running an interrupted move again finishes it.
func (a *Archive) Move(ctx context.Context, req client.MoveRequest) (report client.ChangeReport, err error) {
	if _, inside := req.To.Below(req.From); inside || req.To == "" {
		return report, client.Errorf(client.CodeUsage, "%q cannot be moved to %q; name a new path outside it", req.From, req.To)
	}
	selection, rules := metadb.Selection{Path: req.From, Shelves: withVersions}, a.Fleet.Config().Rules
	rename := func(page []metadb.Record) (changedRule int64) {
		for i := range page {
			f := &page[i]
			rel, _ := f.Path.Below(req.From)
			f.Path = req.To.Join(rel)
			rule := ruleOf(rules, f.Path, f.Kind)
			if rule != f.Rule && f.Kind != client.KindFolder && f.Shelf == client.Live {
				changedRule++
			}
			f.Rule = rule
		}
		return changedRule
	}
	err = a.changing(ctx, func(w *writer) error {
		if err := cmp.Or(a.checkMove(ctx, req), a.checkLeaving(ctx, req.From, false)); err != nil {
			return err
		}
		v, err := a.Fleet.View(ctx)
		if err != nil {
			return err
		}
		// Every new name is checked before the first is taken.
		_, err = a.walk(ctx, selection, func(page []metadb.Record) error {
			for i := range page {
				rel, _ := page[i].Path.Below(req.From)
				if err := checkNotWeakened(ctx, v, &page[i], req.To.Join(rel)); err != nil {
					return err
				}
			}
			report.ChangedRule += rename(page)
			tally(&report, page)
			return a.checkNames(ctx, page)
		})
		if err != nil || req.DryRun {
			return err
		}
		if err := a.ChangeFacts(ctx, func(f *metadb.Facts) { f.Moving = req }); err != nil {
			return err
		}
		if _, err = a.walk(ctx, selection, func(page []metadb.Record) error {
			rename(page)
			return w.commitAll(page, client.Event{Action: "moved", Path: req.To, Reason: fmt.Sprintf("mv from %q", req.From)})
		}); err != nil {
			return fmt.Errorf("%w; run the same mv again to finish it", err)
		}
		return a.ChangeFacts(ctx, func(f *metadb.Facts) { f.Moving = client.MoveRequest{} })
	})
	return report, err
}

func (a *Archive) checkMove(ctx context.Context, req client.MoveRequest) error {
	var exists, taken bool
	err := a.DB.View(ctx, func(r *metadb.Reader) {
		holds := func(at client.Path) bool {
			return len(r.Page(metadb.Selection{Path: at, Shelves: liveOnly}, metadb.Position{}, 1)) > 0
		}
		moving := r.Facts().Moving
		exists, taken = holds(req.From), holds(req.To) && (moving.From != req.From || moving.To != req.To)
	})
	switch {
	case err == nil && !exists:
		return NotFound(req.From)
	case err == nil && taken:
		return fmt.Errorf("the archive has %q already; give the whole new path, such as %q to move into a folder", req.To, req.To.Join(client.Path(path.Base(string(req.From)))))
	}
	return err
}

func (a *Archive) checkNames(ctx context.Context, page []metadb.Record) error {
	n, err := metadb.Get(ctx, a.DB, func(r *metadb.Reader) names {
		return namesAround(r, len(page), func(i int) *client.FileInfo { return &page[i].FileInfo })
	})
	for i := 0; i < len(page) && err == nil; i++ {
		f := &page[i]
		if err = f.Path.Validate(); err != nil || f.Shelf != client.Live {
			continue
		}
		if reason := n.clash(&f.FileInfo); reason != "" {
			err = fmt.Errorf("%q: %s", f.Path, reason)
		} else if n.live[f.Path] != nil {
			err = fmt.Errorf("the archive has %q already; choose another path", f.Path)
		}
	}
	return err
}
