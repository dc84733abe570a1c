package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
)

// ManifestReport says how a put's files compared with its lists. Those that
// disagree, are missing, or were left out as unlisted are named in its Failed.
type ManifestReport struct {
	// Listed counts the files in the source that the lists name, and is the sum of the next four.
	Listed     int64 `json:"listed"`
	Matched    int64 `json:"matched"`
	Mismatched int64 `json:"mismatched"`
	Missing    int64 `json:"missing"`
	// Unread files are excluded, too young, links or unreadable, or the put stopped before them.
	Unread int64 `json:"unread"`
	// Unlisted files need a line and have none. Exempt ones need none: lists, links and a bag's description.
	Unlisted int64 `json:"unlisted"`
	Exempt   int64 `json:"exempt"`
	// Outside counts the lines for files that are not in the source.
	Outside int64 `json:"outside"`
	// Unchecked names the unlisted files that StoreUnlisted let through.
	Unchecked     []FileError `json:"unchecked,omitempty"`
	MoreUnchecked int64       `json:"more_unchecked,omitzero"`
}

var (
	errUnlisted   = errors.New("is in no list, so nothing vouches for it; exclude it, or use --store-unlisted")
	errListedLink = errors.New("is listed, but is a link, and gems would keep only the link; put the file itself in its place")
)

// manifest holds a put's files to their lists of checksums. A nil one lets all pass.
type manifest struct {
	source listedSource
	// root is the put's path in the archive.
	root  Path
	files map[Path]*listedFile
	// lists are the absolute paths of the lists, and bags those of the bags. Neither
	// a list nor a bag's own description has to be listed.
	lists         map[string]bool
	bags          map[string]bool
	storeUnlisted bool

	// report and each file's met belong to the walk, until that has ended.
	report    ManifestReport
	unchecked fileErrors
}

type listedFile struct {
	sums []checksum
	met  bool
	// A file may be read twice, and can then have done both.
	agreed, disagreed atomic.Bool
}

// readManifest reads the lists for a put of src, whose walk is w. With no lists it returns nil.
func readManifest(ctx context.Context, w *treeWalk, src string, opts UploadOptions) (*manifest, error) {
	if len(opts.Manifests) == 0 {
		return nil, nil
	}
	m := &manifest{
		source: listedSource{folder: realFolder(src)}, root: w.path, storeUnlisted: opts.StoreUnlisted,
		files: map[Path]*listedFile{}, lists: map[string]bool{}, bags: map[string]bool{},
	}
	if w.single != "" {
		m.source = listedSource{realFolder(filepath.Dir(src)), w.single}
	}
	for _, named := range opts.Manifests {
		lists, err := findLists(named)
		if err != nil {
			return nil, err
		}
		for _, l := range lists {
			if err := m.add(ctx, l, src); err != nil {
				return nil, err
			}
		}
	}
	m.report.Listed = int64(len(m.files))
	return m, nil
}

func (m *manifest) add(ctx context.Context, l *checksumList, src string) error {
	if err := l.read(ctx); err != nil {
		return err
	}
	m.lists[filepath.Join(l.folder, filepath.Base(l.file))] = true
	if l.inBag && isBag(l.folder) {
		m.bags[l.folder] = true
	}
	a, found := l.findAnchor(m.source)
	if !found && !strings.HasPrefix(filepath.Base(l.file), "tagmanifest-") {
		return Errorf(CodeUsage, "none of the files that %q lists, such as %.200q, is in %q; check that the list is for this data", l.file, l.lines[0].name, src)
	}
	for _, line := range l.lines {
		rel, inside := l.locate(m.source, a, line.name)
		if !inside {
			m.report.Outside++
			continue
		}
		f := cmp.Or(m.files[rel], &listedFile{})
		switch same := slices.IndexFunc(f.sums, func(c checksum) bool { return c.algorithm == line.algorithm }); {
		case same < 0:
			f.sums, m.files[rel] = append(f.sums, line.checksum), f
		case f.sums[same] != line.checksum:
			return Errorf(CodeUsage, "line %d of %q gives %.200q another checksum than an earlier line does; remove the wrong one", line.number, l.file, line.name)
		}
	}
	return nil
}

