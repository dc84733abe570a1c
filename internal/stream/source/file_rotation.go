package source

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// sibling is a file in the folder of the one that is followed.
type sibling struct {
	os.FileInfo
	path string
	// suffix is what rotation added to the name, such as 2 or 2027-01-04, if it did.
	suffix string
}

// siblings lists the file at the path, and those that may be earlier states of it.
func (t *tail) siblings() (found []sibling) {
	folder, base := filepath.Split(t.Path)
	if info, err := os.Stat(t.Path); err == nil {
		found = append(found, sibling{FileInfo: info, path: t.Path})
	}
	entries, _ := os.ReadDir(cmp.Or(folder, ".")) // without them, the caller tells of a loss
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || !info.Mode().IsRegular() || entry.Name() == base {
			continue
		}
		s := sibling{FileInfo: info, path: folder + entry.Name()}
		added, extends := strings.CutPrefix(entry.Name(), base)
		if extends && len(added) > 1 && strings.ContainsAny(added[:1], "._-") && strings.Trim(added, "0123456789._-:T") == "" {
			s.suffix = added[1:]
		}
		if extends || inode(info) == t.seen.Inode {
			found = append(found, s)
		}
	}
	return found
}

// find opens the file that has what was read so far. One with the same inode goes
// first, as a new file may begin with the same header.
func (t *tail) find() *os.File {
	candidates := t.siblings()
	if same := slices.IndexFunc(candidates, func(s sibling) bool { return inode(s) == t.seen.Inode }); same > 0 {
		candidates[0], candidates[same] = candidates[same], candidates[0]
	}
	for _, s := range candidates {
		// An older rotation with the same start has been published already.
		if s.path != t.Path && inode(s) != t.seen.Inode && s.ModTime().UnixNano() < t.seen.Changed {
			continue
		}
		if file, err := openRegular(s.path); err == nil {
			if same, _ := t.seen.matches(file); same {
				return file
			}
			_ = file.Close()
		}
	}
	return nil
}

// successor is the oldest file that was rotated after the one that was read last, or else the path itself.
func (t *tail) successor() string {
	// If it was truncated in place, a copy beside it has only what was read already.
	if current, err := os.Stat(t.Path); t.seen.Changed == 0 || err == nil && inode(current) == t.seen.Inode {
		return t.Path
	}
	rotated := slices.DeleteFunc(t.siblings(), func(s sibling) bool {
		return s.path == t.Path || s.Size() == 0 || s.ModTime().UnixNano() < t.seen.Changed
	})
	slices.SortFunc(rotated, func(a, b sibling) int {
		return cmp.Or(a.ModTime().Compare(b.ModTime()), rotationOrder(a.suffix, b.suffix))
	})
	if last := slices.IndexFunc(rotated, func(s sibling) bool { return inode(s) == t.seen.Inode }); last >= 0 {
		rotated = rotated[last+1:]
	} else {
		rotated = slices.DeleteFunc(rotated, func(s sibling) bool { return s.ModTime().UnixNano() == t.seen.Changed })
	}
	for _, s := range rotated {
		if s.suffix != "" {
			return s.path
		}
		t.out.Notice("%q is newer than what was read last, and is not published: only plain files with a number or a date added count as rotated.", s.path)
	}
	return t.Path
}

// rotationOrder puts the older first: the higher count, or the earlier date.
func rotationOrder(a, b string) int {
	if max(len(a), len(b)) < len("2027") {
		return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(b, a))
	}
	return cmp.Compare(a, b)
}
