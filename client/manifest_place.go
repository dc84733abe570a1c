package client

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// To find what a list's names are relative to, anchorSample of them are looked for,
// or up to anchorPatience while none has turned up.
const (
	anchorSample   = 1000
	anchorPatience = 100_000
)

// listedSource is what a put reads: a folder, or the single file in it.
type listedSource struct{ folder, single string }

// place returns where an absolute path lies in the source.
func (s listedSource) place(path string) (Path, bool) {
	rel, inside := strings.CutPrefix(path, strings.TrimSuffix(s.folder, "/")+"/")
	return Path(rel), inside && rel != "" && (s.single == "" || rel == s.single)
}

func (s listedSource) has(rel Path) bool {
	_, err := os.Lstat(filepath.Join(s.folder, string(rel)))
	return err == nil
}

// anchor says what a list's names mean: without their first drop parts, they lie in folder.
type anchor struct {
	folder string
	drop   int
}

func (a anchor) resolve(name string) string {
	if name = filepath.Clean(name); a.drop > 0 {
		parts := strings.SplitAfterN(name, "/", a.drop+1)
		name = parts[len(parts)-1]
	}
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(a.folder, name)
}

// spellings are the names that a line may stand for, the most exact first. Lists
// come from Windows and macOS too, and through editors.
func (l *checksumList) spellings(name string) []string {
	names := []string{name}
	if l.inBag && strings.Contains(name, "%") {
		names = []string{bagUnescaper.Replace(name), laxBagUnescaper.Replace(name), name}
	}
	tidy := windowsSlashes(strings.TrimSpace(names[0]))
	return slices.Compact(append(names, tidy, norm.NFC.String(tidy), norm.NFD.String(tidy)))
}

func windowsSlashes(name string) string { return strings.ReplaceAll(name, `\`, "/") }

// locate returns the first spelling that exists in the source, or else the first of all.
func (l *checksumList) locate(source listedSource, a anchor, name string) (Path, bool) {
	names := l.spellings(name)
	if len(names) > 1 {
		for _, name := range names {
			if rel, inside := source.place(a.resolve(name)); inside && source.has(rel) {
				return rel, true
			}
		}
	}
	return source.place(a.resolve(names[0]))
}

// findAnchor picks the reading under which most of the names exist. They may start in
// the list's folder, in the source, or above it, where the list was made. A wrong pick
// can only keep files out, since each must still have its checksum.
func (l *checksumList) findAnchor(source listedSource) (best anchor, found bool) {
	best = anchor{folder: l.folder}
	if l.inBag && isBag(l.folder) && strings.HasPrefix(source.folder+"/", l.folder+"/") {
		return best, true
	}
	anchors := []anchor{best, {folder: source.folder}}
	for drop := range l.sharedDepth() {
		anchors = append(anchors, anchor{source.folder, drop + 1})
	}
	most := 0
	for _, a := range slices.Compact(anchors) {
		tried, existing := 0, 0
		for i := 0; i < len(l.lines) && (tried < anchorSample || existing == 0 && tried < anchorPatience); i++ {
			if rel, inside := l.locate(source, a, l.lines[i].name); inside {
				if tried++; source.has(rel) {
					existing++
				}
			}
		}
		if existing > most {
			best, most = a, existing
		}
		if most >= min(len(l.lines), anchorSample) {
			break
		}
	}
	return best, most > 0 || len(l.lines) == 0
}

// sharedDepth counts the folders that every name starts with, the root among them.
func (l *checksumList) sharedDepth() int {
	var shared string
	for i, line := range l.lines {
		name := filepath.Clean(windowsSlashes(line.name))
		if i == 0 {
			shared, _ = filepath.Split(name)
		}
		for !strings.HasPrefix(name, shared) {
			shared, _ = filepath.Split(strings.TrimSuffix(shared, "/"))
		}
	}
	return strings.Count(shared, "/")
}
