//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
)

// rclone keeps a plain copy of the tree on each store.
type rclone struct{ *workspace }

// Transfers stay checked, but between directories by the cheapest hash on offer.
var rcloneFlags = []string{
	"--transfers=16", "--checkers=16", "--fast-list", "--use-server-modtime", "--no-update-modtime", "--no-update-dir-modtime",
	"--inplace", "--s3-no-check-bucket", "--s3-no-head",
	"--s3-disable-checksum", "--s3-use-unsigned-payload=true", "--s3-upload-cutoff=64M", "--s3-chunk-size=32M",
}

// remote names a store for rclone.
func (r rclone) remote(store place) string {
	if b, ok := store.(bucket); ok {
		return fmt.Sprintf("s%d:%s", slices.Index(r.stores, store), b.name)
	}
	if s, ok := store.(served); ok {
		return fmt.Sprintf("s%d:%s", slices.Index(r.stores, store), s.folder)
	}
	return string(store.(directory))
}

func rcloneSettings(store place) []string {
	switch store := store.(type) {
	case bucket:
		return []string{
			"TYPE=s3", "PROVIDER=Minio", "REGION=" + region, "ENDPOINT=" + store.url,
			"ACCESS_KEY_ID=" + store.minio.AccessKey, "SECRET_ACCESS_KEY=" + store.minio.SecretKey,
		}
	case served:
		ssh := store.server.ssh
		host, port, _ := net.SplitHostPort(store.server.address) // It is a listener's.
		return []string{
			"TYPE=sftp", "HOST=" + host, "PORT=" + port, "USER=" + ssh.User, "KEY_FILE=" + ssh.IdentityFile, "KNOWN_HOSTS_FILE=" + ssh.KnownHosts,
			"CHUNK_SIZE=255k", "CIPHERS=aes128-gcm@openssh.com", "SET_MODTIME=false",
			"SHELL_TYPE=unix", "HASHES=sha256", "SHA256SUM_COMMAND=openssl dgst -sha256 -r",
		}
	}
	return nil
}

func (r rclone) command(ctx context.Context, args ...string) *exec.Cmd {
	env := []string{"RCLONE_CONFIG=" + os.DevNull}
	flags := rcloneFlags
	for i, store := range r.stores {
		for _, setting := range rcloneSettings(store) {
			env = append(env, fmt.Sprintf("RCLONE_CONFIG_S%d_%s", i, setting))
		}
	}
	if s, ok := r.stores[0].(served); ok {
		// Over SFTP a check would start a program for every file.
		flags = slices.Concat(flags, []string{"--ignore-checksum", "--multi-thread-cutoff=32M", "--multi-thread-chunk-size=16M"})
		if s.server.link != nil && r.data.smallFiles() {
			flags = append(flags, "--transfers=32", "--checkers=32")
		}
	}
	if _, local := r.stores[0].(directory); local {
		flags = slices.Concat(flags, []string{"--local-hashes=crc32"})
	}
	return command(ctx, r.home, env, "rclone", slices.Concat(flags, args)...)
}

// mirror makes the other stores equal to the first.
func (r rclone) mirror(ctx context.Context) error {
	return together(r.stores[1:], func(store place) error {
		return run(r.command(ctx, "sync", "--size-only", r.remote(r.stores[0]), r.remote(store)))
	})
}

func (r rclone) manifest() string { return filepath.Join(r.home, "SHA256SUMS") }

// start writes the hashes that verify compares with, at no cost to rclone.
func (r rclone) start(context.Context) error {
	var sums []byte
	for _, f := range r.data.files {
		sums = fmt.Appendf(sums, "%x  %s\n", f.hash, f.path)
	}
	return os.WriteFile(r.manifest(), sums, 0o600)
}

func (r rclone) stop() error        { return nil }
func (r rclone) dataFolder() string { return "" }

func (r rclone) actions() map[task]action {
	onEachStore := func(args ...string) action {
		return action{run: func(ctx context.Context) error {
			return together(r.stores, func(store place) error {
				return run(r.command(ctx, slices.Concat(args, []string{r.remote(store)})...))
			})
		}}
	}
	once := func(args ...string) action {
		return action{run: func(ctx context.Context) error { return run(r.command(ctx, args...)) }}
	}
	first := r.remote(r.stores[0])
	verify := onEachStore("checksum", "--download", "sha256", r.manifest())
	if _, far := r.stores[0].(served); far && !r.data.smallFiles() {
		verify = onEachStore("checksum", "sha256", r.manifest())
	}
	return map[task]action{
		taskPut:      onEachStore("copy", "--no-check-dest", r.data.root),
		taskPutAgain: onEachStore("copy", "--update", r.data.root),
		taskAudit:    {run: r.audit},
		taskVerify:   verify,
		taskGet:      once("copy", "--no-check-dest", first, r.restored()),
		taskGetOne:   once("copyto", "--no-check-dest", path.Join(first, r.data.sample().path), r.fetched()),
		taskRepair:   {run: r.repair},
	}
}

// audit only lists, which is quicker than rclone check and spares it the source.
func (r rclone) audit(ctx context.Context) error {
	return together(r.stores, func(store place) error {
		return r.expectLinePerFile(r.command(ctx, "lsf", "-R", "--files-only", r.remote(store)))
	})
}

// repair is told which store was damaged, so it looks at only two.
func (r rclone) repair(ctx context.Context) error {
	return run(r.command(ctx, "copy", "--size-only", r.remote(r.stores[0]), r.remote(r.stores[victim])))
}

func (w *workspace) expectLinePerFile(listing *exec.Cmd) error {
	out, err := output(listing)
	if err != nil {
		return err
	}
	return expect("the number of files listed", bytes.Count(out, []byte("\n")), len(w.data.files))
}
