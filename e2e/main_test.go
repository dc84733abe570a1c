// Package e2e builds gemsctl, gemsd and gemsnode, and drives them as a user would.
package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	// The programs are built outside the test binary. These imports let the test
	// cache see most changes to them.
	_ "github.com/gems-archive/gems/internal/api"
	_ "github.com/gems-archive/gems/internal/engine"
)

// scratch holds the programs, and the data of the shared MinIO.
var scratch string

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) (err error) {
	// The tests mostly wait for disks and timers, so more can run than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		return err
	}
	if scratch, err = os.MkdirTemp("", "gems-e2e-"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	defer stopSharedMinIO()
	// Some tests run the programs as other users.
	if err := os.Chmod(scratch, 0o755); err != nil {
		return err
	}
	build := exec.Command("go", "build", "-buildvcs=false", "-o", scratch+string(filepath.Separator), "../cmd/gemsctl", "../cmd/gemsd", "../cmd/gemsnode")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the programs: %w\n%s", err, output)
	}
	m.Run()
	return nil
}
