package recipe

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/metadb"
)

// pinnedTime is the time of every input, so that tar and its like repeat themselves.
var pinnedTime = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// errUnavailable marks an input that cannot be read or rebuilt now.
var errUnavailable = errors.New("cannot be read now")

// stage fills an empty scratch folder with a draft's inputs. Those that have to be
// rebuilt are among the results by now.
func (s *shift) stage(ctx context.Context, root *os.Root, d *draft) error {
	pins, folders := d.everything(), map[client.Path]bool{"": true}
	need := func(folder client.Path) {
		for ; !folders[folder]; folder = folder.Parent() {
			folders[folder] = true
		}
	}
	for _, out := range d.Outputs {
		need(out.Parent())
	}
	for _, p := range pins {
		if need(p.Path.Parent()); p.Kind == client.KindFolder {
			need(p.Path)
		}
	}
	delete(folders, "")
	for _, folder := range slices.Sorted(maps.Keys(folders)) {
		if err := root.Mkdir(string(folder), 0o755); err != nil {
			return err
		}
	}
	// The tools may lie inside an input.
	slices.SortStableFunc(pins, func(a, b client.Pin) int { return cmp.Compare(a.Path, b.Path) })
	pins = slices.CompactFunc(pins, func(a, b client.Pin) bool { return a.Path == b.Path })
	for chunk := range slices.Chunk(pins, client.MaxBatch) {
		if err := s.stageFiles(ctx, root, chunk); err != nil {
			return err
		}
	}
	for _, p := range pins {
		if p.Kind == client.KindLink {
			if err := stageLink(root, p); err != nil {
				return err
			}
		} else if err := root.Chtimes(string(p.Path), pinnedTime, pinnedTime); err != nil {
			return err
		}
	}
	for folder := range folders {
		if err := root.Chtimes(string(folder), pinnedTime, pinnedTime); err != nil {
			return err
		}
	}
	return nil
}

func stageLink(root *os.Root, p client.Pin) error {
	folder, err := root.Open(cmp.Or(string(p.Path.Parent()), "."))
	if err != nil {
		return err
	}
	defer folder.Close() //nolint:errcheck // it is only read
	if err := root.Symlink(string(p.Target), string(p.Path)); err != nil {
		return err
	}
	pinned := unix.NsecToTimespec(pinnedTime.UnixNano())
	return unix.UtimesNanoAt(int(folder.Fd()), p.Path.Base(), []unix.Timespec{pinned, pinned}, unix.AT_SYMLINK_NOFOLLOW)
}

func (s *shift) stageFiles(ctx context.Context, root *os.Root, pins []client.Pin) error {
	var req client.FetchRequest
	wanted := map[client.FileID]client.Pin{}
	for _, p := range pins {
		if p.Kind != client.KindFile {
			continue
		}
		if p.Size == 0 || s.hasResult(p.SHA256) {
			if err := s.stageResult(root, p); err != nil {
				return err
			}
		} else {
			wanted[p.ID], req.Files = p, append(req.Files, client.Wanted{ID: p.ID})
		}
	}
	var mu sync.Mutex
	lost := map[client.FileID]string{}
	err := s.Fetch(ctx, req, func(pieces []client.Piece) error {
		for _, piece := range pieces {
			if piece.Lost != "" {
				mu.Lock()
				lost[piece.ID] = piece.Lost
				mu.Unlock()
			} else if err := writeInput(root, wanted[piece.ID], func(f *os.File) error {
				_, err := f.WriteAt(piece.Data, piece.Offset)
				return err
			}); err != nil {
				return err
			}
		}
		return nil
	})
	for _, id := range slices.Sorted(maps.Keys(lost)) {
		return cmp.Or(err, fmt.Errorf("its input %q %w: %s", wanted[id].Path, errUnavailable, lost[id]))
	}
	return err
}

