//go:build linux

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

// dropCache writes out and forgets cached pages, names and inodes. It needs root.
func dropCache() error {
	unix.Sync()
	return os.WriteFile("/proc/sys/vm/drop_caches", []byte("3"), 0)
}

// timed runs work from a cold cache, if that can be had, and counts the sync after it.
func (b *bench) timed(work func() error) (seconds float64, err error) {
	if !b.cold {
		unix.Sync()
	} else if err := dropCache(); err != nil {
		return 0, err
	}
	start := time.Now()
	err = work()
	unix.Sync()
	return time.Since(start).Seconds(), err
}

// keepWarm maps a program for the life of this process. Mapped pages survive
// dropCache, so no tool pays for the size of its own binary.
func keepWarm(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	info, err := f.Stat()
	if err == nil {
		_, err = unix.Mmap(int(f.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED|unix.MAP_POPULATE)
	}
	return errors.Join(err, f.Close())
}

// needRoom fails unless dir's file system has that many bytes free, and a reserve.
func needRoom(dir string, bytes int64) error {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return err
	}
	need, free := uint64(bytes+2*gib), stat.Bavail*uint64(stat.Bsize)
	if free < need {
		return fmt.Errorf("needs %s of scratch space and has %s; choose a larger disk with --dir",
			humanize.IBytes(need), humanize.IBytes(free))
	}
	return nil
}

// openDirect bypasses the page cache, where the file system allows it.
func openDirect(path string, flag int) (*os.File, error) {
	f, err := os.OpenFile(path, flag|unix.O_DIRECT, 0o644)
	if errors.Is(err, unix.EINVAL) {
		return os.OpenFile(path, flag, 0o644)
	}
	return f, err
}

// procField returns a field of a "name: value" file under /proc, or "".
func procField(path, name string) string {
	text, err := os.ReadFile(path)
	match := regexp.MustCompile(`(?m)^` + name + `\s*:\s*(.*)$`).FindSubmatch(text)
	if err != nil || match == nil {
		return ""
	}
	return string(match[1])
}

func describeMachine() string {
	return fmt.Sprintf("%d cores, %s", runtime.NumCPU(), procField("/proc/cpuinfo", "model name"))
}

// readsAnyFile reports whether a file under the roots was read while work ran.
func readsAnyFile(roots []string, work func() error) (read bool, err error) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return false, fmt.Errorf("watch for reads: %w", err)
	}
	defer func() { err = errors.Join(err, unix.Close(fd)) }()
	for _, root := range roots {
		err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				_, err = unix.InotifyAddWatch(fd, path, unix.IN_ACCESS)
			}
			return err
		})
		if err != nil {
			return false, fmt.Errorf("watch %s for reads: %w", root, err)
		}
	}
	if err := work(); err != nil {
		return false, err
	}
	n, err := unix.Read(fd, make([]byte, pageSize))
	if errors.Is(err, unix.EAGAIN) {
		return false, nil
	}
	return n > 0, err
}
