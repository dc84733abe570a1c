package stage

import (
	"bytes"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/executor"
)

func TestOnlyGrepMayExitWithOne(t *testing.T) {
	for script, want := range map[string]bool{
		"grep x": true, "LC_ALL=C /bin/grep -E 'a|b'": true, "cut -f1 | grep \"a;b\"\n": true,
		"grep x | python3 f.py": false, "false && grep x": false, "set -e; false; grep x": false, "f || exit 1; grep x": false, "echo 'x | grep y'": false, "": false,
	} {
		c := Command{Args: []string{"sh", "-c", script}}
		if c.accepts(&executor.Failure{Status: 1}) != want || c.accepts(&executor.Failure{Status: 2}) || c.accepts(&executor.Failure{}) {
			t.Errorf("%q: status 1 should be accepted: %v, and no other", script, want)
		}
	}
}

func TestAPileGivesBackItsItemsOfAnySize(t *testing.T) {
	items := []Item{{}, {Name: "caf\xe9", Data: []byte("a\n"), Landmark: true}, {Name: "large", Data: bytes.Repeat([]byte("xyz"), InMemory/2)}, {Data: []byte("last")}}
	pile := NewPile(Scratch(t.TempDir()))
	for some := range slices.Chunk(items, 3) {
		if err := pile.Add(some); err != nil {
			t.Fatal(err)
		}
	}
	for range 2 {
		var got []Item
		err := pile.Feed(t.Context(), func(some []Item) error { got = append(got, some...); return nil })
		if err != nil || !slices.EqualFunc(got, items, func(a, b Item) bool {
			data, _ := io.ReadAll(a.Open())
			return a.Name == b.Name && a.Landmark == b.Landmark && bytes.Equal(data, b.Data)
		}) || got[2].Large == nil {
			t.Fatalf("got %d other items: %v", len(got), err)
		}
	}
}

func TestLinesAreTheSameHoweverTheyAreWritten(t *testing.T) {
	const text = "one\n\nthree\r\nunfinished"
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		var got []string
		w, end := Lines("", client.FormatLines, func(items []Item) error {
			for _, item := range items {
				got = append(got, string(item.Data))
			}
			return nil
		})
		_, err := io.CopyBuffer(w, io.MultiReader(io.LimitReader(strings.NewReader(text), 99)), make([]byte, 1+random.IntN(len(text))))
		if err != nil || end() != nil || strings.Join(got, "\n") != text {
			t.Fatalf("got %q: %v", got, err)
		}
	}
	w, _ := Lines("", client.FormatJSON, func([]Item) error { return nil })
	if _, err := io.WriteString(w, "{\n"); err == nil || !strings.Contains(err.Error(), "jq -c") {
		t.Errorf("half an object gave %v", err)
	}
}
