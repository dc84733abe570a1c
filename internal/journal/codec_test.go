package journal

import (
	"bytes"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
)

var (
	someName = Name{Version: Version{Epoch: 3, Seq: 500}}
	someHash = rapid.Custom(func(t *rapid.T) blob.Hash { return blob.Sum([]byte{rapid.Byte().Draw(t, "seed")}) })
	someTime = rapid.Custom(func(t *rapid.T) time.Time {
		return time.Unix(rapid.Int64Range(-6e10, 2e11).Draw(t, "seconds"), rapid.Int64Range(0, 1e9-1).Draw(t, "nanoseconds")).UTC()
	})
	somePath = rapid.Map(rapid.SliceOfN(rapid.OneOf(rapid.Byte(), rapid.SampledFrom([]byte(`/%\"a0 `+"\n"))), 1, 20),
		func(b []byte) client.Path { return client.Path(b) }).Filter(func(p client.Path) bool { return p.Validate() == nil })
	someSpans = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Span {
		first := rapid.Int64Range(1, 30).Draw(t, "first")
		return Span{Epoch: rapid.Int64Range(1, 3).Draw(t, "epoch"), First: first, Last: first + rapid.Int64Range(0, 5).Draw(t, "more")}
	}), 0, 8)
	someEntry = rapid.Custom(drawEntry)
)

func drawEntry(t *rapid.T) *Entry {
	pack := Pack{Blob: blob.Sum(nil), Size: blob.TargetSize, Rules: []string{"raw"}}
	e := &Entry{
		Header: Header{Format: Format, Archive: "archive", Version: someName.Version, Time: someTime.Draw(t, "time"), Rule: "raw", Replaces: Merge(someSpans.Draw(t, "replaces"))},
		Packs:  []Pack{pack},
	}
	for i := range rapid.IntRange(0, 4).Draw(t, "files") {
		f := File{
			ID: client.FileID(rapid.Int64Range(1, 1<<59).Draw(t, "id")<<3 + int64(i)), Copies: rapid.IntRange(0, 5).Draw(t, "copies"), Added: someTime.Draw(t, "added"),
			Shelf: rapid.SampledFrom([]client.Shelf{client.Live, client.Trash, client.Version}).Draw(t, "shelf"), Retired: someTime.Draw(t, "retired"),
			FileInfo: client.FileInfo{
				Path: somePath.Draw(t, "path"), Kind: client.KindFile, Mode: rapid.Uint32Max(0o7777).Draw(t, "mode"),
				UID: rapid.Uint32().Draw(t, "uid"), GID: rapid.Uint32().Draw(t, "gid"), MTime: someTime.Draw(t, "mtime"),
			},
		}
		switch rapid.IntRange(0, 3).Draw(t, "shape") {
		case 0:
			f.Kind = client.KindFolder
		case 1:
			f.Kind, f.Target = client.KindLink, "../"+somePath.Draw(t, "target")
		case 2:
			f.Extents = []Extent{{Blob: pack.Blob, Offset: 512, Length: rapid.Int64Range(1, blob.PackBelow).Draw(t, "length")}}
		default:
			for _, hash := range rapid.SliceOfN(someHash, 0, 3).Draw(t, "segments") {
				f.Extents = append(f.Extents, Extent{Blob: hash, Length: blob.TargetSize})
			}
		}
		for _, x := range f.Extents {
			f.Size, f.SHA256 = f.Size+x.Length, x.Blob
		}
		e.Files = append(e.Files, f)
	}
	if rapid.Bool().Draw(t, "more") {
		e.Removals = []client.FileID{client.FileID(rapid.Int64Range(1, 7).Draw(t, "removal"))}
		e.Setup = &Setup{Config: []byte(`{"stores":[]}`), Stores: []Store{{Name: "nas", ID: "id", Site: "lab", Draining: true}}, Forgotten: []string{"old"}}
	}
	return e
}

func TestEntryRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		entry := someEntry.Draw(t, "entry")
		data, err := entry.Encode()
		if err != nil {
			t.Fatal(err)
		}
		if back, err := Decode(someName, data); err != nil || !reflect.DeepEqual(back, entry) {
			t.Fatalf("%s came back as %+v, %v", data, back, err)
		}
	})
}

