// Package executor runs a recipe's command, on this machine or through Slurm,
// where it can reach its scratch folder and read-only programs and nothing
// else. It knows no catalog. docs/executors.md says what confines the command.
package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

// The values of Options.Kind.
const (
	KindLocal = "local"
	KindSlurm = "slurm"
)

const (
	// Each input is a mount, and Linux allows 100,000 of them by default.
	maxInputs = 90_000
	// slurmParallel keeps a cluster busy, and stays below common submit limits.
	slurmParallel = 64
)

// ErrDetach, as the cause of a context's end, leaves a Slurm job running.
var ErrDetach = errors.New("the Slurm job carries on")

// Options configure an Executor.
type Options struct {
	// Kind is KindLocal (or empty) or KindSlurm.
	Kind string
	// Programs are more host folders to read and run.
	Programs []string
	// Hidden paths are never reachable, even below a program folder.
	Hidden []string
	// Partition, Account and Args are passed to sbatch.
	Partition, Account string
	Args               []string
}

// Executor runs jobs. It is safe for concurrent use, one Run to a folder.
type Executor struct {
	opts  Options
	pace  pace
	queue queue
}

// New does no I/O.
func New(opts Options) *Executor { return &Executor{opts: opts, pace: defaultPace} }

// Parallel is how many jobs to run at once, unless the user says otherwise.
func (e *Executor) Parallel() int {
	if e.opts.Kind == KindSlurm {
		return slurmParallel
	}
	return max(2, runtime.GOMAXPROCS(0))
}

// Job is one command to run.
type Job struct {
	// Dir is the job's own folder, stable for the same work. The caller has put
	// the inputs and tools in Work(Dir), as copies: their owner may be changed.
	Dir     string
	Command []string
	// Program is the host path that the caller's PATH gave for a bare Command[0].
	Program string
	// Env holds NAME=VALUE pairs, laid over a fixed environment.
	Env []string
	// Inputs are relative to Work(Dir), and read-only to the command. No output
	// can be made in a folder that is listed here.
	Inputs []string
	// Tools is an executable, a folder or an image in Work(Dir), or empty.
	Tools string
	// Sealed keeps every host program, library and setting out of reach.
	Sealed bool
	// Clock, if set, is what the command's wall clock reads at its start. The times of new files read accordingly.
	Clock time.Time
	// Timeout limits the command itself. Zero is no limit.
	Timeout time.Duration
	// Stdin, if set, is the command's input. Run does not wait for a Read that blocks.
	// Stdout, if set, takes its output instead of the log, and Log a copy of the log as it grows.
	// An error from Stdin or Stdout ends the command, and is Run's. They need the local executor.
	Stdin       io.Reader
	Stdout, Log io.Writer
	// Live has ordinary programs write each line to Stdout at once, instead of filling a buffer.
	Live bool
	// Buffered is for a Live job that has ended with ErrMustBuffer.
	Buffered bool
}

// Result comes with a Failure too.
type Result struct {
	// Elapsed is the time of the command, not of the queue.
	Elapsed time.Duration
	// Log is the head and tail of stdout and stderr, at most 1 MiB.
	Log []byte
}

// Failure says that the command exited non-zero, timed out or could not start.
// Any other error from Run says nothing about the command.
type Failure struct {
	Reason   string
	TimedOut bool
	// Status is the command's exit status, if it exited.
	Status int
}

func (f *Failure) Error() string { return f.Reason }

func failf(format string, args ...any) *Failure {
	return &Failure{Reason: fmt.Sprintf(format, args...)}
}

// Work is the folder in which the command starts.
func Work(dir string) string { return filepath.Join(dir, "work") }

// Run runs the job, and returns once none of its processes is left. The caller
// can then read all in Work(Dir), but must not follow links out of it.
func (e *Executor) Run(ctx context.Context, job Job) (Result, error) {
	if err := job.check(); err != nil {
		return Result{}, err
	}
	dir, err := filepath.Abs(job.Dir)
	if err != nil {
		return Result{}, err
	}
	job.Dir = dir
	if err := os.MkdirAll(Work(dir), 0o700); err != nil {
		return Result{}, err
	}
	// Other processes of the user nobody must not reach what it owns in here.
	if err := os.Chmod(dir, 0o700); err != nil {
		return Result{}, err
	}
	o := order{Job: job, Programs: e.opts.Programs, Hidden: slices.Concat(e.opts.Hidden, usualSecrets())}
	switch e.opts.Kind {
	case KindLocal, "":
		return o.run(ctx)
	case KindSlurm:
		if job.Stdin != nil || job.Stdout != nil || job.Log != nil {
			return Result{}, errors.New("a Slurm job cannot be connected to a stream; use the local executor")
		}
		return e.runOnSlurm(ctx, o)
	}
	return Result{}, fmt.Errorf("there is no executor %q; choose %s or %s", e.opts.Kind, KindLocal, KindSlurm)
}

// CanConfine returns why commands cannot be confined on this machine, if they cannot.
func CanConfine(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "gems-confine")
	if err != nil {
		return err
	}
	_, err = New(Options{}).Run(ctx, Job{Dir: dir, Command: []string{"true"}, Timeout: time.Minute})
	return errors.Join(err, Remove(dir))
}

func (j Job) check() error {
	switch {
	case j.Dir == "":
		return errors.New("the job has no folder")
	case len(j.Command) == 0 || j.Command[0] == "":
		return failf("the command is empty")
	case len(j.Inputs) > maxInputs:
		return failf("%d inputs are more than the %d that one run can take; pack them into a tar file", len(j.Inputs), maxInputs)
	}
	for _, path := range append(slices.Clip(j.Inputs), j.Tools) {
		if path != "" && (!filepath.IsLocal(path) || filepath.Clean(path) == ".") {
			return fmt.Errorf("%q is not inside the job's folder", path)
		}
	}
	for _, pair := range j.Env {
		if strings.Index(pair, "=") < 1 {
			return failf("the environment entry %q is not NAME=VALUE", pair)
		}
	}
	if strings.ContainsRune(strings.Join(slices.Concat(j.Command, j.Env), ""), 0) {
		return failf("the command or a parameter holds a NUL character, which no program can be given")
	}
	return nil
}

func timeoutFailure(limit time.Duration) *Failure {
	return &Failure{Reason: fmt.Sprintf("the command timed out: it was stopped at its time limit of %v; raise the limit if it needs longer", limit), TimedOut: true}
}
