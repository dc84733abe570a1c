package miniotest

import (
	"os"
	"os/exec"
	"testing"
)

// Require starts a server that lasts as long as the test. Without minio on
// PATH it skips the test, or fails it if CI=true.
func Require(t testing.TB) *Server {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		giveUp := t.Skip
		if os.Getenv("CI") == "true" {
			giveUp = t.Fatal
		}
		giveUp("minio is not on PATH; install minio-server from conda-forge")
	}
	server, err := Start(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Kill)
	return server
}
