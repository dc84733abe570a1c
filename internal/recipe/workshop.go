// Package recipe makes files from other files: it runs commands, records how, and
// runs them again for a trial or a reader. It never deletes a copy.
package recipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/semaphore"

	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/executor"
)

// lockPoll is how often a waiting process tries a lock again.
const lockPoll = 10 * time.Millisecond

// Workshop runs the recipes of one archive. Several processes may use its
// folders at once, as readers take no state lock.
type Workshop struct {
	archive *archive.Archive

	mu sync.Mutex
	// bench is nil until something has run.
	bench *bench
	// life is the daemon's. When it ends, Slurm's jobs are left running for the next start.
	life context.Context
}

// New returns a Workshop. It does no I/O.
func New(a *archive.Archive) *Workshop { return &Workshop{archive: a, life: context.Background()} }

// bench is the executor and the folders of one configuration.
type bench struct {
	config   *config.Config
	executor *executor.Executor
	parallel int
	slots    *semaphore.Weighted
	// jobs has a folder for each run, and results the rebuilt files, by hash.
	jobs, results, locks, logs string
}

func (w *Workshop) currentBench(ctx context.Context) (*bench, error) {
	cfg := w.archive.Fleet.Config()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.bench != nil && w.bench.config == cfg {
		return w.bench, nil
	}
	facts, err := w.archive.Facts(ctx)
	if err != nil {
		return nil, err
	}
	own := filepath.Join(cfg.StateDir, "work")
	scratch := own
	if cfg.Recipes.Scratch != "" {
		scratch = filepath.Join(cfg.Recipes.Scratch, "gems-"+w.archive.Controller(facts.Catalog))
	}
	b := &bench{
		config: cfg, executor: executor.New(ExecutorOptions(cfg)), locks: filepath.Join(own, "locks"), logs: filepath.Join(cfg.StateDir, "logs"),
		jobs: filepath.Join(scratch, "jobs"), results: filepath.Join(scratch, "results"),
	}
	b.parallel = cmp.Or(cfg.Recipes.Parallel, b.executor.Parallel())
	if b.slots = semaphore.NewWeighted(int64(b.parallel)); w.bench != nil && w.bench.parallel == b.parallel {
		b.slots = w.bench.slots
	}
	w.bench = b
	return b, nil
}

// ExecutorOptions says how a configuration runs commands, and what they must never reach.
func ExecutorOptions(cfg *config.Config) executor.Options {
	r := cfg.Recipes
	hidden := append(cfg.ServiceSecrets(), cfg.StateDir, cfg.Socket(), cfg.File, r.Scratch)
	for _, s := range cfg.Stores {
		if hidden = append(hidden, s.KeyFile, s.IdentityFile); s.Kind == config.KindDir {
			hidden = append(hidden, s.URL)
		}
	}
	for _, p := range cfg.Pools {
		hidden = append(hidden, p.Member.KeyFile)
	}
	hidden = slices.DeleteFunc(hidden, func(path string) bool { return path == "" })
	return executor.Options{Kind: r.Executor, Programs: r.Programs, Hidden: hidden, Partition: r.Slurm.Partition, Account: r.Slurm.Account, Args: r.Slurm.Args}
}

// shift is one command's use of the workshop. Nothing is tidied away while it lasts.
type shift struct {
	*archive.Archive
	*bench
	life  context.Context
	began time.Time
}

// work runs a command's use of the workshop.
func (w *Workshop) work(ctx context.Context, do func(*shift) error) error {
	b, err := w.currentBench(ctx)
	if err != nil {
		return err
	}
	for _, folder := range []string{b.jobs, b.results, b.locks, b.logs} {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return fmt.Errorf("%w; set recipes.scratch to a folder that gems may write to", err)
		}
	}
	inUse := b.inUse()
	if _, err := inUse.TryRLockContext(ctx, lockPoll); err != nil {
		return fmt.Errorf("locking the scratch folder: %w", err)
	}
	w.mu.Lock()
	s := &shift{Archive: w.archive, bench: b, life: w.life, began: time.Now()}
	w.mu.Unlock()
	err = errors.Join(do(s), inUse.Unlock())
	b.tidy(keepResults)
	return err
}

func (b *bench) inUse() *flock.Flock { return flock.New(b.locks + ".lock") }

// alone runs do while no other goroutine or process works on the job of this name.
func (s *shift) alone(ctx context.Context, job string, do func() error) error {
	lock := flock.New(filepath.Join(s.locks, job))
	if _, err := lock.TryLockContext(ctx, lockPoll); err != nil {
		return err
	}
	return errors.Join(do(), lock.Unlock())
}

// inOrder calls do for each job, a few at a time, and only once those that it
// needs have ended. needs has no cycle.
func (s *shift) inOrder(needs [][]int, do func(job int)) {
	waits, neededBy, ready := make([]int, len(needs)), make([][]int, len(needs)), make(chan int, len(needs))
	for job, before := range needs {
		for _, other := range before {
			neededBy[other] = append(neededBy[other], job)
		}
		if waits[job] = len(before); len(before) == 0 {
			ready <- job
		}
	}
	ended := make(chan int)
	// Some more than may run, so that fetching and storing overlap the commands.
	for range min(2*s.parallel, len(needs)) {
		go func() {
			for job := range ready {
				do(job)
				ended <- job
			}
		}()
	}
	for range needs {
		for _, job := range neededBy[<-ended] {
			if waits[job]--; waits[job] == 0 {
				ready <- job
			}
		}
	}
	close(ready)
}
