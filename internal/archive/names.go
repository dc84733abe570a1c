package archive

import (
	"cmp"
	"fmt"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/metadb"
)

// names is the part of the live tree around some paths. It keeps a path from
// being both a file and a folder.
type names struct {
	live map[client.Path]*metadb.Record
	// occupied has the paths with something below them.
	occupied map[client.Path]bool
	streams  owners
}

func namesAround(r *metadb.Reader, count int, at func(i int) *client.FileInfo) names {
	paths, folders := make([]client.Path, 0, count), map[client.Path]bool{}
	for i := range count {
		paths = append(paths, at(i).Path)
		for up := at(i).Path.Parent(); up != "" && !folders[up]; up = up.Parent() {
			folders[up] = true
			paths = append(paths, up)
		}
	}
	n := names{live: r.LiveAt(paths)}
	// Nothing lies below a path whose parent has nothing below it.
	parents := make([]client.Path, 0, len(folders))
	for folder := range folders {
		parents = append(parents, folder)
	}
	n.streams = r.StreamsAt(parents)
	inhabited, vacant := r.Occupied(parents), paths[:0]
	for i := range count {
		if f := at(i); f.Kind != client.KindFolder && n.live[f.Path] == nil && (f.Path.Parent() == "" || inhabited[f.Path.Parent()]) {
			vacant = append(vacant, f.Path)
		}
	}
	n.occupied = r.Occupied(vacant)
	return n
}

// clash says why nothing of this kind can stand at the path, or is empty.
func (n names) clash(f *client.FileInfo) string {
	return cmp.Or(n.streams.refusal(f.Path, time.Time{}), n.clashOfKinds(f))
}

func (n names) clashOfKinds(f *client.FileInfo) string {
	for up := f.Path.Parent(); up != ""; up = up.Parent() {
		if above := n.live[up]; above != nil && above.Kind != client.KindFolder {
			return fmt.Sprintf("the archive has a %s at %q, where a folder is needed; rm or mv that first", above.Kind, up)
		}
	}
	old := n.live[f.Path]
	switch folder := f.Kind == client.KindFolder; {
	case !folder && (n.occupied[f.Path] || old != nil && old.Kind == client.KindFolder):
		return "the archive has a folder at this path; choose a path inside it, or rm or mv it first"
	case folder && old != nil && old.Kind != client.KindFolder:
		return fmt.Sprintf("the archive has a %s at this path; rm or mv it first", old.Kind)
	}
	return ""
}

// inherited is the metadata of the nearest folder around a path that has any.
func (n names) inherited(path client.Path) client.Meta {
	for up := path.Parent(); up != ""; up = up.Parent() {
		if folder := n.live[up]; folder != nil && folder.Meta != "" {
			return folder.Meta
		}
	}
	return ""
}

// take notes that a record stands at its path from now on.
func (n names) take(f *metadb.Record) {
	n.live[f.Path] = f
	for up := f.Path.Parent(); up != "" && !n.occupied[up]; up = up.Parent() {
		n.occupied[up] = true
	}
}

func sameContent(a, b *client.FileInfo) bool {
	return a.Kind == b.Kind && a.Size == b.Size && a.SHA256 == b.SHA256 && a.Target == b.Target
}

// sameDetails reports whether a record needs no change to describe the file.
func sameDetails(old *metadb.Record, f *client.FileInfo, opts client.PutOptions) bool {
	return old.Mode == f.Mode && old.UID == f.UID && old.GID == f.GID && old.MTime.Equal(f.MTime) &&
		(opts.Copies == 0 || opts.Copies == old.Copies) && opts.Meta.Over(old.Meta) == old.Meta
}
