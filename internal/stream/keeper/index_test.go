package keeper

import (
	"fmt"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
)

func TestAnIndexThatDisagreesWithItsFileIsRefused(t *testing.T) {
	data := []byte("a\nb\n")
	for name, forge := range map[string]func(*index){
		"sound":             func(*index) {},
		"other bytes":       func(x *index) { x.CRC32C++ },
		"too many records":  func(x *index) { x.Times[1][0], x.End = 1<<60, 11+1<<60 },
		"too few records":   func(x *index) { x.Times, x.End = x.Times[:1], 11 },
		"time goes back":    func(x *index) { x.Times[1][1] = -1 },
		"another end":       func(x *index) { x.End++ },
		"a stray mark":      func(x *index) { x.Marks = []mark{{Position: 3}} },
		"negative lengths":  func(x *index) { x.Lengths = []int{-1, 5} },
		"a file of no size": func(x *index) { x.Marks = []mark{{Position: 10, File: "f", Size: -1}} },
	} {
		for _, format := range []client.StreamFormat{client.FormatLines, client.FormatBytes} {
			x := index{First: 10, End: 12, Size: 4, CRC32C: checksum(data), Times: [][2]int64{{1, 0}, {1, 5}}}
			if format == client.FormatBytes {
				x.Lengths = []int{3, 1}
			}
			forge(&x)
			if _, err := x.records(data, format); (err == nil) != (name == "sound") {
				t.Errorf("%s, as %s: got %v", name, format, err)
			}
		}
	}
}

func TestEveryPrefixOfAMessageIsRefused(t *testing.T) {
	var b client.Batch
	b.Append(client.Record{Data: []byte("a")})
	encoded, err := (&message{To: point{Position: 1}}).encode([]client.Batch{b})
	if err != nil {
		t.Fatal(err)
	}
	for n := range len(encoded) + 1 {
		if _, err := decodeMessage(1, encoded[:n]); (err == nil) != (n == len(encoded)) {
			t.Errorf("%d of %d bytes: got %v", n, len(encoded), err)
		}
	}
}

func TestPublishersAreBoundedAndOnlyIdleTransientOnesForgotten(t *testing.T) {
	now, p := time.Now(), publishers{}
	for n := range MaxPublishers {
		p.advance([]progress{{Name: fmt.Sprint("named", n)}}, now.Add(-2*transientLife))
	}
	if p.admit(client.PublishRequest{Publisher: "new"}) == nil || p.admit(client.PublishRequest{Publisher: "named7"}) != nil || p.admit(client.PublishRequest{Publisher: "new", Transient: true}) != nil {
		t.Error("only a new lasting name should be refused")
	}
	p.advance([]progress{{Name: "old", Transient: true}, {Name: "connected", Transient: true}}, now.Add(-2*transientLife))
	for n := range maxTransient + 1 {
		p.advance([]progress{{Name: fmt.Sprint(n), Transient: true}}, now.Add(time.Duration(n)))
	}
	p.forget(now, map[string]*session{"connected": {}})
	if len(p) != MaxPublishers+maxTransient+1 || p["old"].Name != "" || p["0"].Name != "" || p["connected"].Name == "" {
		t.Errorf("%d are left, with %v, %v and %v", len(p), p["old"], p["0"], p["connected"])
	}
}
