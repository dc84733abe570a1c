//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/gems-archive/gems/internal/tooltest"
)

// launcherFlag makes this program run another and record its peak memory. Linux
// starts a child's peak at its parent's, so the parent has to be small.
const launcherFlag = "--record-peak-in"

// launch runs a command line, appends its peak in KiB to a file, and returns its exit code.
func launch(peakFile string, line []string) (code int, err error) {
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = tooltest.DieWithParent()
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 0, err
	}
	f, err := os.OpenFile(peakFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}
	_, err = fmt.Fprintln(f, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
	return cmd.ProcessState.ExitCode(), errors.Join(err, f.Close())
}

// peakKiB returns the highest peak among the gemsctl commands that work runs.
func (g *gems) peakKiB(ctx context.Context, work func(context.Context) error) (peak int64, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	peakFile := filepath.Join(g.home, "peaks")
	g.launcher = []string{self, launcherFlag, peakFile}
	err = work(ctx)
	g.launcher = nil
	peaks, readErr := os.ReadFile(peakFile)
	if err := cmp.Or(err, readErr, os.Remove(peakFile)); err != nil {
		return 0, err
	}
	for field := range strings.FieldsSeq(string(peaks)) {
		kib, err := strconv.ParseInt(field, 10, 64)
		if err != nil {
			return 0, err
		}
		peak = max(peak, kib)
	}
	return peak, nil
}

// memory takes one archive through its life without the daemon, and another with it.
func (b *bench) memory(ctx context.Context, a *arena) error {
	for _, withDaemon := range []bool{false, true} {
		e, g := b.enterGems(a, withDaemon)
		if err := errors.Join(b.measurePeaks(ctx, a, e, g), e.leave(ctx)); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) measurePeaks(ctx context.Context, a *arena, e *entrant, g *gems) error {
	shared := func(t task) func() (func() error, error) {
		return func() (func() error, error) { return e.stage(ctx, t) }
	}
	loseCatalog := func() (func() error, error) {
		return func() error { return g.expectWholeCatalog(ctx) }, os.RemoveAll(g.stateDir())
	}
	for _, step := range []struct {
		name  string
		stage func() (check func() error, err error)
		run   func(context.Context) error
	}{
		{"put", shared(taskPut), g.put},
		{"put again", shared(taskPutAgain), g.putAgain},
		{"ls -r", shared(taskAudit), g.list},
		{"audit --verify", shared(taskVerify), g.verify},
		{"repair", shared(taskRepair), g.repair},
		{"get", shared(taskGet), g.get},
		{"recover", loseCatalog, g.recoverCatalog},
		{"rm and gc", shared(taskGC), g.gc},
	} {
		if g.withDaemon && step.name == "recover" {
			continue // The state folder cannot be taken from under a running daemon.
		}
		var peak int64
		check, err := step.stage()
		if err == nil {
			peak, err = g.peakKiB(ctx, step.run)
		}
		if err == nil {
			err = check()
		}
		if err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
		b.report.add(rowMemory, atMost(a.caseName(step.name, g.withDaemon), float64(peak)/1024, goalMemoryMiB, nil))
	}
	if g.withDaemon {
		peak, err := g.daemon.peakKiB()
		b.report.add(rowMemory, atMost(a.caseName("gemsd itself", false), float64(peak)/1024, goalMemoryMiB, err))
	}
	return nil
}
