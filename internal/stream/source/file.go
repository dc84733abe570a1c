package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
)

// File is a file that grows, and may be rotated or truncated.
type File struct {
	Path string
	// Once ends at the end of the file. A last line with no line end counts if the file rests for Settle.
	Once   bool
	Settle time.Duration
	// Poll is the longest pause between two looks at a file that rests.
	Poll time.Duration
}

type fileCheckpoint struct {
	progress
	File fingerprint `json:"file"`
	Host string      `json:"host"`
}

// Identity implements Source. A link in the last place is not followed, as rotation may move it.
func (f File) Identity() (kind, digest string) {
	path, _ := filepath.Abs(f.Path)
	return "file", Digest(filepath.Join(config.ThroughLinks(filepath.Dir(path)), filepath.Base(path)))
}

// Check refuses a path that cannot be read. A file that is to be followed need not be there yet.
func (f File) Check() error {
	file, err := openRegular(f.Path)
	if err == nil {
		return file.Close()
	}
	if _, noFolder := os.Stat(filepath.Dir(f.Path)); errors.Is(err, fs.ErrNotExist) && !f.Once && noFolder == nil {
		return nil
	}
	return err
}

// Run implements Source.
func (f File) Run(ctx context.Context, out *Output) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var before fileCheckpoint
	if err := DecodeCheckpoint(out.Resumed().Checkpoint, &before); err != nil {
		return err
	}
	hostname, _ := os.Hostname()
	host := Digest(hostname)
	t := &tail{File: f, ctx: ctx, out: out, seen: before.File}
	if before.File.Length > 0 {
		if t.file = t.find(); t.file == nil && before.Host != host {
			return fmt.Errorf("%q is not the file that another host published from that path; give each its own name with --publisher", f.Path)
		} else if t.file == nil {
			t.noteLoss()
		}
	}
	at := before.progress
	for {
		if t.file == nil {
			if err := t.openNext(); err != nil {
				return err
			}
			at = progress{}
		}
		s := &splitter{out: out, file: client.Path(f.Path), at: at, base: at.Offset}
		s.checkpoint = func(at progress) string { return EncodeCheckpoint(fileCheckpoint{at, t.fingerprint(), host}) }
		err := s.pump(ctx, func() (io.Reader, error) { return t.from(at.Offset) })
		if errors.Is(err, errStillGrowing) {
			return nil
		}
		if err != nil || !t.replaced {
			return err
		}
	}
}

// openNext opens the file that follows the one that was read last, and waits if there is none.
func (t *tail) openNext() error {
	for trouble := (Outage{}); ; {
		file, err := openRegular(t.successor())
		if err == nil {
			t.begin(file)
		}
		if t.Once || err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if trouble.Report(t.out, "the file", err); err == nil {
			return nil
		}
		if err := pause(t.ctx, t.Poll); err != nil {
			return err
		}
	}
}

// openRegular does not wait at a FIFO.
func openRegular(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, client.Errorf(client.CodeUsage, "%q is not a plain file; use --watch for a folder, and standard input for a pipe or a device", path)
	}
	return file, nil
}
