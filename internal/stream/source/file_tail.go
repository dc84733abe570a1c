package source

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/cespare/xxhash/v2"
)

const (
	// sampled is how much of a file's start, and of what was read last, tells it from others.
	sampled   = 4 << 10
	firstPoll = 2 * time.Millisecond
)

var errStillGrowing = errors.New("the file is still being written")

// fingerprint knows a file by its first Length bytes, under any name.
type fingerprint struct {
	Inode  uint64 `json:"inode"`
	Length int64  `json:"length"`
	Ends   uint64 `json:"ends"`
	// Changed is its time of modification, which places it among rotated files once it has gone.
	Changed int64 `json:"changed"`
}

// ends hashes both ends of a file's first length bytes. A shorter file gives io.EOF.
func ends(file *os.File, length int64) (uint64, error) {
	var sample [2 * sampled]byte
	n := min(length, sampled)
	_, first := file.ReadAt(sample[:n], 0)
	_, second := file.ReadAt(sample[n:2*n], length-n)
	return xxhash.Sum64(sample[:2*n]), cmp.Or(first, second)
}

func (f fingerprint) matches(file *os.File) (bool, error) {
	sum, err := ends(file, f.Length)
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ESTALE) {
		return false, nil
	}
	return err == nil && sum == f.Ends, err
}

func inode(info os.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

// tail reads one file as it grows, and follows it if it is renamed or copied away.
// It ends when another file has taken its place.
type tail struct {
	File
	ctx    context.Context
	out    *Output
	file   *os.File
	offset int64
	// replaced says that it ended for that reason.
	replaced bool

	mu   sync.Mutex
	seen fingerprint
}

func (t *tail) fingerprint() fingerprint {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.seen
}

func (t *tail) begin(file *os.File) {
	t.file, t.replaced = file, false
	t.seen = fingerprint{Ends: xxhash.Sum64(nil), Changed: t.seen.Changed}
}

// from gives the text after an offset. Where that is not the file's own offset, it must be read again.
func (t *tail) from(offset int64) (io.Reader, error) {
	t.offset = 0
	if _, marked := decode(io.NewSectionReader(t.file, 0, 1), t.out.Format); offset > 0 && !marked {
		t.offset = offset
		return t, nil
	}
	text, _ := decode(t, t.out.Format)
	_, err := io.CopyN(io.Discard, text, offset)
	return text, err
}

func (t *tail) Read(p []byte) (int, error) {
	rested := false
	for wait := firstPoll; t.ctx.Err() == nil; wait = min(2*wait, t.Poll) {
		// The writer has left this file once it has written to the next, so that is asked first.
		superseded := t.superseded()
		n, intact, err := t.readChecked(p)
		switch {
		case err != nil || n > 0 && !rested:
			return n, err
		case n > 0:
			return 0, errStillGrowing
		case !intact || superseded:
			if !t.relocate(intact) {
				return 0, io.EOF
			}
			continue
		case t.Once:
			if wait = t.Settle - time.Since(time.Unix(0, t.seen.Changed)); rested || wait <= 0 || t.atLineEnd() {
				return 0, t.finality()
			}
			wait, rested = min(wait, t.Settle), true
		}
		_ = pause(t.ctx, wait)
	}
	return 0, context.Cause(t.ctx)
}

// finality is io.EOF, unless a writer may yet finish the last record.
func (t *tail) finality() error {
	if isLocal(t.Path) && hasWriter(t.file) {
		return errStillGrowing
	}
	return io.EOF
}

func (t *tail) atLineEnd() bool {
	var last [1]byte
	_, _ = t.file.ReadAt(last[:], t.offset-1)
	return t.offset == 0 || last[0] == '\n'
}

// readChecked reads on, unless what was read before is no longer there.
func (t *tail) readChecked(p []byte) (n int, intact bool, err error) {
	if n, err = t.file.ReadAt(p, t.offset); err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ESTALE) {
		return 0, false, err
	}
	seen := t.seen
	if end := t.offset + int64(n); end > seen.Length {
		info, statErr := t.file.Stat()
		if seen.Ends, err = ends(t.file, end); cmp.Or(err, statErr) != nil {
			return 0, false, nil
		}
		seen.Inode, seen.Length, seen.Changed = inode(info), end, info.ModTime().UnixNano()
	}
	if intact, err = t.seen.matches(t.file); !intact {
		return 0, false, err
	}
	t.offset += int64(n)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.seen = seen
	return n, true, nil
}

func (t *tail) superseded() bool {
	mine, err := t.file.Stat()
	if err != nil {
		return true
	}
	current, err := os.Stat(t.Path)
	return err == nil && !os.SameFile(mine, current) && current.Size() > 0
}

// relocate goes on in a copy of the file, if it was truncated or deleted and there is one.
func (t *tail) relocate(intact bool) bool {
	var found *os.File
	info, err := t.file.Stat()
	if t.seen.Length > 0 && (!intact || err != nil || info.Sys().(*syscall.Stat_t).Nlink == 0) {
		found = t.find()
	}
	if found == nil && intact && err == nil {
		// This may be a copy, whose place among the rotated files is its own.
		t.mu.Lock()
		t.seen.Inode, t.seen.Changed = inode(info), info.ModTime().UnixNano()
		t.mu.Unlock()
	}
	_ = t.file.Close()
	if t.file, t.replaced = found, found == nil; found == nil && !intact {
		t.noteLoss()
	}
	return found != nil
}

func (t *tail) noteLoss() {
	t.out.Notice("%q was truncated or replaced after %d bytes, and no copy lies beside it. Whatever followed those is not in the stream; the new content is published from its start.", t.Path, t.seen.Length)
}