// vet is called once for all that the walk finds, and sets err on what may not go on.
func (m *manifest) vet(f *localFile) {
	if m == nil || f.Kind == KindFolder {
		return
	}
	listed := m.files[f.rel]
	if listed != nil {
		listed.met = true
	}
	switch {
	case f.err != nil:
	case listed != nil && f.Kind == KindLink:
		f.err = errListedLink
	case listed != nil && f.Size == 0:
		f.err = m.begin(f.rel).verdict() // The archive may take it as held without having it read.
	case listed != nil:
	case f.Kind == KindLink || m.describes(f.rel):
		m.report.Exempt++
	case m.storeUnlisted:
		m.report.Unlisted++
		m.unchecked.add(f.Path, "is in no list")
	default:
		m.report.Unlisted++
		f.err = errUnlisted
	}
}

// describes reports whether rel is a list, or lies in a bag beside its payload.
func (m *manifest) describes(rel Path) bool {
	path := filepath.Join(m.source.folder, string(rel))
	for bag := range m.bags {
		if strings.HasPrefix(path, bag+"/") && !strings.HasPrefix(path, bag+"/"+bagPayload+"/") {
			return true
		}
	}
	return m.lists[path]
}

// nameMissing fails the listed files that a whole walk has not met.
func (m *manifest) nameMissing(w *treeWalk) {
	if m == nil {
		return
	}
	var unmet []Path
	for rel, f := range m.files {
		if !f.met {
			unmet = append(unmet, rel)
		}
	}
	slices.Sort(unmet)
	for _, rel := range unmet {
		excluded := w.exclude.match(rel, KindFile)
		for folder := rel.Parent(); folder != "" && !excluded; folder = folder.Parent() {
			excluded = w.exclude.match(folder, KindFolder)
		}
		if !excluded {
			m.report.Missing++
			w.failed.add(m.root.Join(rel), "is listed, but was not found; fetch it again from the sender")
		}
	}
}

func (m *manifest) finish() *ManifestReport {
	if m == nil {
		return nil
	}
	r := m.report
	for _, f := range m.files {
		if f.disagreed.Load() {
			r.Mismatched++
		} else if f.agreed.Load() {
			r.Matched++
		}
	}
	r.Unread = r.Listed - r.Matched - r.Mismatched - r.Missing
	r.Unchecked, r.MoreUnchecked = m.unchecked.sorted()
	return &r
}

// listCheck compares one reading of a file with its lists. A nil one lets all pass.
type listCheck struct {
	*listedFile
	hashes []hash.Hash
}

// begin returns nil for a file that is not listed.
func (m *manifest) begin(rel Path) *listCheck {
	if m == nil || m.files[rel] == nil {
		return nil
	}
	c := &listCheck{listedFile: m.files[rel]}
	for _, listed := range c.sums {
		c.hashes = append(c.hashes, listed.algorithm.New())
	}
	return c
}

func (c *listCheck) see(part []byte) {
	if c != nil {
		for _, h := range c.hashes {
			h.Write(part)
		}
	}
}

// verdict is called once, when the whole file has been seen.
func (c *listCheck) verdict() error {
	if c == nil {
		return nil
	}
	for i, listed := range c.sums {
		if got := c.hashes[i].Sum(nil); string(got) != listed.sum {
			c.disagreed.Store(true)
			return fmt.Errorf("has the %s %x, but is listed with %x; fetch it again from the sender", listed.algorithm, got, listed.sum)
		}
	}
	c.agreed.Store(true)
	return nil
}

// checkUnsent stands in for the check that sending the files would make, and returns those that pass.
func (m *manifest) checkUnsent(ctx context.Context, w *treeWalk, needed []neededFile) ([]neededFile, error) {
	if m == nil {
		return needed, nil
	}
	var unread []*localFile
	for _, f := range needed {
		if f.SHA256.IsZero() && m.files[f.rel] != nil {
			unread = append(unread, f.localFile)
			w.meter.expect(f.Size)
		}
	}
	_, err := w.hashFiles(ctx, unread, func(*localFile) error { return nil })
	return slices.DeleteFunc(needed, func(f neededFile) bool { return f.err != nil }), err
}
