package journal

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
)

// ErrNewer marks an intact entry in a format that this release cannot read.
var ErrNewer = errors.New("was written by a newer release; upgrade gems")

type recordType string

const (
	headerType  recordType = "entry"
	packType    recordType = "pack"
	fileType    recordType = "file"
	removalType recordType = "removal"
	setupType   recordType = "setup"
)

type line[T any] struct {
	Type   recordType `json:"type"`
	Record T          `json:",embed"`
}

type removal struct {
	ID client.FileID `json:"id"`
}

// Encode returns the entry's bytes.
func (e *Entry) Encode() ([]byte, error) {
	out := bytes.NewBuffer(make([]byte, 0, 1024+400*len(e.Files)))
	encoder := jsontext.NewEncoder(out)
	removals := make([]removal, len(e.Removals))
	for i, id := range e.Removals {
		removals[i].ID = id
	}
	err := errors.Join(write(encoder, headerType, e.Header), write(encoder, packType, e.Packs...),
		write(encoder, fileType, e.Files...), write(encoder, removalType, removals...))
	if err == nil && e.Setup != nil {
		err = write(encoder, setupType, *e.Setup)
	}
	if err == nil && out.Len() > blob.MaxSize {
		err = fmt.Errorf("it would have %d bytes and the limit is %d", out.Len(), blob.MaxSize)
	}
	return out.Bytes(), err
}

func write[T any](encoder *jsontext.Encoder, kind recordType, records ...T) error {
	next := &line[T]{Type: kind}
	for _, next.Record = range records {
		if err := json.MarshalEncode(encoder, next); err != nil {
			return err
		}
	}
	return nil
}

// Decode reads and checks the entry of this name. The caller has checked its hash.
func Decode(name Name, data []byte) (*Entry, error) {
	e := &Entry{}
	packs := map[blob.Hash]int64{}
	number := 0
	for text := range bytes.Lines(data) {
		number++
		if err := e.decodeLine(text, number == 1, packs); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	if e.Version != name.Version {
		return nil, errors.New("its header does not match its name")
	}
	ids := slices.Clone(e.Removals)
	for i := range e.Files {
		ids = append(ids, e.Files[i].ID)
	}
	if slices.Sort(ids); len(ids) > 0 && ids[0] <= 0 || len(slices.Compact(ids)) < len(ids) {
		return nil, errors.New("each of its records needs an id of its own")
	}
	return e, nil
}

func (e *Entry) decodeLine(text []byte, first bool, packs map[blob.Hash]int64) error {
	head := line[struct{}]{Type: fileType}
	// Nearly every line is a file, and this saves parsing it twice.
	if !bytes.HasPrefix(text, []byte(`{"type":"file",`)) {
		head.Type = ""
		if err := json.Unmarshal(text, &head); err != nil {
			return err
		}
	}
	if first != (head.Type == headerType) {
		return errors.New("an entry has one header, on its first line")
	}
	switch head.Type {
	case headerType:
		return e.decode(text)
	case packType:
		var p Pack
		if err := json.Unmarshal(text, &p); err != nil {
			return err
		}
		if p.Blob.IsZero() || p.Size <= 0 || p.Size > blob.MaxSize {
			return errors.New("a pack needs a hash and a size of at most 64 MiB")
		}
		packs[p.Blob] = p.Size
		e.Packs = append(e.Packs, p)
	case fileType:
		e.Files = append(e.Files, File{})
		f := &e.Files[len(e.Files)-1]
		if err := json.Unmarshal(text, f); err != nil {
			return err
		}
		if e.Rule == "" {
			return errors.New("a file needs an entry with a rule")
		}
		return f.validate(packs)
	case removalType:
		var r removal
		if err := json.Unmarshal(text, &r); err != nil {
			return err
		}
		e.Removals = append(e.Removals, r.ID)
	case setupType:
		e.Setup = &Setup{}
		if err := json.Unmarshal(text, e.Setup); err != nil {
			return err
		}
		if e.Setup.Config.Kind() != '{' {
			return errors.New("a setup needs a configuration")
		}
	case "":
		return errors.New("a record needs a type")
	default:
		e.Unknown = string(head.Type)
	}
	return nil
}

func (h *Header) decode(text []byte) error {
	var version struct {
		Format int `json:"format"`
	}
	if json.Unmarshal(text, &version) == nil && version.Format > wideFormat {
		return fmt.Errorf("format %d %w", version.Format, ErrNewer)
	}
	if err := json.Unmarshal(text, h); err != nil {
		return err
	}
	if h.Format < 1 {
		return errors.New("its header names no format")
	}
	for _, s := range h.Replaces {
		if s.First > s.Last || s.Epoch > h.Epoch || s.Epoch == h.Epoch && s.Last >= h.Seq {
			return errors.New("an entry can only replace earlier ones")
		}
	}
	h.Replaces = Merge(h.Replaces)
	return nil
}

// CheckInfo refuses what a record could not hold.
func CheckInfo(f client.FileInfo) error {
	switch {
	case f.Kind != client.KindFile && f.Kind != client.KindLink && f.Kind != client.KindFolder:
		return fmt.Errorf("%.40q is not a kind of file", f.Kind)
	case f.Size < 0 || f.Size > client.MaxFileSize:
		return fmt.Errorf("it has %d bytes and the limit is 8 TiB; split it", f.Size)
	case f.Kind != client.KindFile && f.Size != 0, f.Kind != client.KindLink && f.Target != "", f.Mode > 0o7777, len(f.Target) > client.MaxPathLength:
		return errors.New("its size, mode or target is impossible")
	case f.MTime.UTC().Year() < 0 || f.MTime.UTC().Year() > 9999:
		return errors.New("its time is outside the years 0 to 9999; touch it")
	}
	return f.Path.Validate()
}

func (f *File) validate(packs map[blob.Hash]int64) error {
	if err := CheckInfo(f.FileInfo); err != nil {
		return err
	}
	if min(f.Copies, f.Floor) < 0 || max(f.Copies, f.Floor) > math.MaxUint8 ||
		f.Shelf != client.Live && f.Shelf != client.Trash && f.Shelf != client.Version && f.Shelf != client.Recipes {
		return errors.New("a file has an impossible count or shelf")
	}
	if len(f.Sites) > math.MaxUint8 || slices.ContainsFunc(f.Sites, func(site string) bool { return site == "" || strings.Contains(site, "\n") }) {
		return errors.New("a file has impossible sites")
	}
	if err := f.validateRecipe(); err != nil || f.Evicted {
		return err
	}
	var total int64
	for _, x := range f.Extents {
		room := int64(blob.MaxSize)
		if x.Packed() {
			room = packs[x.Blob] - x.Offset
		}
		if x.Blob.IsZero() || x.Offset < 0 || x.Length <= 0 || x.Length > room || x.Packed() && len(f.Extents) > 1 {
			return errors.New("an extent lies outside its blob")
		}
		total += x.Length
	}
	if total != f.Size {
		return errors.New("a file's extents do not add up to its size")
	}
	return nil
}
