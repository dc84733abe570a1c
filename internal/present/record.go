package present

import (
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/gems-archive/gems/client"
)

// Record has one of Record, Text, Bytes and Saved, or only File if the record is too large to print.
type Record struct {
	Position int64          `json:"position"`
	Time     time.Time      `json:"time"`
	Name     string         `json:"name,omitzero"`
	Landmark bool           `json:"landmark,omitzero"`
	Reduced  bool           `json:"reduced,omitzero"`
	File     client.Path    `json:"file,omitzero"`
	Record   jsontext.Value `json:"record,omitzero"`
	Text     *string        `json:"text,omitzero"`
	Bytes    []byte         `json:"bytes,omitzero"`
	Saved    string         `json:"saved,omitzero"`
}

// Annotate gives a record its JSON form. saved is where its bytes were written, if they were.
func Annotate(format client.StreamFormat, r *client.Record, saved string) Record {
	a := Record{Position: r.Position, Time: r.Time.UTC(), Name: r.Name, Landmark: r.Landmark, Reduced: r.Reduced, Saved: saved}
	if r.File != nil {
		a.File = r.File.Path
	}
	switch {
	case saved != "" || r.Unloaded():
	case format == client.FormatJSON && jsontext.Value(r.Data).IsValid():
		a.Record = r.Data
	case format != client.FormatBytes && utf8.Valid(r.Data):
		a.Text = new(string(r.Data))
	default:
		a.Bytes = append([]byte{}, r.Data...)
	}
	return a
}
