//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// restic backs up to the first store. The other copies, and repairs, are rclone
// copies of its repository, which is quicker than running restic three times.
type restic struct {
	*workspace
	copier rclone
}

var backupArgs = []string{"backup", "--no-scan", "--read-concurrency=8", "--skip-if-unchanged", "."}

func newRestic(w *workspace) tool { return restic{w, rclone{w}} }

func (r restic) command(ctx context.Context, store place, args ...string) *exec.Cmd {
	flags := []string{"--quiet", "--insecure-no-password", "--compression=off"}
	var env []string
	switch store := store.(type) {
	case bucket:
		env = store.awsEnv()
		flags = append(flags, "--repo=s3:"+store.url+"/"+store.name, "--option=s3.connections=8")
	case served:
		ssh := fmt.Sprintf("%s -c aes128-gcm@openssh.com -oKexAlgorithms=curve25519-sha256 -s ssh://%s sftp", store.server.ssh.Command(), store.server.address)
		// The option is read as comma-separated values, which cannot hold double quotes.
		flags = append(flags, "--repo=sftp:server:"+store.folder, "--option=sftp.connections=8", "--option=sftp.command="+strings.ReplaceAll(ssh, `"`, ""))
	case directory:
		flags = append(flags, "--repo="+string(store), "--option=local.connections=8")
	}
	cmd := command(ctx, r.home, env, "restic", slices.Concat(flags, args)...)
	cmd.Dir = r.data.root
	return cmd
}

// sideBySide says that three backups at once beat one backup and its copies,
// as they do where the time goes in round trips.
func (r restic) sideBySide() bool {
	s, ok := r.stores[0].(served)
	return ok && s.server.link != nil
}

func (r restic) start(ctx context.Context) error {
	stores := r.stores[:1]
	if r.sideBySide() {
		stores = r.stores
	}
	return together(stores, func(store place) error {
		s, ok := store.(served)
		if !ok {
			return run(r.command(ctx, store, "init"))
		}
		// Its 256 empty folders would only slow listings down.
		return cmp.Or(run(r.command(ctx, s.directory, "init")), s.remove(ctx, r.dataFolder()))
	})
}

func (r restic) backupSideBySide(ctx context.Context) error {
	return together(r.stores, func(store place) error { return run(r.command(ctx, store, backupArgs...)) })
}

// equalize makes the repositories copies of the first, as repair needs them.
func (r restic) equalize(context.Context) error {
	return together(r.stores[1:], func(store place) error {
		folder := store.(served).folder
		return cmp.Or(os.RemoveAll(folder), os.CopyFS(folder, os.DirFS(r.stores[0].(served).folder)))
	})
}

func (r restic) stop() error        { return nil }
func (r restic) dataFolder() string { return "data/" }

func (r restic) actions() map[task]action {
	check := func(flags ...string) action {
		return action{run: func(ctx context.Context) error {
			return together(r.stores, func(store place) error {
				return run(r.command(ctx, store, append([]string{"check", "--no-lock", "--with-cache"}, flags...)...))
			})
		}}
	}
	backup := action{run: func(ctx context.Context) error { return r.backup(ctx) }}
	if r.sideBySide() {
		backup = action{run: r.backupSideBySide, check: r.equalize}
	}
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
	return r.change(ctx, slices.Concat(backupArgs, flags)...)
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
