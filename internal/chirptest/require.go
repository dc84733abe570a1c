package chirptest

import (
	"os"
	"os/exec"
	"testing"

	"github.com/gems-archive/gems/internal/tooltest"
)

const installHint = "install cctools (coop-computing-tools on Debian)"

// Require starts a server that lasts as long as the test. Without chirp_server
// on PATH it skips the test, or fails it if CI=true.
func Require(t testing.TB, o Options) *Server {
	t.Helper()
	requireProgram(t, "chirp_server")
	// The server's user could not reach t.TempDir.
	dir, err := os.MkdirTemp("", "gems-chirp-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	server, err := Start(dir, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Kill)
	return server
}

// RequireCatalog is Require for a catalog.
func RequireCatalog(t testing.TB) *Catalog {
	t.Helper()
	requireProgram(t, "catalog_server")
	catalog, err := StartCatalog(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(catalog.Kill)
	return catalog
}

func requireProgram(t testing.TB, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		tooltest.Lacking(t, program+" is not on PATH; "+installHint)
	}
}
