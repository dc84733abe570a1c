//go:build linux

package main

import (
	"context"
	"os/exec"
	"path/filepath"
	"slices"
)

// restic backs up to the first store. The other copies, and repairs, are rclone
// copies of its repository, which is quicker than running restic three times.
type restic struct {
	*workspace
	copier rclone
}

func newRestic(w *workspace) tool { return restic{w, rclone{w}} }

func (r restic) command(ctx context.Context, store place, args ...string) *exec.Cmd {
	flags := []string{"--quiet", "--insecure-no-password", "--compression=off"}
	var env []string
	switch store := store.(type) {
	case bucket:
		env = store.awsEnv()
		flags = append(flags, "--repo=s3:"+store.url+"/"+store.name, "--option=s3.connections=8")
	case directory:
		flags = append(flags, "--repo="+string(store), "--option=local.connections=8")
	}
	cmd := command(ctx, r.home, env, "restic", slices.Concat(flags, args)...)
	cmd.Dir = r.data.root
	return cmd
}

func (r restic) start(ctx context.Context) error { return run(r.command(ctx, r.stores[0], "init")) }
func (r restic) stop() error                     { return nil }
func (r restic) dataFolder() string              { return "data/" }

func (r restic) actions() map[task]action {
	check := func(flags ...string) action {
		return action{run: func(ctx context.Context) error {
			return together(r.stores, func(store place) error {
				return run(r.command(ctx, store, append([]string{"check", "--no-lock", "--with-cache"}, flags...)...))
			})
		}}
	}
	backup := action{run: func(ctx context.Context) error { return r.backup(ctx) }}
	return map[task]action{
		taskPut:      backup,
		taskPutAgain: backup,
		taskAudit:    check(),
		taskVerify:   check("--read-data"),
		taskGet:      {run: r.restore},
		taskGetOne:   {run: r.dump},
		taskRepair:   {run: r.copier.repair},
		taskGC:       {prepare: r.snapshotKeptHalf, run: r.prune},
	}
}

// change runs a command on the first store and carries its effect to the others.
func (r restic) change(ctx context.Context, args ...string) error {
	if err := run(r.command(ctx, r.stores[0], args...)); err != nil {
		return err
	}
	return r.copier.mirror(ctx)
}

func (r restic) backup(ctx context.Context, flags ...string) error {
	return r.change(ctx, append([]string{"backup", "--no-scan", "--read-concurrency=8", "--skip-if-unchanged", "."}, flags...)...)
}

func (r restic) restore(ctx context.Context) error {
	return run(r.command(ctx, r.stores[0], "restore", "--no-lock", "latest", "--target", r.restored()))
}

func (r restic) dump(ctx context.Context) error {
	return run(r.command(ctx, r.stores[0], "dump", "--no-lock", "latest", "/"+r.data.sample().path, "--target", r.fetched()))
}

// snapshotKeptHalf is restic's way to remove folders. It is not timed.
func (r restic) snapshotKeptHalf(ctx context.Context) error {
	doomed, _ := r.data.halve()
	var flags []string
	for _, folder := range doomed {
		flags = append(flags, "--exclude="+filepath.Join(r.data.root, folder))
	}
	return r.backup(ctx, flags...)
}

func (r restic) prune(ctx context.Context) error {
	return r.change(ctx, "forget", "--keep-last=1", "--prune", "--max-unused=0")
}
