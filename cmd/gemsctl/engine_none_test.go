//go:build !linux || !cgo

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestClientOnlySaysWhatNeedsTheEngine(t *testing.T) {
	h := newHarness(t)
	h.backend = realBackend
	for _, line := range []string{"status", "doctor", "recover", "simulate flaky --seed 3", "demo " + h.dir} {
		h.run(strings.Fields(line)...).want(exitUsage, "only a client")
	}
	fresh := filepath.Join(h.dir, "fresh.yaml")
	h.run("init", "--config", fresh, filepath.Join(h.dir, "store")).want(exitUsage, "only a client")
	if _, err := os.Stat(fresh); err == nil {
		t.Error("init wrote a configuration that this build cannot use")
	}
}
