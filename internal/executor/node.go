package executor

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gems-archive/gems/internal/disk"
	"github.com/gems-archive/gems/internal/sleep"
)

// The files in Job.Dir through which the controller and a node talk, in the
// order in which they appear. The command sees none of them.
const (
	// orderFile is written before sbatch is called, and removed last.
	orderFile = "slurm.order"
	// startedFile is made by the one Slurm job that may run the command.
	startedFile = "slurm.started"
	outputFile  = "slurm.out"
	reportFile  = "slurm.report"
)

const signalLag = 300 * time.Millisecond

var errSuperseded = errors.New("the folder now belongs to another job")

// submission is the content of orderFile.
type submission struct {
	// Name is the Slurm job's, and unique, so the job can be found without its ID.
	Name  string
	Order order
}

// Submitted reports whether a Slurm job was submitted from this folder and its
// result not yet collected. Run then reattaches to it.
func Submitted(dir string) bool { return exists(filepath.Join(dir, orderFile)) }

// serveOnNode runs the job that Slurm started under this name.
func serveOnNode(dir string) error {
	var s submission
	if err := readGob(filepath.Join(dir, orderFile), &s); err != nil {
		return fmt.Errorf("%w; the job's folder must have the same path on every node", err)
	}
	if s.Name != os.Getenv("SLURM_JOB_NAME") {
		return errSuperseded
	}
	started, err := os.OpenFile(filepath.Join(dir, startedFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("the command is not run twice: %w", err)
	}
	if err := started.Close(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	result, err := s.Order.run(ctx)
	// Slurm signals a job's processes one by one, so the command may have been told to stop first.
	_ = sleep.For(ctx, signalLag)
	if ctx.Err() != nil {
		err = fmt.Errorf("job %s was stopped by Slurm: it was cancelled, preempted or reached the time limit; run it again", s.Name)
	} else if err == nil {
		// The report vouches for the outputs, even if the node then loses power.
		err = syncFiles(Work(dir))
	}
	var encoded bytes.Buffer
	if err := writeReport(&encoded, result, err); err != nil {
		return err
	}
	var current submission
	if readGob(filepath.Join(dir, orderFile), &current) == nil && current.Name != s.Name {
		return errSuperseded
	}
	return publish(filepath.Join(dir, reportFile), encoded.Bytes())
}

func readGob(path string, value any) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := gob.NewDecoder(bytes.NewReader(content)).Decode(value); err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	return nil
}

// publish makes a file appear whole, and durably.
func publish(path string, content []byte) error {
	draft := path + ".new"
	if err := os.WriteFile(draft, content, 0o600); err != nil {
		return err
	}
	if err := disk.Sync(draft); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	return disk.Sync(filepath.Dir(path))
}

func syncFiles(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err != nil || !entry.IsDir() && !entry.Type().IsRegular() {
			return err
		}
		return disk.Sync(path)
	})
}
