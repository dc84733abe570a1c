package miniotest

import (
	"os"
	"os/exec"
	"testing"
)

// Require starts MinIO.
func Require(t testing.TB) *Server {
	t.Helper()
	return MinIO.Require(t)
}

// Require starts a server that lasts as long as the test. Without the program on
// PATH it skips the test, or fails it if CI=true.
func (p Program) Require(t testing.TB) *Server {
	t.Helper()
	if _, err := exec.LookPath(p.Name); err != nil {
		giveUp := t.Skip
		if os.Getenv("CI") == "true" {
			giveUp = t.Fatal
		}
		giveUp(p.Name + " is not on PATH; install " + p.Package + " from conda-forge")
	}
	server, err := p.Start(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Kill)
	return server
}
