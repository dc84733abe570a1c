//go:build linux

package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	// A vast tree has ten parts, of folders of treeFolder files of 32 bytes.
	treeFolder, treeParts = 1000, 10
	inodeBytes            = 256
)

// vastTree is a source too large to hold a list of. A file's path and bytes follow from its number.
type vastTree struct {
	root    string
	folders int
}

func (t vastTree) files() int { return t.folders * treeFolder }

// part is the first tenth, as a tree of its own.
func (t vastTree) part() vastTree {
	return vastTree{filepath.Join(t.root, filepath.Dir(t.folder(0))), t.folders / treeParts}
}

func (t vastTree) folder(n int) string { return fmt.Sprintf("d%d/%05d", n*treeParts/t.folders, n) }

func treeFile(folder, n int) (name string, content [sha256.Size]byte) {
	name = fmt.Sprintf("%08d.dat", folder*treeFolder+n)
	return name, sha256.Sum256([]byte(name))
}

// folderData describes a folder, to check what comes back.
func folderData(folder int) (data dataset) {
	for n := range treeFolder {
		name, content := treeFile(folder, n)
		data.files = append(data.files, file{name, sha256.Size, sha256.Sum256(content[:])})
	}
	return data
}

func (t vastTree) create(ctx context.Context) error {
	return spread(ctx, t.folders, func(_, folder int) error {
		path := filepath.Join(t.root, t.folder(folder))
		if err := os.MkdirAll(path, 0o755); err != nil {
			return err
		}
		dir, err := os.Open(path)
		if err != nil {
			return err
		}
		at := int(dir.Fd())
		for n := 0; n < treeFolder && err == nil; n++ {
			name, content := treeFile(folder, n)
			var fd int
			if fd, err = unix.Openat(at, name, unix.O_WRONLY|unix.O_CREAT|unix.O_CLOEXEC, 0o644); err == nil {
				_, err = unix.Write(fd, content[:])
				err = errors.Join(err, unix.Close(fd))
			}
		}
		return errors.Join(err, dir.Close())
	})
}

// mountCompact mounts, at a new folder, an ext4 image that keeps tiny files in
// their inodes. They take a sixteenth of the room, and go with the image at once.
func mountCompact(ctx context.Context, folder string, files int) (unmount func() error, err error) {
	image, inodes := folder+".img", files+files/20+1000
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return nil, err
	}
	if err := errors.Join(os.WriteFile(image, nil, 0o600), os.Truncate(image, int64(inodes)*4*inodeBytes+64*mib)); err != nil {
		return nil, err
	}
	err = run(exec.CommandContext(ctx, "mkfs.ext4", "-q", "-b", fmt.Sprint(pageSize), "-I", fmt.Sprint(inodeBytes), "-N", fmt.Sprint(inodes),
		"-O", "inline_data,^has_journal,^metadata_csum", image))
	if err == nil {
		err = run(exec.CommandContext(ctx, "mount", "-o", "loop,noatime", image, folder))
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(image))
	}
	return func() error { return unix.Unmount(folder, unix.MNT_DETACH) }, nil
}
