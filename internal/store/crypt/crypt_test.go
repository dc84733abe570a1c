package crypt

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	"pgregory.net/rapid"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/dir"
	"github.com/gems-archive/gems/internal/store/mem"
	"github.com/gems-archive/gems/internal/store/storetest"
)

const name = "blobs/ab/secret-hash"

func newKeyFile(t testing.TB) string {
	text, err := NewKey()
	storetest.Must(t, err)
	file := filepath.Join(t.TempDir(), "key")
	storetest.Must(t, os.WriteFile(file, text, 0o600))
	return file
}

func adopted(t testing.TB, inner store.Store, keyFile string) *Store {
	s := New(inner, keyFile)
	storetest.Adopt(t, s)
	return s
}

func stored(t testing.TB, s *Store, name string) []byte {
	o, err := s.inner.Stat(t.Context(), s.StoredName(name))
	storetest.Must(t, err)
	data := make([]byte, o.Size)
	_, err = s.inner.Read(t.Context(), o.Name, 0, data, store.NoTick)
	storetest.Must(t, err)
	return data
}

func TestConformance(t *testing.T) {
	storetest.Conformance(t, func(t *testing.T) store.Store { return New(dir.New(t.TempDir()), newKeyFile(t)) })
}

func TestAnyRangeOfAnySizeComesBackAndAgeAgrees(t *testing.T) {
	s := adopted(t, mem.New(), newKeyFile(t))
	nearEdge := func(r *rapid.T, label string) int {
		return max(rapid.IntRange(0, 3).Draw(r, label)*chunkSize+rapid.IntRange(-20, 20).Draw(r, label), 0)
	}
	rapid.Check(t, func(r *rapid.T) {
		data := storetest.Data(nearEdge(r, "size")+1, 1)
		storetest.Put(t, s, name, data)
		sealed := stored(t, s, name)
		reader, err := age.Decrypt(bytes.NewReader(sealed), s.proven.Load().identity)
		storetest.Must(t, err)
		if got, err := io.ReadAll(reader); err != nil || !bytes.Equal(got, data) {
			r.Fatalf("age reads %d of %d bytes: %v", len(got), len(data), err)
		}
		size, off := int64(len(sealed)), int64(rapid.IntRange(-20, 20).Draw(r, "off"))
		if size != s.StoredSize(int64(len(data))) || (plainSize(size+off) == int64(len(data))) != (off == 0) {
			r.Fatalf("%d bytes are stored as %d, and %d more count as %d", len(data), size, off, plainSize(size+off))
		}
		offset, p := nearEdge(r, "offset"), make([]byte, nearEdge(r, "length"))
		n, err := s.Read(t.Context(), name, int64(offset), p, store.NoTick)
		if err != nil || !bytes.Equal(p[:n], data[min(offset, len(data)):min(offset+len(p), len(data))]) {
			r.Fatalf("got %d wrong bytes: %v", n, err)
		}
	})
}

func TestDamageIsReportedAndSparesTheRest(t *testing.T) {
	s, data := adopted(t, mem.New(), newKeyFile(t)), storetest.Data(3*chunkSize, 2)
	storetest.Put(t, s, name, data)
	sealed := stored(t, s, name)
	flip := func(at int) []byte {
		damaged := bytes.Clone(sealed)
		damaged[at] ^= 1
		return damaged
	}
	for what, c := range map[string]struct {
		sealed []byte
		intact int
	}{
		"header":       {flip(40), 0},
		"data":         {flip(prefixSize + sealedChunk + 7), len(data) - 1},
		"tag":          {flip(len(sealed) - 1), len(data)},
		"cut at chunk": {sealed[:len(sealed)-sealedChunk], 2 * chunkSize},
		"cut in tag":   {sealed[:prefixSize+sealedChunk+3], chunkSize},
		"header alone": {sealed[:prefixSize], 0},
		"cut header":   {sealed[:9], 0},
		"longer":       {append(bytes.Clone(sealed), 0), len(data)},
	} {
		storetest.Put(t, s.inner, s.StoredName(name), c.sealed)
		p := make([]byte, len(data)+1)
		n, err := s.Read(t.Context(), name, 0, p, store.NoTick)
		intact := 0
		for i := range n {
			if p[i] == data[i] {
				intact++
			}
		}
		if !errors.Is(err, store.ErrDamaged) || intact != c.intact {
			t.Errorf("%s: %d bytes are intact, want %d: %v", what, intact, c.intact, err)
		}
	}
}

func TestRangeFetchesOnlyItsChunks(t *testing.T) {
	s, data := adopted(t, mem.New(), newKeyFile(t)), storetest.Data(40*chunkSize, 3)
	storetest.Put(t, s, name, data)
	sealed := stored(t, s, name)
	sealed[prefixSize]++
	sealed[len(sealed)-1]++
	storetest.Put(t, s.inner, s.StoredName(name), sealed)
	p, fetched := make([]byte, 100), 0
	_, err := s.Read(t.Context(), name, 20*chunkSize+5, p, func(bytes int) error { fetched += bytes; return nil })
	if err != nil || !bytes.Equal(p, data[20*chunkSize+5:][:100]) || fetched != chunkSize {
		t.Fatalf("fetched %d bytes: %v", fetched, err)
	}
}

