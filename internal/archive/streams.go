package archive

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/metadb"
)

const (
	// StreamNotes is the folder inside a stream's that has its definition and its indexes.
	StreamNotes = ".gems-stream"
	// PositionDigits is the width of the position that names a sealed file.
	PositionDigits = 16
)

// SealedSuffixes end the names of sealed files.
var SealedSuffixes = map[client.StreamFormat]string{client.FormatLines: ".txt", client.FormatJSON: ".jsonl", client.FormatBytes: ".bin"}

// IsSealedName reports whether a name in a stream's folder is that of a sealed file.
func IsSealedName(name string, format client.StreamFormat) bool {
	digits, fits := strings.CutSuffix(name, SealedSuffixes[format])
	return fits && len(digits) == PositionDigits && strings.Trim(digits, "0123456789") == ""
}

// owners has the streams around some paths. Only a stream itself writes its sealed files and its notes.
type owners map[client.Path]client.Stream

// of finds the stream that a path is kept for.
func (o owners) of(path client.Path) (client.Stream, bool) {
	for ; len(o) > 0 && path != ""; path = path.Parent() {
		if s, found := o[path.Parent()]; found && (path.Base() == StreamNotes || IsSealedName(path.Base(), s.Format)) {
			return s, true
		}
	}
	return client.Stream{}, false
}

// refusal says why a path cannot be written, or is empty. What the stream itself added may come back from the trash.
func (o owners) refusal(path client.Path, added time.Time) string {
	if s, owned := o.of(path); owned && !added.After(s.Created) {
		return fmt.Sprintf("only the stream %q writes to this path; choose another", s.Name)
	}
	return ""
}

// checkLeaving refuses to take a stream's folder or its notes away. Sealed files may go to the
// trash, where a reader is told to look for them, but not to another name.
func (a *Archive) checkLeaving(ctx context.Context, path client.Path, toTrash bool) error {
	var folders []client.Path
	for up := path.Parent(); up != ""; up = up.Parent() {
		folders = append(folders, up)
	}
	var inside []client.Stream
	var around owners
	if err := a.DB.View(ctx, func(r *metadb.Reader) { inside, around = r.Streams(path), r.StreamsAt(folders) }); err != nil {
		return err
	}
	if s, owned := around.of(path); owned && (!toTrash || !IsSealedName(path.Base(), s.Format)) {
		inside = append(inside, s)
	}
	if len(inside) > 0 {
		return client.Errorf(client.CodeUsage, "the stream %q needs what is at %q; end it first with `gemsctl stream rm`, which keeps its files", inside[0].Name, path)
	}
	return nil
}
