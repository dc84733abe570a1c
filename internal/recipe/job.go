package recipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/executor"
)

// job is one run of a draft's command.
type job struct {
	*draft
	// name is the same for the same work, so that a job on Slurm can be found again.
	name   string
	sealed bool
	// clock, if set, is the time of a trial.
	clock time.Time
	// staged, if set, is called before the command starts.
	staged func(dir string) error
}

func newJob(purpose string, d *draft, sealed bool) job {
	if sealed = sealed || d.Sealed; sealed {
		purpose += "-sealed"
	}
	return job{draft: d, name: fmt.Sprintf("%s-%.24s", purpose, d.Key()), sealed: sealed}
}

func (s *shift) folderOf(j job) string { return filepath.Join(s.jobs, j.name) }

// execute runs a job whose lock is held. The caller clears its folder.
func (s *shift) execute(ctx context.Context, j job) (executor.Result, error) {
	dir := s.folderOf(j)
	if !executor.Submitted(dir) {
		if err := s.prepare(ctx, j, dir); errors.Is(err, errUnavailable) {
			return executor.Result{}, err
		} else if err != nil {
			return executor.Result{}, fmt.Errorf("preparing the scratch folder: %w", err)
		}
	}
	if err := s.slots.Acquire(ctx, 1); err != nil {
		return executor.Result{}, err
	}
	defer s.slots.Release(1)
	running, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stop(nil)
	defer context.AfterFunc(ctx, func() {
		if s.life.Err() != nil {
			stop(executor.ErrDetach)
		}
		stop(context.Cause(ctx))
	})()
	return s.executor.Run(running, executor.Job{
		Dir: dir, Command: j.Command, Program: j.Program, Env: environment(j.Step), Clock: j.clock, Inputs: j.readOnly(), Tools: string(j.Tools),
		Sealed: j.sealed, Timeout: cmp.Or(duration(j.TimeoutSeconds), s.config.Recipes.Timeout),
	})
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

func (s *shift) prepare(ctx context.Context, j job, dir string) error {
	if err := cmp.Or(executor.Remove(dir), os.MkdirAll(executor.Work(dir), 0o755)); err != nil {
		return err
	}
	err := s.inside(j, func(root *os.Root) error { return s.stage(ctx, root, j.draft) })
	if err == nil && j.staged != nil {
		err = j.staged(dir)
	}
	return err
}

// inside gives do the job's scratch folder, which no link can lead out of.
func (s *shift) inside(j job, do func(*os.Root) error) error {
	root, err := os.OpenRoot(executor.Work(s.folderOf(j)))
	if err != nil {
		return err
	}
	return errors.Join(do(root), root.Close())
}

// clear removes a job's folder, unless Slurm is still at work there.
func (s *shift) clear(j job) {
	if dir := s.folderOf(j); !executor.Submitted(dir) {
		_ = executor.Remove(dir) // tidy tries again
	}
}

// commandFailed tells a fault of the command from one of the stores or the executor.
func commandFailed(err error) bool {
	_, failed := errors.AsType[*executor.Failure](err)
	return failed || errors.Is(err, errOutput)
}

func (b *bench) failureLog(id client.FileID) string {
	return filepath.Join(b.logs, id.Text()+".log")
}

// keepFailure keeps the log of a run that failed, behind a line with the cause.
func (s *shift) keepFailure(id client.FileID, cause error, log []byte) {
	text := append([]byte(strings.ReplaceAll(cause.Error(), "\n", " ")+"\n"), log...)
	if err := os.WriteFile(s.failureLog(id), text, 0o600); err != nil {
		s.Log.Error().Err(err).Msg("could not keep the log of a failed run")
	}
}

// recentFailure is why a recipe failed while this command was waiting for it, or empty.
func (s *shift) recentFailure(id client.FileID) string {
	if info, err := os.Stat(s.failureLog(id)); err != nil || info.ModTime().Before(s.began) {
		return ""
	}
	text, _ := os.ReadFile(s.failureLog(id))
	cause, _, _ := strings.Cut(string(text), "\n")
	return cause
}

// tail is the last few lines of a log.
func tail(log []byte) string {
	const bytes, lines = 2000, 10
	all := strings.Split(strings.TrimRight(string(log[max(len(log)-bytes, 0):]), "\n"), "\n")
	return strings.Join(all[max(len(all)-lines, 0):], "\n")
}