func TestObjectRewrittenDuringARangeReadIsNotDamaged(t *testing.T) {
	s, data := adopted(t, dir.New(t.TempDir()), newKeyFile(t)), storetest.Data(2*chunkSize, 4)
	storetest.Put(t, s, name, data)
	p, rewritten := make([]byte, chunkSize), false
	_, err := s.Read(t.Context(), name, chunkSize, p, func(int) error {
		if !rewritten {
			rewritten = true
			storetest.Put(t, s, name, data)
		}
		return nil
	})
	if err != nil || !bytes.Equal(p, data[chunkSize:]) {
		t.Fatal("wrong bytes: ", err)
	}
}

func TestOwnerLearnsAndForgesNothing(t *testing.T) {
	s := adopted(t, mem.New(), newKeyFile(t))
	storetest.Put(t, s, name, []byte("secret content"))
	storetest.Put(t, s, "claims/secret-host.here", nil)
	storetest.Must(t, s.inner.List(t.Context(), "", func(o store.Object) error {
		if strings.Contains(o.Name, "secret") || strings.HasPrefix(o.Name, "claims/") && o.Size > 0 {
			t.Errorf("the owner sees %+v", o)
		}
		return nil
	}))
	if bytes.Contains(stored(t, s, name), []byte("secret")) {
		t.Error("the content is in the clear")
	}
	moved, leftover := "journal/"+filepath.Base(s.StoredName(name)), "tmp/x"+store.TempSuffix
	for _, foreign := range []string{"journal/1", moved, "notes/a", leftover} {
		storetest.Put(t, s.inner, foreign, stored(t, s, name))
	}
	storetest.Must(t, s.Delete(t.Context(), leftover))
	storetest.Lists(t, s, "", store.MarkerName, name, "claims/secret-host.here", "journal/1"+foreignMark, moved+foreignMark, "notes/a")
}

func TestWrongOrMissingKeyIsCouldNotAsk(t *testing.T) {
	inner, right := mem.New(), newKeyFile(t)
	storetest.Put(t, adopted(t, inner, right), name, []byte("data"))
	text, err := os.ReadFile(right)
	storetest.Must(t, err)
	other, err := NewKey()
	storetest.Must(t, err)
	file := filepath.Join(t.TempDir(), "key")
	s := New(inner, file)
	for _, c := range [][2]string{{"", "is missing"}, {string(other), "is not the key"}, {string(text) + string(other), "exactly one"}, {string(text[:len(text)-3]), "exactly one"}} {
		if c[0] != "" {
			storetest.Must(t, os.WriteFile(file, []byte(c[0]), 0o600))
		}
		for _, err := range []error{
			storetest.TryRead(t, s, name), storetest.TryRead(t, s, store.MarkerName), storetest.TryStat(t, s, name), storetest.TryList(t, s, ""),
			s.Put(t.Context(), name, storetest.Body(nil)), s.Delete(t.Context(), name),
		} {
			storetest.Fails(t, err, ErrMismatch, c[1])
		}
	}
	storetest.Must(t, os.WriteFile(file, []byte("\uFEFF"+strings.ReplaceAll(string(text), "\n", " \r\n")), 0o600))
	storetest.Holds(t, s, name, []byte("data"))

	storetest.Put(t, inner, store.MarkerName, []byte(`{"encoding":"plain"}`))
	storetest.Fails(t, storetest.TryRead(t, s, store.MarkerName), ErrMismatch, "plain store")
}

func TestStoresWithOneKeyShareTheirBytes(t *testing.T) {
	keyFile := newKeyFile(t)
	a, b, stranger := adopted(t, mem.New(), keyFile), adopted(t, mem.New(), keyFile), adopted(t, mem.New(), newKeyFile(t))
	if !a.SameEncoding(b) || a.SameEncoding(stranger) || a.SameEncoding(a.inner) {
		t.Fatal("encodings are told apart wrongly")
	}
	body, shown := storetest.Body([]byte("data")), blob.Hash{}
	meanwhile := body
	var others error
	body.Stored = func(sealed []byte) {
		shown = blob.Sum(sealed)
		others = errors.Join(b.Put(t.Context(), name, meanwhile), stranger.Put(t.Context(), name, meanwhile))
	}
	storetest.Must(t, a.Put(t.Context(), name, body))
	storetest.Must(t, others)
	storetest.Holds(t, stranger, name, body.Data)
	p, raw := make([]byte, 5), sha256.New()
	n, err := b.ReadStored(t.Context(), a.StoredName(name), name, p, store.NoTick, raw)
	if err != nil || string(p[:n]) != "data" || blob.Hash(raw.Sum(nil)) != shown || len(inFlight) > 0 {
		t.Fatalf("read %q, with %d ciphertexts kept: %v", p[:n], len(inFlight), err)
	}
}
