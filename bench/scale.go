//go:build linux

package main

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gems-archive/gems/internal/sleep"
)

const (
	rowScale   = "scale"
	scaleFiles = 10_000_000

	goalGrowth, goalScaleMiB, goalPageMillis = 13, 1024, 200
	goalIdlePercent                          = 1

	// A tiny file takes 1 KiB of a pack and about 400 bytes of journal on each store, and some catalog.
	archivedFileBytes = copies*1450 + 300
)

// bulkSteps are the commands whose time may grow with the files.
var bulkSteps = []string{"put", "put again", "audit"}

// scale takes a tenth of the files through an archive of their own, and then all of them.
func (b *bench) scale(ctx context.Context, a *arena) (err error) {
	tree := vastTree{filepath.Join(a.dir, "tree", "source"), max(scaleFiles/treeFolder/treeParts/b.shrink, 1) * treeParts}
	sourceBytes := int64(inodeBytes + 64)
	if unmount, cause := mountCompact(ctx, filepath.Dir(tree.root), tree.files()); cause != nil {
		sourceBytes += pageSize
		b.progress("scale: the source is a plain folder: %v", cause)
	} else {
		defer func() { err = errors.Join(err, unmount()) }()
		b.report.note("The source of `scale` is on a loop device, in ext4 with no journal that keeps each file's 32 bytes in its inode.")
	}
	b.report.note("Each step of `scale` that reads every file ran once. Browsing is warm, and the median of nine.")
	if err := needRoom(a.dir, int64(tree.files())*(sourceBytes+archivedFileBytes)); err != nil {
		return err
	}
	if err := tree.create(ctx); err != nil {
		return err
	}
	b.progress("scale: the files are written")

	tenth := filepath.Join(a.dir, "tenth")
	before, err := b.fillVast(ctx, b.gemsIn(tenth), tree.part())
	if err := errors.Join(err, os.RemoveAll(tenth)); err != nil {
		return err
	}
	g := b.gemsIn(cmp.Or(b.archive, filepath.Join(a.dir, "whole")))
	after, err := b.fillVast(ctx, g, tree)
	if err != nil {
		return err
	}
	for i, step := range bulkSteps {
		name := fmt.Sprintf("%s: %s s, against %s s for a tenth", vastName(tree, step), formatSeconds(after[i]), formatSeconds(before[i]))
		b.report.add(rowScale, bounded(name, after[i]/before[i], unitGrowth, goalGrowth))
	}
	for _, folder := range []int{0, tree.folders / 2, tree.folders - 1} {
		out := filepath.Join(a.dir, fmt.Sprint("out", folder))
		if err := cmp.Or(run(g.command(ctx, "get", path.Join(archivePath, tree.folder(folder)), out)), folderData(folder).checkCopy(ctx, out)); err != nil {
			return err
		}
	}
	if err := b.browse(ctx, g, tree); err != nil {
		return err
	}
	return b.browseWithDaemon(ctx, g, tree)
}

// gemsIn is the archive whose home and stores are in a folder.
func (b *bench) gemsIn(folder string) *gems {
	_, g := b.enterGems(&arena{dir: folder}, false)
	return g
}

func vastName(tree vastTree, work string) string {
	return humanize.Comma(int64(tree.files())) + " files: " + work
}

// fillVast makes an archive of a tree, and returns the seconds of each of bulkSteps.
func (b *bench) fillVast(ctx context.Context, g *gems, tree vastTree) (seconds []float64, err error) {
	if _, err := os.Stat(g.home); err == nil {
		return nil, fmt.Errorf("%s holds an archive already; remove it, or name another folder with --archive", filepath.Dir(g.home))
	}
	if err := cmp.Or(os.MkdirAll(g.home, 0o750), g.start(ctx)); err != nil {
		return nil, err
	}
	g.data.root = tree.root
	put := func(ctx context.Context) error { return run(g.command(ctx, "put", tree.root, archivePath)) }
	for i, work := range []func(context.Context) error{put, g.putAgain, g.audit} {
		var took float64
		peak, err := g.peakKiB(ctx, func(ctx context.Context) (err error) {
			took, err = b.timed(func() error { return work(ctx) })
			return err
		})
		if err != nil {
			return nil, err
		}
		b.progress("%s: %.3f s", vastName(tree, bulkSteps[i]), took)
		b.report.add(rowScale, atMost(vastName(tree, bulkSteps[i]+", memory"), float64(peak)/1024, goalScaleMiB, nil))
		seconds = append(seconds, took)
	}
	status, err := ask[reply](g.command(ctx, "status"))
	return seconds, errors.Join(err, expect("files", status.Files, tree.files()), expect("bytes", status.Bytes, int64(tree.files())*sha256.Size))
}