const (
	headerLine = `{"type":"entry","format":1,"archive":"a","epoch":3,"seq":500,"time":"2026-01-01T00:00:00Z","rule":"raw"}` + "\n"
	hashText   = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	packLine   = `{"type":"pack","blob":"` + hashText + `","size":2048,"rules":["raw"]}` + "\n"
	fileLine   = `{"type":"file","id":"1f","path":"a/b","kind":"file","size":5,"mode":420,"extents":[{"blob":"` + hashText + `","offset":512,"length":5}]}` + "\n"
	validEntry = headerLine + packLine + fileLine
)

func TestDecodeRefuses(t *testing.T) {
	if _, err := Decode(someName, []byte(validEntry)); err != nil {
		t.Fatal(err)
	}
	for name, edit := range map[string][2]string{
		"nothing":                      {validEntry, ""},
		"no header":                    {headerLine, ""},
		"two headers":                  {packLine, headerLine + packLine},
		"another version":              {`"seq":500`, `"seq":501`},
		"no format":                    {`"format":1,`, ``},
		"replacing itself":             {`"rule":"raw"`, `"rule":"raw","replaces":[{"epoch":3,"first":1,"last":500}]`},
		"a file without a rule":        {`,"rule":"raw"`, ``},
		"a path that escapes":          {`a/b`, `../b`},
		"an absolute path":             {`a/b`, `/etc/b`},
		"an undescribed pack":          {packLine, ""},
		"an oversized pack":            {`2048`, `67108865`},
		"a member past its pack":       {`"offset":512`, `"offset":2044`},
		"a member at a vast offset":    {`"offset":512`, `"offset":9223372036854775807`},
		"a wrong size":                 {`"size":5`, `"size":6`},
		"an unknown shelf":             {`"mode"`, `"shelf":"attic","mode"`},
		"a target on a file":           {`"mode"`, `"target":"x","mode"`},
		"one id twice":                 {fileLine, fileLine + fileLine},
		"a file that is also removed":  {fileLine, fileLine + `{"type":"removal","id":"1f"}` + "\n"},
		"a removal without an id":      {fileLine, `{"type":"removal"}` + "\n"},
		"a record without a type":      {fileLine, "{}\n"},
		"a line that is cut":           {fileLine, fileLine[:40]},
		"a setup without its contents": {fileLine, `{"type":"setup"}` + "\n"},
	} {
		if _, err := Decode(someName, []byte(strings.Replace(validEntry, edit[0], edit[1], 1))); err == nil {
			t.Errorf("an entry with %s was accepted", name)
		}
	}
}

func TestDecodeLooksAhead(t *testing.T) {
	if _, err := Decode(someName, []byte(`{"type":"entry","format":4,"epoch":"other"}`)); !errors.Is(err, ErrNewer) {
		t.Errorf("a newer format gave %v", err)
	}
	if e, err := Decode(someName, []byte(validEntry+`{"type":"pin"}`)); err != nil || e.Unknown != "pin" || len(e.Files) != 1 {
		t.Errorf("an unknown record gave %+v, %v", e, err)
	}
}

// FuzzDecode checks that whatever is accepted is safe to apply, and can be written again.
func FuzzDecode(f *testing.F) {
	f.Add([]byte(validEntry))
	for seed := range 8 {
		data, _ := someEntry.Example(seed).Encode()
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		entry, err := Decode(someName, data)
		if err != nil {
			return
		}
		for _, file := range entry.Files {
			if strings.Contains("/"+string(file.Path)+"/", "/../") || file.Path[0] == '/' {
				t.Fatalf("the path %q was accepted", file.Path)
			}
		}
		first, err := entry.Encode()
		if err != nil {
			t.Fatal(err)
		}
		if entry, err = Decode(someName, first); err != nil {
			t.Fatalf("%s: %v", first, err)
		}
		if second, err := entry.Encode(); err != nil || !bytes.Equal(first, second) {
			t.Fatalf("%s became %s, %v", first, second, err)
		}
	})
}
