//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/internal/tooltest"
)

const (
	rowSoak = "soak"
	// gemsd is killed only before and after this stretch of the run, so that a kill cannot hide a leak.
	spareFrom, spareUntil = 0.2, 0.9
	// One command in killOneIn is killed, within its usual lifetime.
	killOneIn, commandLife = 8, 60 * time.Millisecond
)

// soak is a long, light load on one archive, while things are broken on purpose.
type soak struct {
	*gems
	dir string
	// faults goes up when a fault begins and when it has passed, so it is odd meanwhile.
	faults atomic.Int64
	// life keeps gemsd from being replaced while it is measured.
	life sync.Mutex

	commands, killedCommands, failedCommands, unexcused, outages, killedDaemons atomic.Int64
}

func (b *bench) soak(ctx context.Context, a *arena) (err error) {
	s := &soak{gems: b.gemsIn(a.dir), dir: a.dir}
	address, err := tooltest.FreeAddress()
	if err != nil {
		return err
	}
	// With a store to spare, an outage starts repairs, and its end leaves copies to trim.
	s.copies, s.repairSettings, s.withDaemon = 2, object{"grace": "2s"}, true
	s.settings = object{"listen": address, "audit": object{"list": "@every 1m", "verify": "@every 5m"}}
	if err := cmp.Or(os.MkdirAll(s.home, 0o750), s.start(ctx)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.stop()) }()
	if err := run(s.command(ctx, "stream", "create", soakStreamName, "--seal-after", "20s")); err != nil {
		return err
	}
	watch, err := s.newWatch(ctx, address)
	if err != nil {
		return err
	}
	files, stream := &soakFiles{soak: s}, &soakStream{soak: s}
	began := time.Now()
	share := func() float64 { return float64(time.Since(began)) / float64(b.soakFor) }
	spared := func() bool { return share() >= spareFrom && share() < spareUntil }
	loops, running := errgroup.WithContext(ctx)
	every := func(seed uint64, rest time.Duration, work func(context.Context, *rand.Rand) error) {
		loops.Go(func() (err error) {
			for random := rand.New(rand.NewPCG(seed, 0)); err == nil && share() < 1; {
				if err = work(running, random); err == nil {
					err = sleep.For(running, rest/2+time.Duration(random.Int64N(int64(rest))))
				}
			}
			return err
		})
	}
	every(1, time.Second, files.step)
	every(2, time.Second, stream.step)
	every(3, min(b.soakFor/30, 30*time.Second), func(_ context.Context, random *rand.Rand) error {
		// The last gemsd has to outlive the loops, and so has the outer context.
		if !spared() && (random.IntN(3) > 0 || s.killedDaemons.Load() == 0) {
			return s.during(ctx, func() error { return s.killDaemon(ctx) })
		}
		return s.during(ctx, func() error { return s.outage(ctx, random) })
	})
	every(4, min(b.soakFor/200, 5*time.Second), func(ctx context.Context, _ *rand.Rand) error {
		s.life.Lock()
		defer s.life.Unlock()
		if !spared() {
			return nil
		}
		return watch.sample(ctx)
	})
	if err := loops.Wait(); err != nil {
		return err
	}
	for _, g := range gauges {
		b.report.add(rowSoak, g.judge(watch.samples[g.name]))
	}
	if err := cmp.Or(s.heal(ctx), files.verify(ctx), stream.verify(ctx)); err != nil {
		return err
	}
	b.report.add(rowSoak, result{Name: fmt.Sprintf("nothing lost: %d of the %d files acknowledged were kept to the end, and %d records",
		files.keptFiles(), files.acknowledged, len(stream.acknowledged)*batchRecords), Met: true})
	b.report.note(fmt.Sprintf("The soak ran %d commands in %s. %d were killed, and %d failed during %d outages and %d kills of gemsd. One gemsd lived through %.0f%% of it.",
		s.commands.Load(), b.soakFor, s.killedCommands.Load(), s.failedCommands.Load(), s.outages.Load(), s.killedDaemons.Load(), 100*(spareUntil-spareFrom)))
	return expect("the number of commands that failed with nothing broken", s.unexcused.Load(), 0)
}

// attempt runs a command, and now and then kills it. It reports whether the
// command was acknowledged. To fail when nothing was broken fails the soak, at its end.
func (s *soak) attempt(ctx context.Context, random *rand.Rand, prepare func(context.Context) *exec.Cmd, alsoFine ...int) (done bool, err error) {
	const hung = 2 * time.Minute
	limit, doomed := hung, random.IntN(killOneIn) == 0
	if doomed {
		limit = time.Duration(random.Int64N(int64(commandLife)))
	}
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	faults := s.faults.Load()
	s.commands.Add(1)
	_, err = output(prepare(limited), slices.Concat(alsoFine, []int{0, exitDegraded})...)
	switch {
	case err == nil || ctx.Err() != nil:
		return err == nil, ctx.Err()
	case limited.Err() != nil && doomed:
		s.killedCommands.Add(1)
	case limited.Err() != nil:
		return false, fmt.Errorf("a command hung for %s: %w", hung, err)
	case faults%2 == 1 || faults != s.faults.Load():
		s.failedCommands.Add(1)
	default:
		s.unexcused.Add(1)
		log.Printf("soak: %s: with nothing broken: %q", time.Now().Format(time.TimeOnly), err)
	}
	return false, nil
}

// try is attempt for a plain command line.
func (s *soak) try(ctx context.Context, random *rand.Rand, args ...string) (done bool, err error) {
	return s.attempt(ctx, random, func(ctx context.Context) *exec.Cmd { return s.command(ctx, args...) })
}

// during excuses the commands that a fault overlaps. It has passed once every file meets its rule.
func (s *soak) during(ctx context.Context, fault func() error) error {
	s.faults.Add(1)
	defer s.faults.Add(1)
	if err := fault(); err != nil {
		return err
	}
	var last error
	for range 120 {
		if last = run(s.command(ctx, "status")); last == nil {
			return nil
		}
		if err := sleep.For(ctx, time.Second); err != nil {
			return err
		}
	}
	return fmt.Errorf("two minutes after a fault had passed: %w", last)
}

func (s *soak) outage(ctx context.Context, random *rand.Rand) error {
	s.outages.Add(1)
	back, err := takeAway(s.stores[random.IntN(len(s.stores))].(directory))
	if err != nil {
		return err
	}
	return errors.Join(sleep.For(ctx, time.Duration(random.Int64N(int64(10*time.Second)))), back())
}

func (s *soak) killDaemon(ctx context.Context) (err error) {
	s.life.Lock()
	defer s.life.Unlock()
	s.killedDaemons.Add(1)
	if err := s.daemon.cmd.Process.Kill(); err != nil {
		<-s.daemon.exited
		return fmt.Errorf("gemsd had ended by itself: %s", tail(s.daemon.log.Bytes()))
	}
	<-s.daemon.exited
	// A command that found no daemon may hold the state folder, as systemd would find too.
	for range 10 {
		if err = s.startDaemon(ctx); err == nil || sleep.For(ctx, time.Second) != nil {
			break
		}
	}
	return err
}

// heal has every copy reread, once the faults have ended.
func (s *soak) heal(ctx context.Context) error {
	return cmp.Or(run(s.command(ctx, "repair", "--now")), run(s.command(ctx, "gc", "--yes")), s.verify(ctx))
}

func (s *soak) scratch(name string) (string, error) {
	folder := filepath.Join(s.dir, name)
	return folder, os.RemoveAll(folder)
}
