package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAPipelinesFileIsCheckedKeyByKey(t *testing.T) {
	file := filepath.Join(t.TempDir(), "my run.yaml")
	const head = "source: raw/a\noutput: out/a\nstages:\n"
	for text, want := range map[string]string{
		"":                                           "a pipeline needs a source",
		head:                                         "list them under stages",
		head + "- {run: cat, copeis: 2}":             `:4: stages[0].copeis: unknown key; did you mean "copies"`,
		head + "- {run: cat, copies: 2}":             ":4: stages[0]: copies would each see a part",
		head + "- {run: [cp, {in}, {out}]}":          `put quotes round text that starts with [ or {`,
		head + "- {each: item}":                      "has no command",
		head + "- {run: cat, timeout: 5}":            "stages[0].timeout",
		"source: {stream: a, files: b}":              ":1: source: the source is one of",
		"source: {stream: a, from: tomorrow}":        "source.from",
		"source: a\nstages: [{run: cat}]":            "output: name either",
		"source: a\noutput: a\nstages: [{run: cat}]": "also the source",
		head + "- run: |\n    tr a b\n    exit\n":    "",
	} {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		spec, err := LoadPipeline(file)
		if want == "" && (err != nil || spec.Name != "my-run" || !slices.Equal(spec.Stages[0].Command, []string{"sh", "-c", "tr a b\nexit\n"})) ||
			want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q gave %+v, %v; want %q", text, spec, err, want)
		}
	}
}
