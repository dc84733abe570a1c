package executor

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// oldRoot is where the host's files are while the view is being built.
const oldRoot = ownFolder + "/host"

const (
	writable = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	readOnly = writable | unix.MOUNT_ATTR_RDONLY
	// A read-only mount lets a device be written, but not its mode or times.
	device = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_RDONLY
)

var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"}

// enterView replaces this process's file system with the command's. What is
// not in it cannot be named, which stops what Landlock does not: stat, chmod,
// utimes and, on older kernels, truncate and connect.
func (p plan) enterView() error {
	if err := p.pivot(); err != nil {
		return fmt.Errorf("%w; %s", err, namespaceAdvice)
	}
	err := errors.Join(
		bind(oldRoot+Work(p.Dir), insideWork, writable),
		bind(oldRoot+filepath.Join(p.Dir, tmpFolder), "/tmp", writable),
		mountNew("tmpfs", "/dev/shm", "mode=1777"),
		os.Symlink("/proc/self/fd", "/dev/fd"),
		os.Symlink("fd/0", "/dev/stdin"),
		os.Symlink("fd/1", "/dev/stdout"),
		os.Symlink("fd/2", "/dev/stderr"),
	)
	for _, path := range devices {
		err = errors.Join(err, bind(oldRoot+path, path, device))
	}
	// Numerical libraries size their thread pools from this.
	if cpus := "/sys/devices/system/cpu"; exists(oldRoot + cpus) {
		err = errors.Join(err, bind(oldRoot+cpus, cpus, readOnly))
	}
	if err != nil {
		return err
	}
	for _, e := range p.Entries {
		if err := e.place(); err != nil {
			return err
		}
	}
	for _, name := range p.ReadOnly {
		// Taken from the host's side, where a bind need not search the earlier ones.
		if err := bind(oldRoot+filepath.Join(Work(p.Dir), name), filepath.Join(insideWork, name), readOnly); err != nil {
			return err
		}
	}
	return errors.Join(
		unix.Unmount(oldRoot, unix.MNT_DETACH),
		os.Remove(oldRoot),
		unix.MountSetattr(unix.AT_FDCWD, "/", 0, &unix.MountAttr{Attr_set: readOnly}),
		os.Chdir(insideWork),
	)
}

// pivot moves to an empty root first, so that no link can lead a later step
// back to the host's files.
func (p plan) pivot() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make mounts private: %w", err)
	}
	// The pivot uncovers this folder again.
	root := filepath.Join(p.Dir, tmpFolder)
	if err := mountNew("tmpfs", root, "mode=755"); err != nil {
		return err
	}
	if err := os.MkdirAll(root+oldRoot, 0o755); err != nil {
		return err
	}
	if err := unix.PivotRoot(root, root+oldRoot); err != nil {
		return fmt.Errorf("change the root folder: %w", err)
	}
	return errors.Join(os.Chdir("/"), mountNew("proc", "/proc", ""), unix.Sethostname([]byte("localhost")))
}

func (e entry) place() error {
	if e.How == bound {
		// A neighbour of a hidden path may have gone since it was listed.
		if err := bind(oldRoot+e.From, e.At, readOnly); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(e.At), 0o755); err != nil {
		return err
	}
	if e.How == copied {
		return copyProgram(oldRoot+e.From, e.At)
	}
	if exists(e.At) {
		return nil
	}
	return os.Symlink(e.From, e.At)
}

func copyProgram(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o555)
	if err != nil {
		return errors.Join(err, source.Close())
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close(), source.Close())
}

func mountNew(kind, at, options string) error {
	if err := os.MkdirAll(at, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(kind, at, kind, unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return fmt.Errorf("mount %s: %w", kind, err)
	}
	return nil
}

func bind(from, at string, attributes uint64) error {
	info, err := os.Lstat(from)
	if err != nil || info.Mode()&fs.ModeSymlink != 0 {
		return err
	}
	if info.IsDir() {
		err = os.MkdirAll(at, 0o755)
	} else if !exists(at) {
		err = errors.Join(os.MkdirAll(filepath.Dir(at), 0o755), os.WriteFile(at, nil, 0o444))
	}
	if err == nil {
		err = unix.Mount(from, at, "", unix.MS_BIND|unix.MS_REC, "")
	}
	if err == nil {
		err = unix.MountSetattr(unix.AT_FDCWD, at, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attributes})
	}
	if err != nil {
		return fmt.Errorf("mount %q: %w", at, err)
	}
	return nil
}
