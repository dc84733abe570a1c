package query

import (
	"strings"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
)

var lab = time.FixedZone("lab", 2*3600)

func example(t testing.TB) Record {
	meta, err := client.ParseMeta([]string{"protein=1ubq", "temperature=300", "pdb=1e10", "version=1.10", "run=007", "ok=true", "python=True",
		"day=2024-03-01", "at=2024-03-01T10:30:00+02:00", "size=large", "odd key=a/b", `lot="12"`, "größe=-0.5", `note=it's "so"`})
	if err != nil {
		t.Fatal(err)
	}
	info := client.FileInfo{Path: "raw/run42/frames.h5", Size: 20_000_000, MTime: time.Date(2027, 1, 2, 23, 30, 0, 5, time.UTC)}
	return OfFile(&client.File{FileInfo: info, Meta: meta, State: client.Degraded, Copies: 2, Rule: "raw", Added: info.MTime})
}

func TestMeaning(t *testing.T) {
	for want, sources := range map[bool][]string{
		true: {
			`protein == "1ubq" && temperature >= 300`, `protein = '1ubq' AND NOT temperature < 300`, `protein == 1ubq`, `protein == “1ubq”`,
			`temperature == 3e2`, `temperature == "300"`, `300 <= temperature < 301`, `temperature in [1, 300]`, `protein not in ("a", "b")`,
			`pdb == "1e10"`, `version == "1.10"`, `version == 1.1`, `run == 007`, `lot == "12"`, `größe < -0.1`, `note == "it's \"so\""`,
			`ok`, `python == true`, `!missing`, `!(missing == 1)`, `has(size) && !has("missing")`, `temperature != "warm"`, `true`,
			`day == 2024-03-01`, `at == "2024-03-01"`, `at == 2024-03-01T08:30Z`, `at <= 2024-03-01`, `day < "2024-03-01 00:01"`,
			`mtime == 2027-01-03`, `added > "2027-01-03 01:29"`, `size > 10MB`, `size == 20 mb`, `meta.size == "large"`, "`odd key` glob 'a*'", `meta["odd key"] > "a"`,
			`path glob "raw/**/*.h5"`, `path ~ "*.h5"`, `path == "/raw/run42/frames.h5"`, `name startsWith "fr" && name endsWith ".h5"`, `path matches "run\d+"`,
			`state == degraded && copies < 3 && rule == "raw"`, `ok || missing && missing`,
		},
		false: {
			`temperature > 300`, `temperature != 300`, `missing != 1`, `missing < 1`, `protein > 0`, `run == 7`, `lot == 12`, `version == "1.1"`, `pdb == "10e9"`,
			`temperature > "a"`, `at > 2024-03-01`, `at < 2024-03-01`, `mtime == 2027-01-02`, `size > 20MiB`, `path glob "raw/*"`, `protein in []`,
			`(ok || missing) && missing`, `protein == "1UBQ"`, `missing not in [1]`, `protein == "x' OR '1'='1"`,
		},
	} {
		for _, source := range sources {
			if e, err := Parse(source, Options{Zone: lab}); err != nil || e.Holds(example(t)) != want {
				t.Errorf("%s: want %t, error %v", source, want, err)
			}
		}
	}
}

func TestErrorsNameThePlace(t *testing.T) {
	for source, want := range map[string]string{
		``:                                 "column 1: expected a test",
		`a == `:                            "column 6: expected a value",
		`a == "x`:                          "column 6: this quote is never closed",
		`(a == 1`:                          `column 8: expected ")"`,
		`a == 1 b == 2`:                    "column 8: expected && or ||",
		`a == 1 & b`:                       "column 8: write & twice",
		`größe == b`:                       "column 10: put text in quotes",
		`a > "300"`:                        "column 5: in quotes this is text",
		`a > 300K`:                         "column 5: \"300K\" is not a number",
		`a > "01/02/2024"`:                 "not a date",
		`a > 1,5`:                          "column 6",
		`size > big`:                       "not a size",
		`mtime > 2024-02-30`:               "mtime is a time",
		`state == "fine"`:                  "one of [healthy",
		`"my key" == 3`:                    "backquotes",
		`name like "a%"`:                   "write *",
		`name glob "[a"`:                   "not closed",
		`name matches "("`:                 "column 14",
		`size contains "1"`:                "not text",
		`a in [1 2]`:                       `expected "]"`,
		`has(`:                             "column 5",
		strings.Repeat("(", 99):            "nested more than",
		strings.Repeat("a || ", MaxLength): "the limit",
	} {
		if _, err := Parse(source, Options{}); client.CodeOf(err) != client.CodeUsage || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %q", source, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{`a in [1, "b"] && !(1 < c <= 2024-01-01)`, `has(meta["x"]) or path ~ '{a,b}/**'`, `"`, `1 <`, `has`, `true`} {
		f.Add(seed)
	}
	record := example(f)
	f.Fuzz(func(t *testing.T, source string) {
		if e, err := Parse(source, Options{}); err == nil {
			e.Holds(record)
		} else if client.CodeOf(err) != client.CodeUsage {
			t.Fatal(err)
		}
	})
}
