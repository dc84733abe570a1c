// Package tooltest runs other projects' programs, as judges in tests.
package tooltest

import (
	"os"
	"os/exec"
	"testing"
)

// Require skips the test if the program is not on PATH, or fails it if CI=true.
func Require(t testing.TB, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		giveUp := t.Skip
		if os.Getenv("CI") == "true" {
			giveUp = t.Fatal
		}
		giveUp(program + " is not on PATH; .ci/run installs it")
	}
}

// Run requires a program, and that it succeeds in the folder. It returns all its output.
func Run(t testing.TB, folder, program string, args ...string) string {
	t.Helper()
	Require(t, program)
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = folder
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}
