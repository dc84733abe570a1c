//go:build linux && cgo

package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestSimulate(t *testing.T) {
	h, dir := newHarness(t), t.TempDir()
	scenario, plot := filepath.Join(dir, "lab.yaml"), filepath.Join(dir, "lab.svg")
	succeed(t, os.WriteFile(scenario, []byte(`
stores: [{name: disk, count: 3}]
files: [{path: raw, count: 7, size: 1MB}]
failures: [{kind: death, count: 2, at: 1h}, {kind: death, count: 1, at: 2h}]
`), 0o600))

	h.run("simulate", scenario).want(exitOK, "7 files (7.0 MB)", "wave 2 (death, 1 store)")
	got := decode[comparison](h.run("simulate", scenario, "--priority", "fifo", "--seed", "4", "--plot", plot, "--json").want(exitOK))
	if _, err := os.Stat(plot); err != nil || got.Priority != "fifo" || got.Seed != 4 || len(got.Orders) != 4 || got.LostByWave[0] != 0 || got.LostByWave[1] != 7 {
		t.Errorf("%+v, %v", got, err)
	}
	h.run("simulate", "three-waves").want(exitUsage, "two-waves, half-lost")
	h.run("simulate", "--priority", "rsik").want(exitUsage, `"risk"`)
	h.run("simulate", "--plot", scenario).want(exitUsage, ".svg")
	h.run("simulate", "--plot", filepath.Join(dir, "none", "a.svg")).want(exitUsage, "make the folder")
}
