package metadb

import (
	"strings"

	"github.com/gems-archive/gems/client"
)

func (r *Reader) streams(where string, args ...any) (streams []client.Stream) {
	var summary string
	r.each(`SELECT summary FROM streams WHERE `+where+` ORDER BY name`, args, func() {
		streams = append(streams, decode[client.Stream](r, summary))
	}, &summary)
	return streams
}

// Streams lists the streams at and below a path by name, as they were last noted.
func (r *Reader) Streams(under client.Path) []client.Stream {
	from, to := inside(under)
	return r.streams(`name = ? OR name >= ? AND name < ?`, under, from, to)
}

// StreamsAt finds the streams among some folders.
func (r *Reader) StreamsAt(folders []client.Path) map[client.Path]client.Stream {
	found := map[client.Path]client.Stream{}
	if scalar[bool](r, `SELECT EXISTS (SELECT 1 FROM streams)`) {
		inChunks(folders, pathArg, func(marks string, args []any) {
			for _, s := range r.streams(`name IN (`+marks+`)`, args...) {
				found[s.Name] = s
			}
		})
	}
	return found
}

// StreamFiled returns what SaveStream was last given for a stream, or nil.
func (r *Reader) StreamFiled(name client.Path) []byte {
	return scalar[[]byte](r, `SELECT filed FROM streams WHERE name = ?`, name)
}

// SaveStream records a stream with what its files say.
func (tx *Tx) SaveStream(s client.Stream, filed []byte) {
	tx.exec(`INSERT INTO streams VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET summary = excluded.summary, filed = excluded.filed`, s.Name, tx.encode(s), filed)
}

// NoteStream brings the summary of a recorded stream up to date.
func (tx *Tx) NoteStream(s client.Stream) {
	tx.exec(`UPDATE streams SET summary = ? WHERE name = ? AND summary ->> 'id' = ?`, tx.encode(s), s.Name, s.ID)
}

// RemoveStream forgets a stream.
func (tx *Tx) RemoveStream(name client.Path) { tx.exec(`DELETE FROM streams WHERE name = ?`, name) }

// LiveFrom returns the first live records from one path up to, but without, another.
func (r *Reader) LiveFrom(from, to client.Path, limit int) []Record {
	return r.records(nil, `path >= ? AND path < ? AND +shelf = 0 ORDER BY path LIMIT ?`, from, to, limit)
}

// LastLive finds the last live record from one path up to, but without, another.
func (r *Reader) LastLive(from, to client.Path) (Record, bool) {
	return firstOf(r.records(nil, `path >= ? AND path < ? AND +shelf = 0 ORDER BY path DESC LIMIT 1`, from, to))
}

// RecordsAt lists the records at one path: live, in the trash and earlier versions, the latest first.
func (r *Reader) RecordsAt(path client.Path) []Record {
	return r.records(nil, `path = ? AND +shelf < 3 ORDER BY shelf > 0, id DESC`, path)
}

// LiveEndingIn lists the paths of the live files that end in a text with a slash in it. It reads a row for each folder.
func (r *Reader) LiveEndingIn(suffix client.Path) []client.Path {
	name := suffix.Base()
	folder := []byte(strings.TrimSuffix(string(suffix), name))
	return column[client.Path](r, `SELECT path FROM folders CROSS JOIN files ON path = prefix || ?
		WHERE substr(CAST(prefix AS BLOB), ?) = ? AND shelf = 0 AND kind != 2`, name, -len(folder), folder)
}