func (s *shift) stageResult(root *os.Root, p client.Pin) error {
	return writeInput(root, p, func(f *os.File) error {
		if p.Size == 0 {
			return nil
		}
		result, err := os.Open(s.result(p.SHA256))
		if err != nil {
			return err
		}
		defer result.Close() //nolint:errcheck // it is only read
		_, err = io.Copy(f, result)
		return err
	})
}

func writeInput(root *os.Root, p client.Pin, write func(*os.File) error) error {
	mode := fs.FileMode(0o644)
	if p.Executable {
		mode = 0o755
	}
	f, err := root.OpenFile(string(p.Path), os.O_WRONLY|os.O_CREATE, mode)
	if err != nil {
		return err
	}
	// The umask must not change what the command sees.
	return errors.Join(f.Chmod(mode), write(f), f.Close())
}

// readOnly lists what a command may not change. A folder that an output lies
// inside has to stay writable, so its contents stand for it.
func (d *draft) readOnly() (paths []string) {
	var all []client.Path
	for _, p := range d.everything() {
		if p.Kind != client.KindLink && !holdsAny(p.Path, d.Outputs) {
			all = append(all, p.Path)
		}
	}
	for _, path := range outermost(all) {
		paths = append(paths, string(path))
	}
	return paths
}

// errOutput marks outputs that a command left out, or that cannot be stored.
var errOutput = errors.New("the command ended well, but")

// collect describes what a command left at its outputs. Links are never followed.
func collect(root *os.Root, outputs []client.Path) (found []client.FileInfo, err error) {
	for queue := slices.Clone(outputs); len(queue) > 0; queue = queue[1:] {
		f := client.FileInfo{Path: queue[0], UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())}
		info, err := root.Lstat(string(f.Path))
		if err != nil {
			return nil, fmt.Errorf("%w did not write %q; it runs in a scratch folder, and has to write each output at its archive path", errOutput, f.Path)
		}
		switch f.Mode, f.MTime = uint32(info.Mode().Perm()), info.ModTime(); {
		case info.Mode().IsRegular():
			f.Kind, f.Size = client.KindFile, info.Size()
		case info.Mode()&fs.ModeSymlink != 0:
			var target string
			target, err = root.Readlink(string(f.Path))
			f.Kind, f.Target = client.KindLink, client.Path(target)
		case info.IsDir():
			var names []string
			names, err = namesIn(root, f.Path)
			for _, name := range names {
				queue = append(queue, f.Path.Join(client.Path(name)))
			}
			f.Kind = client.KindFolder
		default:
			return nil, fmt.Errorf("%w %q is a device, FIFO or socket; have it remove that", errOutput, f.Path)
		}
		if found = append(found, f); err != nil {
			return nil, err
		} else if len(found)+len(queue) > client.MaxRecipeFiles+1 {
			return nil, fmt.Errorf("%w it wrote more than %d files, which is the limit; have it pack them with tar", errOutput, client.MaxRecipeFiles)
		}
	}
	if !slices.ContainsFunc(found, func(f client.FileInfo) bool { return f.Kind != client.KindFolder }) {
		return nil, fmt.Errorf("%w wrote no file in %q", errOutput, outputs[0])
	}
	slices.SortFunc(found, func(a, b client.FileInfo) int { return cmp.Compare(a.Path, b.Path) })
	return found, nil
}

func namesIn(root *os.Root, folder client.Path) ([]string, error) {
	dir, err := root.Open(string(folder))
	if err != nil {
		return nil, err
	}
	names, err := dir.Readdirnames(0)
	return names, errors.Join(err, dir.Close())
}

// madeAgain reports whether a command left a file's very bytes at its output.
func madeAgain(root *os.Root, f metadb.Record) bool {
	info, err := root.Lstat(string(f.Made.Output))
	if err != nil || !info.Mode().IsRegular() || info.Size() != f.Size {
		return false
	}
	output, err := root.Open(string(f.Made.Output))
	if err != nil {
		return false
	}
	defer output.Close() //nolint:errcheck // it is only read
	sum := sha256.New()
	_, err = io.Copy(sum, output)
	return err == nil && client.Hash(sum.Sum(nil)) == f.SHA256
}
