package miniotest

import (
	"os/exec"
	"testing"

	"github.com/gems-archive/gems/internal/tooltest"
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
		tooltest.Lacking(t, p.Name+" is not on PATH; install "+p.Package+" from conda-forge")
	}
	server, err := p.Start(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Kill)
	return server
}
