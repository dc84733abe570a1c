//go:build linux && cgo

package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/gems-archive/gems/internal/demo"
)

func TestDemoOnTheRealEngine(t *testing.T) {
	h := newHarness(t)
	h.backend = realBackend
	folder := t.TempDir()
	scratch := filepath.Join(folder, "tmp")
	for _, sub := range []string{"tmp", ".git"} {
		succeed(t, os.Mkdir(filepath.Join(folder, sub), 0o755))
	}
	for _, file := range []string{"notes.txt", "caf\xe9\n", ".git/config"} {
		succeed(t, os.WriteFile(filepath.Join(folder, file), []byte(file), 0o644))
	}
	t.Setenv("TMPDIR", scratch)

	report := decode[demo.Report](h.run("demo", folder, "--json").want(exitOK))
	if !report.Identical || report.Files != 2 || report.Corrupt == 0 || report.CopiedBytes == 0 {
		t.Errorf("got %+v", report)
	}
	if left, err := os.ReadDir(scratch); err != nil || len(left) > 0 {
		t.Errorf("the demo left %v behind (%v)", left, err)
	}
}
