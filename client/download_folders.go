package client

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const ownerAccess = 0o700

// destination is the folder that a download writes in.
type destination struct {
	root int
	// single is the name to write, if one file or link was asked for.
	single string
	// strangers are names that root held before and the listing has not shown. While
	// there are any, root is somebody's own folder and keeps its owner and mode.
	strangers map[string]bool
	rootMode  uint32
}

func (d *downloader) openDestination(dest string, first []File) (err error) {
	var self *File
	if len(first) > 0 && first[0].Path == d.path && d.path.Validate() == nil {
		self = &first[0]
	}
	mode := uint32(0o777)
	switch {
	case self != nil && self.Kind != KindFolder:
		d.single = d.path.Base()
		if info, err := os.Stat(dest); (err != nil || !info.IsDir()) && !strings.HasSuffix(dest, "/") {
			dest, d.single = filepath.Split(dest)
			dest += "."
		}
	case self != nil && self.ID != 0:
		mode = ownerAccess
	}
	if d.root, err = d.openOrCreate(dest, mode); err != nil || mode != ownerAccess {
		return err
	}
	if err = d.surveyRoot(); err != nil {
		closeQuietly(d.root)
	}
	return err
}

// openOrCreate opens a folder that the user named, so it follows links.
func (d *downloader) openOrCreate(folder string, mode uint32) (int, error) {
	fd, err := openAt(unix.AT_FDCWD, folder, folderFlags, 0)
	above, name := filepath.Split(strings.TrimRight(strings.TrimSuffix(folder, "/."), "/"))
	if !errors.Is(err, unix.ENOENT) || name == "" || above+"." == folder && name == "." {
		return fd, err
	}
	parent, err := d.openOrCreate(above+".", 0o777)
	if err != nil {
		return -1, err
	}
	defer closeQuietly(parent)
	if err := unix.Mkdirat(parent, name, mode); err != nil && !errors.Is(err, unix.EEXIST) {
		return -1, err
	}
	if err := d.syncer.persistFolder(parent); err != nil {
		return -1, err
	}
	return openAt(parent, name, folderFlags, 0)
}

// surveyRoot notes how the root stands before anything is written. A sample of its names is enough.
func (d *downloader) surveyRoot() error {
	var st unix.Stat_t
	if err := statOpen(d.root, &st); err != nil {
		return err
	}
	d.rootMode = permissionsOf(&st)
	fd, err := openAt(d.root, ".", folderFlags, 0)
	if err != nil {
		return err
	}
	dir := os.NewFile(uintptr(fd), ".")
	names, _ := dir.Readdirnames(MaxBatch)
	d.strangers = map[string]bool{}
	for _, name := range names {
		if !isTempName(name) {
			d.strangers[name] = true
		}
	}
	return dir.Close()
}

// makeFolders creates every folder that a batch needs. One with a record stays
// private and writable until finishFolder.
func (d *downloader) makeFolders(batch []*incomingFile) {
	cursor := folderCursor{root: d.root, create: func(parent int, name string) error {
		return d.makeFolder(parent, name, 0o777)
	}}
	defer cursor.close()
	for _, f := range batch {
		top, _, _ := strings.Cut(string(f.rel), "/")
		delete(d.strangers, top)
		parent, err := cursor.enter(f.rel.Parent())
		switch {
		case err != nil || f.Kind != KindFolder:
		case f.ID == 0:
			_, err = cursor.enter(f.rel)
		case f.rel != "":
			err = d.makeFolder(parent, f.rel.Base(), ownerAccess)
		case d.rootMode&ownerAccess != ownerAccess:
			// If this is refused, each file that cannot be written says so.
			_ = unix.Fchmod(d.root, d.rootMode|ownerAccess)
		}
		if err != nil {
			d.fail(f, err)
		}
	}
}

func (d *downloader) makeFolder(parent int, name string, mode uint32) error {
	err := unix.Mkdirat(parent, name, mode)
	if errors.Is(err, unix.EEXIST) {
		var st unix.Stat_t
		switch err = lstatAt(parent, name, &st); {
		case err != nil:
		case kindOf(&st) == KindFolder:
			if mode == ownerAccess {
				unlockFolder(parent, name, permissionsOf(&st))
			}
			return nil
		case !d.opts.Replace:
			return errOtherContent
		default:
			if err = unix.Unlinkat(parent, name, 0); err == nil {
				err = unix.Mkdirat(parent, name, mode)
			}
		}
	}
	if err != nil {
		return err
	}
	return d.syncer.persistFolder(parent)
}

// unlockFolder opens up a folder that an earlier run left read-only. If that is
// refused, each file that cannot be written says so. Root needs no such help.
func unlockFolder(parent int, name string, mode uint32) {
	if mode&ownerAccess == ownerAccess || runningAsRoot() {
		return
	}
	if fd, err := openAt(parent, name, folderFlags|unix.O_NOFOLLOW, 0); err == nil {
		_ = unix.Fchmod(fd, mode|ownerAccess)
		closeQuietly(fd)
		return
	}
	_ = unix.Fchmodat(parent, name, mode|ownerAccess, unix.AT_SYMLINK_NOFOLLOW)
}

// finishFolders restores the folders whose contents all sort before reached.
func (d *downloader) finishFolders(reached Path) {
	const afterSlash = "0"
	d.finishFoldersIf(func(folder Path) bool { return folder != "" && folder+afterSlash <= reached })
}

func (d *downloader) finishAllFolders() { d.finishFoldersIf(func(Path) bool { return true }) }

func (d *downloader) finishFoldersIf(complete func(Path) bool) {
	cursor := folderCursor{root: d.root}
	defer cursor.close()
	// Backwards, a folder comes after all that it holds.
	for _, f := range slices.Backward(d.unfinished) {
		if !complete(f.rel) {
			continue
		}
		if err := d.finishFolder(&cursor, f); err != nil {
			d.fail(f, err)
		}
		f.state.end(fileDone)
	}
	d.unfinished = slices.DeleteFunc(d.unfinished, func(f *incomingFile) bool { return !f.state.is(fileWanted) })
}

func (d *downloader) finishFolder(cursor *folderCursor, f *incomingFile) error {
	fd, err := cursor.enter(f.rel)
	if err != nil {
		return err
	}
	var st unix.Stat_t
	if err := statOpen(fd, &st); err != nil {
		return err
	}
	switch {
	case f.rel == "" && len(d.strangers) > 0:
		if permissionsOf(&st) == d.rootMode {
			return nil
		}
		err = unix.Fchmod(fd, d.rootMode)
	case !runningAsRoot() && int(st.Uid) != os.Geteuid():
		return nil // Only its owner could change it.
	default:
		err = restoreDetails(fd, fd, ".", &st, &f.FileInfo)
	}
	if err != nil {
		return err
	}
	return d.syncer.persist(fd, &st)
}
