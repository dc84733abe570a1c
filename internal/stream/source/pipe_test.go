package source

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/gems-archive/gems/client"
)

func utf16(text string) string {
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	return wide
}

func piped(text string) Pipe { return Pipe{Input: strings.NewReader(text), Repeatable: true} }

var framings = []struct {
	name    string
	framing Framing
	input   string
	want    []string
	refused []int64
}{
	{"lines", asLines, "a\n\nb \xe9\r\nlast", []string{"a", "", "b \xe9", "last"}, nil},
	{"nothing", asLines, "", nil, nil},
	{"byte order mark", asLines, "\ufeffé\r\nb\r\n", []string{"é", "b"}, nil},
	{"UTF-16", asLines, utf16("é\r\n𝄞Ċ\r\n"), []string{"é", "𝄞Ċ"}, nil},
	{"long line", Framing{Format: client.FormatLines, MaxRecord: 4}, "1234\r\n123456789\nb\n12345", []string{"1234", "b"}, []int64{2, 4}},
	{"marker line", Framing{Format: client.FormatLines, Marker: []byte("END")}, "a\n# END\nb\n", []string{"a", "# END|", "b"}, nil},
	{"lines by size", Framing{Format: client.FormatLines, SpanSize: 4}, "a\nb\nlong\nc\n", []string{"a", "b|", "long|", "c"}, nil},

	{"JSON lines", asJSON, "{\"a\": 1.50}\r\n\n \n\ufeff{}{\"b\":\"}\"}", []string{`{"a": 1.50}`, `{}`, `{"b":"}"}`}, nil},
	{"pretty", asJSON, utf16("{\r\n  \"a\": [\r\n    1e3\r\n  ]\r\n}\r\n{\n}"), []string{`{"a":[1e3]}`, `{}`}, nil},
	{"arrays", asJSON, "[\n {\"a\":1},\n {\"a\":2}\n]\n[]\n[{\"a\":3}]", []string{`{"a":1}`, `{"a":2}`, `{"a":3}`}, nil},
	{"array with faults", asJSON, `[{"a":1},{"a":NaN,"b":{"c":"}"}},17,[{"x":1}],{"a":2}]`, []string{`{"a":1}`, `{"a":2}`}, []int64{1, 1, 1}},
	{"array cut short", asJSON, "[{\"a\":1},\n", []string{`{"a":1}`}, []int64{2}},
	{"not objects", asJSON, "[INFO] {\"x\":1}\n12\n[1,2]\n{\"a\":1}\n", []string{`{"a":1}`}, []int64{1, 2, 3}},
	{"lines cut short", asJSON, "{\"a\":\n{\"b\":2}\n{\"c\":\"x\n  {\"d\":4}\n{\"e\":", []string{`{"b":2}`, `{"d":4}`}, []int64{1, 3, 5}},
	{"bad pretty record", asJSON, "[\n  {\n    \"a\": oops,\n    \"b\": [\n      {\"x\": 1}\n    ]\n  },\n  {\n    \"a\": 2\n  }\n]\n", []string{`{"a":2}`}, []int64{2}},
	{"bad text", asJSON, "{\"a\":\"\xe9\"}\n{\"a\":1,\"a\":2}\n{}\n", []string{`{}`}, []int64{1, 2}},
	{"long JSON", Framing{Format: client.FormatJSON, MaxRecord: 12}, "{\"a\":\"0123456789abc\"}\n{\n \"a\": [0, 1, 2, 3,\n  {}]\n}\n{\"b\":1}\n", []string{`{"b":1}`}, []int64{1, 2}},

	{"delimiter", Framing{Format: client.FormatBytes, Marker: []byte("\xff\xd9")}, "\xff\xfea\xff\xd9\xff\xd9b", []string{"\xff\xfea\xff\xd9|", "\xff\xd9|", "b|"}, nil},
	{"frames", Framing{Format: client.FormatBytes, SpanSize: 3}, "abc\r\ndef", []string{"abc|", "\r\nd|", "ef|"}, nil},
	{"long span", Framing{Format: client.FormatBytes, Marker: []byte("--"), MaxRecord: 4}, "abcdefghi--j--", []string{"abcd", "efgh", "i--|", "j--|"}, nil},
}

