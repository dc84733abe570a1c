package stage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/executor"
)

// FetchKit copies files and folders of the archive to their own paths below a new folder, for a Runner's Kit.
// The folder must be on the file system of the Runner's Scratch.
func FetchKit(ctx context.Context, svc client.Service, kit string, paths ...client.Path) error {
	if err := os.MkdirAll(kit, 0o700); err != nil {
		return err
	}
	for _, path := range outermost(paths) {
		target := filepath.Join(kit, string(path))
		if err := errors.Join(path.Validate(), os.MkdirAll(filepath.Dir(target), 0o755)); err != nil {
			return err
		}
		report, err := client.Download(ctx, svc, path, target, client.DownloadOptions{Progress: client.NoProgress})
		if err != nil {
			return err
		}
		if failed := slices.Concat(report.Failed, report.Lost); len(failed) > 0 {
			return fmt.Errorf("%q cannot be read now: %s", failed[0].Path, failed[0].Reason)
		}
	}
	return nil
}

// outermost leaves out the paths that are empty, or lie inside another.
func outermost(paths []client.Path) (outer []client.Path) {
	for _, path := range slices.Sorted(slices.Values(paths)) {
		if path != "" && !slices.ContainsFunc(outer, func(folder client.Path) bool { _, in := path.Below(folder); return in }) {
			outer = append(outer, path)
		}
	}
	return outer
}

// furnish gives a job its tools and inputs. They are hard links, which the command sees read-only.
func (r *Runner) furnish(job *executor.Job, c Command) error {
	work := executor.Work(job.Dir)
	if err := os.Mkdir(work, 0o700); err != nil {
		return err
	}
	for _, path := range outermost(append(slices.Clip(c.Inputs), c.Tools)) {
		if err := errors.Join(path.Validate(), os.MkdirAll(filepath.Join(work, string(path.Parent())), 0o755)); err != nil {
			return err
		}
		job.Inputs = append(job.Inputs, string(path))
		err := filepath.WalkDir(filepath.Join(r.Kit, string(path)), func(from string, entry fs.DirEntry, err error) error {
			to := filepath.Join(work, from[len(filepath.Clean(r.Kit)):])
			switch {
			case err != nil:
				return err
			case entry.IsDir():
				return os.Mkdir(to, 0o755)
			}
			return os.Link(from, to)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
