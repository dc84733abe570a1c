package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gems-archive/gems/client"
)

// The demo writes its folder four times over into a temporary folder, which is
// often small, so it refuses a folder such as a whole home.
const (
	maxBytes   = 5_000_000_000
	maxEntries = 500_000
)

const gitFolder = ".git"

// source is the user's folder, as it was before the demo began.
type source struct {
	root     string
	surveyed time.Time
	// entries holds the relative path of every file, link and folder.
	entries []string
}

func resolve(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// survey lists folder, and refuses one that cannot serve.
func survey(ctx context.Context, folder string) (*source, error) {
	refuse := func(why string) error {
		return client.Errorf(client.CodeUsage, "the demo cannot use %q: %s; name another, as in `gemsctl demo FOLDER`", folder, why)
	}
	root, err := resolve(folder)
	if err != nil {
		return nil, refuse(err.Error())
	}
	s := &source{root: root, surveyed: time.Now()}
	var total int64
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case path == root && err != nil:
			return refuse(err.Error())
		case path == root && !entry.IsDir():
			return refuse("it is not a folder")
		case path == root, err != nil: // put names what cannot be read
			return nil
		case entry.Name() == gitFolder && entry.IsDir():
			return fs.SkipDir
		case entry.Name() == gitFolder:
			return nil
		}
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			total += info.Size()
		}
		rel, err := filepath.Rel(root, path)
		if s.entries = append(s.entries, rel); total > maxBytes || len(s.entries) > maxEntries {
			return refuse(fmt.Sprintf("it holds more than %s or %s files", humanize.Bytes(maxBytes), humanize.Comma(maxEntries)))
		}
		return errors.Join(err, ctx.Err())
	})
	if err == nil && total == 0 {
		err = refuse("it holds no data to damage")
	}
	return s, err
}

// compare checks restored against the folder, but for what is at or below skipped.
func (s *source) compare(ctx context.Context, restored string, skipped map[client.Path]bool) error {
	buffers := [2][]byte{make([]byte, 1<<18), make([]byte, 1<<18)}
	for _, rel := range s.entries {
		if err := ctx.Err(); err != nil {
			return err
		}
		if within(archivePath.Join(client.Path(rel)), skipped) {
			continue
		}
		if err := sameEntry(filepath.Join(s.root, rel), filepath.Join(restored, rel), buffers); err != nil {
			if now, gone := os.Lstat(filepath.Join(s.root, rel)); gone != nil || now.ModTime().After(s.surveyed) {
				return fmt.Errorf("%q was changed or removed during the demo; run it on a folder that is at rest", rel)
			}
			return fmt.Errorf("%q did not come back as it is now: %w", rel, err)
		}
	}
	return nil
}

func within(path client.Path, set map[client.Path]bool) bool {
	for ; path != ""; path = path.Parent() {
		if set[path] {
			return true
		}
	}
	return false
}

func sameEntry(original, restored string, buffers [2][]byte) error {
	want, wantErr := os.Lstat(original)
	got, gotErr := os.Lstat(restored)
	if err := errors.Join(wantErr, gotErr); err != nil {
		return err
	}
	switch {
	case want.Mode().Type() != got.Mode().Type():
		return errors.New("it is another kind of file")
	case want.Mode().IsRegular():
		return sameBytes(original, restored, buffers)
	case want.Mode().Type() == fs.ModeSymlink:
		wantTarget, wantErr := os.Readlink(original)
		gotTarget, gotErr := os.Readlink(restored)
		if err := errors.Join(wantErr, gotErr); err != nil || wantTarget == gotTarget {
			return err
		}
		return errors.New("the link points elsewhere")
	}
	return nil
}

func sameBytes(original, restored string, buffers [2][]byte) error {
	var files [2]*os.File
	for i, path := range []string{original, restored} {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = f.Close() }()
		files[i] = f
	}
	for {
		var chunks [2][]byte
		for i, f := range files {
			n, err := io.ReadFull(f, buffers[i])
			if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
				return err
			}
			chunks[i] = buffers[i][:n]
		}
		if !bytes.Equal(chunks[0], chunks[1]) {
			return errors.New("its bytes differ")
		}
		if len(chunks[0]) < len(buffers[0]) {
			return nil
		}
	}
}
