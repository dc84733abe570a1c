package executor

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// The first argument that turns this program into a helper of the executor.
const (
	launcherFlag = "--executor-launcher"
	nodeFlag     = "--executor-node"
)

// Main must be the first call in main and in TestMain. If this process was
// started as a helper of the executor, it never returns.
func Main() {
	var err error
	switch {
	case len(os.Args) == 2 && os.Args[1] == launcherFlag:
		err = serveAsLauncher()
	case len(os.Args) == 3 && os.Args[1] == nodeFlag:
		err = serveOnNode(os.Args[2])
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// order is all that a machine needs to run a job. It travels as gob, since
// paths and arguments need not be UTF-8.
type order struct {
	Job              Job
	Programs, Hidden []string
}

// report carries the outcome of a run from one process to another.
type report struct {
	Result  Result
	Failure *Failure
	Error   string
}

func writeReport(w io.Writer, result Result, err error) error {
	r := report{Result: result}
	if err != nil && !errors.As(err, &r.Failure) {
		r.Error = err.Error()
	}
	return gob.NewEncoder(w).Encode(r)
}

func (r report) outcome() (Result, error) {
	switch {
	case r.Failure != nil:
		return r.Result, r.Failure
	case r.Error != "":
		return r.Result, errors.New(r.Error)
	}
	return r.Result, nil
}

// run runs the job on this machine.
func (o order) run(ctx context.Context) (Result, error) {
	// Nothing of an earlier run may leak into this one.
	for _, name := range []string{tmpFolder, imageFolder} {
		if err := Remove(filepath.Join(o.Job.Dir, name)); err != nil {
			return Result{}, err
		}
	}
	plan, err := o.plan(ctx)
	if err != nil {
		return Result{}, err
	}
	result, err := launch(ctx, plan, o.Job)
	return result, cmp.Or(err, openUp(Work(o.Job.Dir)))
}

// openUp lets the owner read each file, and empty each folder, below dir.
func openUp(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() && !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		needed := fs.FileMode(0o400)
		if entry.IsDir() {
			needed = 0o700
		}
		if info.Mode()&needed == needed {
			return nil
		}
		return os.Chmod(path, info.Mode().Perm()|needed)
	})
}

// Remove removes a job's folder, whatever modes or owners the command left.
func Remove(dir string) error {
	if err := os.RemoveAll(dir); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	if err := openUp(dir); err != nil {
		return err
	}
	return os.RemoveAll(dir)
}
