package executor

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
)

const (
	maxImageBytes   = 128 << 30
	maxImageEntries = 4_000_000
	// A layer deletes a name with the first, and empties a folder with the second.
	whiteout       = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
)

// unpacker unpacks the tar files of one image, within shared limits. It drops
// owners, set-ID bits and devices.
type unpacker struct {
	bytesLeft, entriesLeft int64
	isLayer                bool
	root                   *os.Root
	// fresh holds the paths of the current layer, which its whiteouts spare.
	fresh map[string]bool
}

// isLocalFault reports whether err is this machine's doing, not the image's.
func isLocalFault(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EIO)
}

func (u *unpacker) unpack(ctx context.Context, source fs.FS, name, folder string) error {
	file, err := source.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	// Closing the file also stops a long copy.
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	stream, err := decompress(file)
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	if u.root, err = os.OpenRoot(folder); err != nil {
		return err
	}
	defer func() { _ = u.root.Close() }()
	u.fresh = map[string]bool{}
	for archive := tar.NewReader(stream); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		u.bytesLeft -= max(0, min(header.Size, maxImageBytes+1))
		if u.entriesLeft--; u.entriesLeft < 0 || u.bytesLeft < 0 {
			return fmt.Errorf("it holds more than %d GiB or %d files", maxImageBytes>>30, maxImageEntries)
		}
		if err := u.add(header, archive); err != nil {
			return fmt.Errorf("%q: %w", header.Name, err)
		}
	}
}

// local turns a name in the tar into one in the root, following the links in
// its folder as the command will: an absolute one starts again at the root.
func (u *unpacker) local(name string) (string, error) {
	const maxLinks = 40
	if name = path.Clean(strings.TrimLeft(name, "/")); name == ".." || strings.HasPrefix(name, "../") {
		return "", errors.New("the path leads out of the image")
	}
	done, rest := "/", strings.Split(name, "/")
	for links := 0; len(rest) > 1; {
		next := path.Join(done, rest[0])
		target, err := u.root.Readlink("." + next)
		if rest = rest[1:]; err != nil {
			done = next
			continue
		}
		if links++; links > maxLinks {
			return "", syscall.ELOOP
		}
		if path.IsAbs(target) {
			done = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return path.Join(".", done, rest[0]), nil
}

func (u *unpacker) add(header *tar.Header, content io.Reader) error {
	name, err := u.local(header.Name)
	if err != nil || name == "." || header.Typeflag == tar.TypeXGlobalHeader {
		return err
	}
	folder, base := path.Dir(name), path.Base(name)
	if err := u.root.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	if u.isLayer {
		for p := name; p != "."; p = path.Dir(p) {
			u.fresh[p] = true
		}
		if base == opaqueWhiteout {
			return u.dropOlder(folder)
		} else if gone, ok := strings.CutPrefix(base, whiteout); ok {
			return u.root.RemoveAll(folder + "/" + gone)
		}
	}
	if old, err := u.root.Lstat(name); err == nil && (!old.IsDir() || header.Typeflag != tar.TypeDir) {
		if err := u.root.RemoveAll(name); err != nil {
			return err
		}
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return u.root.MkdirAll(name, 0o755)
	case tar.TypeSymlink:
		return u.root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		original, err := u.local(header.Linkname)
		if err != nil {
			return err
		}
		return u.root.Link(original, name)
	case tar.TypeReg, tar.TypeGNUSparse:
		file, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(header.Mode)&0o755|0o400)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		// Python trusts its compiled files only if the sources keep their times.
		return errors.Join(err, file.Close(), u.root.Chtimes(name, header.ModTime, header.ModTime))
	}
	return nil
}

// dropOlder removes what earlier layers put below folder.
func (u *unpacker) dropOlder(folder string) error {
	children, err := fs.ReadDir(u.root.FS(), folder)
	for _, child := range children {
		if name := path.Join(folder, child.Name()); !u.fresh[name] {
			err = errors.Join(err, u.root.RemoveAll(name))
		} else if child.IsDir() {
			err = errors.Join(err, u.dropOlder(name))
		}
	}
	return err
}
