// Package tooltest runs other projects' programs, as judges and servers in tests.
package tooltest

import (
	"net"
	"os"
	"os/exec"
	"testing"
)

// Lacking skips a test that cannot run here, or fails it if CI=true.
func Lacking(t testing.TB, reason ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason...)
	}
	t.Skip(reason...)
}

// Require calls Lacking if the program is not on PATH.
func Require(t testing.TB, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		Lacking(t, program+" is not on PATH; .ci/run installs it")
	}
}

// FreeAddress returns a loopback address that nothing listened on a moment ago.
func FreeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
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
