package wire

import (
	"encoding/binary"
	"errors"
	"reflect"
	"testing"
	"time"
)

type sample struct {
	Name        string
	Mode        uint32
	Hash        [4]byte
	Never, When time.Time
	None, Empty []string
	Days        *float64
	Sizes       map[string]int64
}

var example = sample{
	Name: "caf\xe9", Mode: 0o644, Hash: [4]byte{1, 2, 3, 4}, When: time.Unix(-1<<50, 7),
	Empty: []string{}, Days: new(0.0), Sizes: map[string]int64{"raw": -1},
}

func encode(value any) []byte { return appendValue(nil, reflect.ValueOf(value).Elem()) }

func TestOnlyTheWholeMessageDecodes(t *testing.T) {
	whole := encode(&example)
	var got sample
	if err := decode(whole, &got); err != nil || !reflect.DeepEqual(got, example) {
		t.Fatalf("decoded %+v, %v", got, err)
	}
	longer := append(whole, 0)
	for size := range len(longer) + 1 {
		if err := decode(longer[:size], &got); size != len(whole) && !errors.Is(err, ErrMalformed) {
			t.Errorf("%d of %d bytes: %v", size, len(whole), err)
		}
	}
}

func TestShortMessageCannotClaimMuchMemory(t *testing.T) {
	const count = 1 << 20
	var list []sample
	err := decode(append(binary.AppendUvarint([]byte{1}, count), make([]byte, count)...), &list)
	if err == nil || len(list) > 0 {
		t.Errorf("made %d items; error %v", len(list), err)
	}
}

func TestProtocolFollowsTheLayout(t *testing.T) {
	seen := map[string]bool{}
	for _, v := range []any{struct{ A, B int64 }{}, struct{ B, A int64 }{}, struct{ A int64 }{}, struct{ A []int64 }{}, struct{ A []string }{}} {
		if seen[Protocol(v)] {
			t.Errorf("%T shares its protocol with another type", v)
		}
		seen[Protocol(v)] = true
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(encode(&example))
	f.Fuzz(func(t *testing.T, payload []byte) {
		var got sample
		if decode(payload, &got) == nil && decode(encode(&got), new(sample)) != nil {
			t.Errorf("%+v does not survive a second trip", got)
		}
	})
}