func TestInputIsCutTheSameWayHoweverItArrives(t *testing.T) {
	for _, c := range framings {
		t.Run(c.name, func(t *testing.T) {
			for _, input := range []io.Reader{strings.NewReader(c.input), iotest.OneByteReader(strings.NewReader(c.input))} {
				r := newRig(t, c.framing).run(Pipe{Input: input}).has(c.want...)
				var lines []int64
				for _, refusal := range r.refusals {
					lines = append(lines, refusal.Line)
				}
				if !slices.Equal(lines, c.refused) {
					t.Errorf("refused %+v, want lines %v", r.refusals, c.refused)
				}
			}
		})
	}
}

func TestARetryAddsOnlyWhatIsMissing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := framings[rapid.IntRange(0, len(framings)-1).Draw(t, "input")]
		r := newRig(t, c.framing)
		for _, length := range rapid.SliceOfN(rapid.IntRange(0, len(c.input)), 1, 3).Draw(t, "read before a failure") {
			broken := io.MultiReader(iotest.HalfReader(strings.NewReader(c.input[:length])), iotest.ErrReader(io.ErrClosedPipe))
			if r.try(context.Background(), Pipe{Input: broken, Repeatable: true}) == nil {
				t.Fatalf("a broken input passed for a whole one")
			}
		}
		r.run(piped(c.input)).has(c.want...).run(piped(c.input)).has(c.want...)
	})
}

func TestARetryWithOtherInputIsRefused(t *testing.T) {
	r := newRig(t, asLines).run(piped("a\nb\n"))
	for _, other := range []string{"a\nc\nd\n", "a\n", ""} {
		if err := r.try(t.Context(), piped(other)); err == nil || !strings.Contains(err.Error(), "does not begin with the 4 bytes") {
			t.Errorf("%q gave %v", other, err)
		}
	}
	r.run(piped("a\nb\nc")).run(piped("a\nb\nc\nd")).has("a", "b", "c", "d")
	r.run(piped("a\nb\nc\ndone\n")).has("a", "b", "c", "d", "done").says("Line 4 was unfinished")
}

func TestLargeRecordsKeepTheirPlace(t *testing.T) {
	large := `{"a":"` + strings.Repeat("x", 3*searchedAlways) + `"}`
	for _, framing := range []Framing{asLines, asJSON} {
		newRig(t, framing).run(piped("{}\n"+large+"\n{}\n")).has("{}", large, "{}")
	}
}

func TestTheClockEndsSpans(t *testing.T) {
	for format, want := range map[client.StreamFormat][]string{
		client.FormatLines: {"a", "b", "c|", "d"},
		client.FormatBytes: {"a\n", "b\n", "|", "c\n", "d\n"},
	} {
		synctest.Test(t, func(t *testing.T) {
			input, instrument := io.Pipe()
			go func() {
				for _, line := range []string{"a\n", "b\n", "c\n", "d\n"} {
					time.Sleep(cmp.Or(map[string]time.Duration{"c\n": 3 * time.Minute}[line], time.Second))
					_, _ = io.WriteString(instrument, line)
				}
				_ = instrument.Close()
			}()
			newRig(t, Framing{Format: format, SpanTime: time.Minute}).run(Pipe{Input: input}).has(want...)
		})
	}
}

func TestAnInterruptNamesTheLineThatItCuts(t *testing.T) {
	input, instrument := io.Pipe()
	defer func() { _ = instrument.Close() }()
	r := newRig(t, asLines)
	stop := r.follow(Pipe{Input: input})
	_, _ = io.WriteString(instrument, "a\nhalf")
	r.gets("a")
	stop()
	r.has("a").says("cut off after 4 bytes")
}

func TestBinaryInputIsNotCutIntoLines(t *testing.T) {
	r, input := newRig(t, asLines), strings.Repeat("a header\r\n", 100)+"\x00"
	if err := r.try(t.Context(), Pipe{Input: strings.NewReader(input), Presumed: true}); !errors.Is(err, ErrNotText) {
		t.Errorf("got %v", err)
	}
	r.has()
}