// browse times what a person waits for, first with all well and then with a store away.
func (b *bench) browse(ctx context.Context, g *gems, tree vastTree) (err error) {
	look := func(name string, goalMillis float64, work func() error) {
		var took time.Duration
		if err == nil {
			took, err = medianOfNine(work)
		}
		if g.daemon != nil {
			name += ", with gemsd"
		}
		if err == nil {
			b.report.add(rowScale, within(vastName(tree, name), took, goalMillis))
		}
	}
	list := func(at string, want int) func() error {
		return func() error {
			rows, err := ask[[]struct{}](g.command(ctx, "ls", at))
			return errors.Join(err, expect("the number of rows in "+at, len(rows), want))
		}
	}
	middle := path.Join(archivePath, tree.folder(tree.folders/2))
	look("status", goalStatus, func() error { return run(g.command(ctx, "status")) })
	look("ls of a folder of files", goalPageMillis, list(middle, treeFolder))
	look("ls of a folder of folders", goalPageMillis, list(path.Dir(middle), tree.folders/treeParts))
	look("ls -r, to the end of its first page", goalPageMillis, func() error { return g.firstPage(ctx) })
	if err != nil {
		return err
	}
	back, err := takeAway(g.stores[victim].(directory))
	if err != nil {
		return err
	}
	look("status with a store away", goalStatus, func() error {
		_, err := output(g.command(ctx, "status"), exitDegraded)
		return err
	})
	look("problems with a store away", goalPageMillis, func() error {
		problems, err := ask[[]reply](g.command(ctx, "problems", "--all"))
		files := 0
		for _, p := range problems {
			files += p.Files
		}
		return errors.Join(err, expect("the number of files with a problem", files, tree.files()))
	})
	return errors.Join(err, back(), run(g.command(ctx, "status")))
}

// takeAway makes a store unreachable.
func takeAway(store directory) (back func() error, err error) {
	aside := string(store) + "-away"
	return func() error { return os.Rename(aside, string(store)) }, os.Rename(string(store), aside)
}

// firstPage reads a recursive listing as head would.
func (g *gems) firstPage(ctx context.Context) error {
	const page = 4096
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	cmd := g.plain(ctx, "ls", "-r", archivePath)
	out, err := cmd.StdoutPipe()
	if err := cmp.Or(err, cmd.Start()); err != nil {
		return err
	}
	rows := 0
	for lines := bufio.NewScanner(out); rows < page && lines.Scan(); {
		rows++
	}
	stop()
	_ = cmd.Wait() // it was killed
	return expect("the number of rows in the first page", rows, page)
}

func (b *bench) browseWithDaemon(ctx context.Context, g *gems, tree vastTree) (err error) {
	if err := g.startDaemon(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.stop()) }()
	// The first seconds go to its first audit. The rest spans a listing of the journal.
	const settle, watch = 5 * time.Second, 30 * time.Second
	if err := sleep.For(ctx, settle); err != nil {
		return err
	}
	used := g.daemon.processorTime()
	if err := sleep.For(ctx, watch); err != nil {
		return err
	}
	idle := 100 * float64(g.daemon.processorTime()-used) / float64(watch)
	b.report.add(rowScale, bounded(vastName(tree, "gemsd at rest, share of one core"), idle, unitPercent, goalIdlePercent))
	if err := b.browse(ctx, g, tree); err != nil {
		return err
	}
	peak, err := g.daemon.peakKiB()
	b.report.add(rowScale, atMost(vastName(tree, "gemsd, memory"), float64(peak)/1024, goalScaleMiB, err))
	return nil
}

func medianOfNine(work func() error) (time.Duration, error) {
	var seconds []float64
	for range 9 {
		began := time.Now()
		if err := work(); err != nil {
			return 0, err
		}
		seconds = append(seconds, time.Since(began).Seconds())
	}
	return time.Duration(median(seconds) * float64(time.Second)), nil
}
