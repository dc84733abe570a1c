package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/chirptest"
)

// chirpStore starts a server, and links the lab's folder of that name to the
// store on it. It returns the store's line for the configuration.
func (l *lab) chirpStore(name string, o chirptest.Options) (*chirptest.Server, string) {
	server := chirptest.Require(l.T, o)
	l.must(os.Symlink(filepath.Join(server.Root, "gems"), l.path(name)))
	return server, name + `, url: "` + server.URL("/gems") + `"`
}

// chirpLab has a Chirp store, c, and a directory, a.
func chirpLab(t *testing.T, o chirptest.Options) (*lab, *chirptest.Server) {
	l := emptyLab(t)
	server, c := l.chirpStore("c", o)
	l.configure(noTrash, c, "a")
	l.run(0, "init")
	return l, server
}

// chirpData lists a store's blobs and partial writes.
func (l *lab) chirpData(store string) []string {
	return slices.DeleteFunc(l.files(store+"/blobs", store+"/tmp"), func(name string) bool { return filepath.Base(name) == ".__acl" })
}

// findsChirpAway checks that c is unreachable for this cause, and that no copy counts as lost.
func (l *lab) findsChirpAway(cause string) {
	l.Helper()
	audit := ask[client.AuditReport](l, 3, "audit --verify")
	l.expect(audit.Missing+audit.Corrupt == 0 && strings.Contains(audit.Stores[0].Error, cause), "a word about "+cause, audit)
	l.storeIs("c", client.StoreUnreachable)
}

func TestChirpServersHoldHealAndRecoverAnArchive(t *testing.T) {
	l := emptyLab(t)
	_, c := l.chirpStore("c", chirptest.Options{})
	_, d := l.chirpStore("d", chirptest.Options{})
	l.configure(noTrash, c, d)
	l.run(0, "init")
	l.fill(kB, numbered("run/small", 20)...)
	l.fill(segmented, "run/large")
	l.run(0, "put run run")
	l.sound()

	l.rotIn("run/small3", "c")
	l.remove(l.copyOf("run/large", "d"))
	l.fill(kB, "d/stranger")
	l.finds(3, "audit --verify", client.Findings{Missing: 1, Corrupt: 1, Unknown: 1})
	l.returns("run", "run")
	l.run(0, "repair")
	// On a busy machine a push may be given up as too slow.
	for tries := 0; !strings.Contains(l.run(0, "log").text(), "copied directly from c"); tries++ {
		l.expect(tries < 25, "a direct copy")
		l.remove(l.copyOf("run/large", "d"))
		l.run(3, "audit")
		l.run(0, "repair")
	}
	l.finds(0, "audit --verify", client.Findings{Unknown: 1})

	l.remove("gems.state")
	l.run(0, "recover")
	l.returns("run", "run")
	l.run(0, "rm -r run")
	l.run(0, "gc --yes")
	l.expect(len(l.chirpData("c"))+len(l.chirpData("d")) == 0, "no data to stay", l.chirpData("c"), l.chirpData("d"))
	l.expect(l.exists("d/stranger"), "the stranger's file to stay")
}

func TestChirpServerThatDiesOrLosesItsDiskLosesNothing(t *testing.T) {
	l, server := chirpLab(t, chirptest.Options{})
	l.stock(kB, "f")
	server.Kill()
	l.findsChirpAway("chirp_server")
	l.returns("f", "f")

	folder := filepath.Join(server.Root, "gems")
	l.must(os.Rename(folder, folder+".away"))
	l.must(server.Restart())
	l.findsChirpAway("no marker")
	l.fill(kB, "g")
	l.run(3, "put g g")
	l.run(3, "repair --now")
	l.expect(!l.exists("c/.__acl"), "the root not to be made again")

	l.must(os.Rename(folder+".away", folder))
	l.run(0, "repair")
	l.sound()
}

func TestRefusedChirpLoginIsNamedOnceAndLosesNothing(t *testing.T) {
	l, server := chirpLab(t, chirptest.Options{})
	l.stock(kB, "f")
	l.configure("", `c, auth: hostname, url: "`+server.URL("/gems")+`"`, "a")
	l.findsChirpAway("refused the login")
	l.findsChirpAway("set auth")
	log := l.run(0, "log").text()
	l.expect(strings.Count(log, "refused the login") == 1, "one line about the login", log)

	l.configure("", `c, url: "`+server.URL("/gems")+`"`, "a")
	acl := l.read("c/.__acl")
	l.write("c/.__acl", nil)
	l.findsChirpAway("setacl")
	l.write("c/.__acl", acl)
	l.expect(ask[client.RepairReport](l, 0, "repair").CopiedBytes == 0, "nothing to repair")
}

func TestFullChirpServerIsASourceButNoTarget(t *testing.T) {
	l, server := chirpLab(t, chirptest.Options{})
	l.stock(kB, "f")
	l.must(server.RestartFull())
	l.fill(unpacked, "large")
	l.run(3, "put large large")
	l.heldBy("large", "a")
	l.expect(len(l.chirpData("c")) == 1, "no partial blob", l.chirpData("c"))
	l.remove(l.copyOf("f", "a"))
	l.returns("f", "f")
}

func TestTwoNamesForOneChirpFolderAreRefused(t *testing.T) {
	l, server := chirpLab(t, chirptest.Options{})
	l.configure("", `c, url: "`+server.URL("/gems")+`"`, "a", `alias, url: "`+strings.Replace(server.URL("/gems"), "127.0.0.1", "localhost", 1)+`"`)
	l.run(2, "init").says("alias", `"c"`)
}
