package e2e

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	kB = 1000
	// unpacked is the size of a file that is a blob of its own, and segmented of one that is two.
	unpacked  = 4 << 20
	segmented = 16<<20 + 100*kB
)

// noise is bytes that depend only on the seed.
func noise(seed string, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(seed))).Read(data) // it cannot fail
	return data
}

func (l *lab) write(name string, data []byte) {
	l.Helper()
	l.must(os.MkdirAll(filepath.Dir(l.path(name)), 0o755))
	l.must(os.WriteFile(l.path(name), data, 0o644))
}

// fill writes files of one size, each with its own content.
func (l *lab) fill(size int, names ...string) {
	for _, name := range names {
		l.write(name, noise(name, size))
	}
}

// stock writes a file and puts it in the archive under the same name, in a blob of its own.
func (l *lab) stock(size int, names ...string) {
	l.Helper()
	for _, name := range names {
		l.fill(size, name)
		l.run(0, "put", name, name)
	}
}

// numbered is the names prefix0, prefix1 and so on.
func numbered(prefix string, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

func (l *lab) read(name string) []byte {
	l.Helper()
	data, err := os.ReadFile(l.path(name))
	l.must(err)
	return data
}

func (l *lab) exists(name string) bool {
	_, err := os.Lstat(l.path(name))
	return err == nil
}

func (l *lab) remove(names ...string) {
	for _, name := range names {
		l.must(os.RemoveAll(l.path(name)))
	}
}

func (l *lab) rename(from, to string) { l.must(os.Rename(l.path(from), l.path(to))) }

func (l *lab) copyFolder(from, to string) { l.must(os.CopyFS(l.path(to), os.DirFS(l.path(from)))) }

// unplug leaves an empty mount point in a store's place.
func (l *lab) unplug(store string) {
	l.rename(store, store+".away")
	l.must(os.Mkdir(l.path(store), 0o755))
}

// replug fails if anything was written to the mount point.
func (l *lab) replug(store string) {
	l.must(os.Remove(l.path(store)))
	l.rename(store+".away", store)
}

// rot flips a bit, and leaves the size and the time as they were.
func (l *lab) rot(name string, offset int64) {
	l.Helper()
	info, err := os.Stat(l.path(name))
	l.must(err)
	data := l.read(name)
	data[offset] ^= 1
	l.must(os.Chmod(l.path(name), 0o644))
	l.write(name, data)
	l.must(os.Chtimes(l.path(name), time.Time{}, info.ModTime()))
}

// rotIn damages the start of an archived file on some stores.
func (l *lab) rotIn(path string, stores ...string) {
	l.Helper()
	start := l.extents(path)[0]
	for _, store := range stores {
		l.rot(filepath.Join(store, start.Blob.ObjectName()), start.Offset)
	}
}

// walk visits what is at or below root, and lets it change meanwhile.
func (l *lab) walk(root string, visit func(name string, info fs.FileInfo)) {
	l.must(filepath.Walk(l.path(root), func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			visit(strings.TrimPrefix(path, l.dir+"/"), info)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}))
}

// files lists the regular files below some folders.
func (l *lab) files(roots ...string) (names []string) {
	for _, root := range roots {
		l.walk(root, func(name string, info fs.FileInfo) {
			if info.Mode().IsRegular() {
				names = append(names, name)
			}
		})
	}
	return names
}

func (l *lab) bytesIn(roots ...string) (total int64) {
	for _, name := range l.files(roots...) {
		if info, err := os.Stat(l.path(name)); err == nil {
			total += info.Size()
		}
	}
	return total
}

// grep lists the files that hold some text.
func (l *lab) grep(text string, roots ...string) []string {
	return slices.DeleteFunc(l.files(roots...), func(name string) bool { return !bytes.Contains(l.read(name), []byte(text)) })
}

func (l *lab) noTrace(text string, roots ...string) {
	l.Helper()
	found := l.grep(text, roots...)
	l.expect(len(found) == 0, fmt.Sprintf("no trace of %.40q", text), found)
}

// snapshot describes a tree: kinds, modes, times, contents and links' targets.
func (l *lab) snapshot(root string) map[string]string {
	tree := map[string]string{}
	l.walk(root, func(name string, info fs.FileInfo) {
		description := info.Mode().String()
		if info.Mode().IsRegular() {
			description += fmt.Sprintf(" %d %x", info.ModTime().UnixNano(), sha256.Sum256(l.read(name)))
		} else if target, err := os.Readlink(l.path(name)); err == nil {
			description += " " + target
		}
		tree[strings.TrimPrefix(name, root)] = description
	})
	return tree
}

func (l *lab) same(source, other string) {
	l.Helper()
	want, got := l.snapshot(source), l.snapshot(other)
	l.expect(len(want) > 0 && maps.Equal(want, got), fmt.Sprintf("%s to equal %s, %q", other, source, want), got)
}
