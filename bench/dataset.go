//go:build linux

package main

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

const (
	mib = 1 << 20
	gib = 1 << 30
	// workers is the width of the floor, and of the harness's own file work.
	workers = 6
	// pageSize is the least room that a file takes, and the unit of direct I/O.
	pageSize = 4096
)

// shape describes a set of files. The zero shape is Go's own source tree.
type shape struct {
	files int
	// size is exact for large files, and the mean for small ones.
	size int64
	// batch tells apart sets that must share no bytes, and text makes tables of readings.
	batch uint64
	text  bool
}

var (
	goTree = shape{}
	large  = shape{files: 4, size: 256 * mib}
	huge   = shape{files: 1, size: 10 * gib}
)

func small(files int) shape { return shape{files: files, size: 8000} }
func tiny(files int) shape  { return shape{files: files, size: 64} }

// manyFiles tells sets of thousands of small files from sets of a few large ones.
func (s shape) manyFiles() bool { return s.size < mib }

// shrunk has a nth of the bytes.
func (s shape) shrunk(n int) shape {
	switch {
	case s == goTree:
	case s.manyFiles():
		s.files = max(s.files/n, topFolders)
	default:
		s.size = max(s.size/int64(n), mib)
	}
	return s
}

// diskBytes estimates the room that one plain copy takes.
func (s shape) diskBytes() int64 {
	if s == goTree {
		return 256 * mib
	}
	return int64(s.files) * (s.size + pageSize)
}

type file struct {
	path string // relative to the dataset's root
	size int64
	hash [sha256.Size]byte
}

// dataset is a tree of files with their hashes, in order of path.
type dataset struct {
	root  string
	files []file
}

func (d dataset) smallFiles() bool { return d.bytes() < mib*int64(len(d.files)) }

const (
	topFolders     = 10
	filesPerFolder = 100
)

// create makes the files under root. Unless they are text their bytes are random, so
// that no tool gains by compressing. They are the same in every run.
func (s shape) create(ctx context.Context, root string) (dataset, error) {
	if s == goTree {
		return scanGoTree(ctx)
	}
	data := dataset{root: root, files: make([]file, s.files)}
	sizes := rand.New(rand.NewPCG(1, 1))
	for i := range data.files {
		f := &data.files[i]
		f.path = fmt.Sprintf("d%d/%05d/%07d.dat", i*topFolders/s.files, i/filesPerFolder, i)
		if f.size = s.size; s.manyFiles() {
			f.size = s.size/2 + sizes.Int64N(s.size)
		}
	}
	if err := data.makeFolders(root); err != nil {
		return data, err
	}
	return data, spread(ctx, s.files, func(_, i int) error {
		f := &data.files[i]
		var seed [32]byte
		binary.LittleEndian.PutUint64(seed[:], uint64(i))
		binary.LittleEndian.PutUint64(seed[8:], s.batch)
		var content io.Reader = rand.NewChaCha8(seed)
		if s.text {
			content = &readings{random: rand.New(rand.NewChaCha8(seed))}
		}
		out, err := os.Create(filepath.Join(root, f.path))
		if err != nil {
			return err
		}
		hash := sha256.New()
		_, err = io.CopyN(io.MultiWriter(out, hash), content, f.size)
		hash.Sum(f.hash[:0])
		return errors.Join(err, out.Close())
	})
}

func scanGoTree(ctx context.Context) (dataset, error) {
	goroot, err := goTool(ctx, "env", "GOROOT")
	if err != nil {
		return dataset{}, err
	}
	root, err := filepath.EvalSymlinks(filepath.Join(goroot, "src"))
	if err != nil {
		return dataset{}, err
	}
	return scan(ctx, root)
}

// scan hashes every regular file under root.
func scan(ctx context.Context, root string) (dataset, error) {
	data := dataset{root: root}
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			data.files = append(data.files, file{path: path[len(root)+1:]})
		}
		return err
	})
	if err != nil {
		return data, err
	}
	slices.SortFunc(data.files, func(a, b file) int { return strings.Compare(a.path, b.path) })
	buffers := make([]byte, workers*mib)
	return data, spread(ctx, len(data.files), func(worker, i int) error {
		f := &data.files[i]
		in, err := os.Open(filepath.Join(root, f.path))
		if err != nil {
			return err
		}
		hash := sha256.New()
		// Hiding the file's WriteTo makes the copy use this buffer.
		f.size, err = io.CopyBuffer(hash, struct{ io.Reader }{in}, buffers[worker*mib:][:mib])
		hash.Sum(f.hash[:0])
		return errors.Join(err, in.Close())
	})
}

// checkCopy fails unless root holds exactly these files.
func (d dataset) checkCopy(ctx context.Context, root string) error {
	got, err := scan(ctx, root)
	if err != nil {
		return err
	}
	if len(got.files) != len(d.files) {
		return fmt.Errorf("%d files came back, not %d", len(got.files), len(d.files))
	}
	for i, want := range d.files {
		if got.files[i] != want {
			return fmt.Errorf("%s is missing or differs from its source", want.path)
		}
	}
	return nil
}

func (d dataset) makeFolders(root string) error {
	last := ""
	for _, f := range d.files {
		if folder := filepath.Dir(f.path); folder != last {
			if err := os.MkdirAll(filepath.Join(root, folder), 0o755); err != nil {
				return err
			}
			last = folder
		}
	}
	return nil
}

func (d dataset) bytes() (total int64) {
	for _, f := range d.files {
		total += f.size
	}
	return total
}

// distinctBytes counts equal content once: the least that a store can hold.
func (d dataset) distinctBytes() (total int64) {
	seen := make(map[[sha256.Size]byte]bool, len(d.files))
	for _, f := range d.files {
		if !seen[f.hash] {
			seen[f.hash] = true
			total += f.size
		}
	}
	return total
}

// sample is the file that is fetched alone.
func (d dataset) sample() file { return d.files[len(d.files)/2] }

// halve picks every other top folder for removal, so that packs are left partly
// dead, and returns what remains.
func (d dataset) halve() (doomed []string, kept dataset) {
	kept.root = d.root
	last, remove := "", false
	for _, f := range d.files {
		top, _, inFolder := strings.Cut(f.path, "/")
		if inFolder && top != last {
			if last, remove = top, !remove; remove {
				doomed = append(doomed, top)
			}
		}
		if !inFolder || !remove {
			kept.files = append(kept.files, f)
		}
	}
	return doomed, kept
}

// spread has the workers share the jobs 0 to n-1, and stops at the first error.
func spread(ctx context.Context, n int, job func(worker, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for worker := range workers {
		group.Go(func() error {
			for ctx.Err() == nil {
				i := int(next.Add(1)) - 1
				if i >= n {
					return nil
				}
				if err := job(worker, i); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}
