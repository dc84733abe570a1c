package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/chirptest"
	"github.com/gems-archive/gems/internal/sshtest"
)

// hashingLab has six files on a directory, a, and over SFTP in the folder s,
// whose server finds its programs in bin first.
func hashingLab(t *testing.T, keys string) *lab {
	l := emptyLab(t)
	server := sshtest.Require(t, sshtest.Options{Config: []string{fmt.Sprintf("SetEnv %q", "PATH="+l.path("bin")+":/usr/bin:/bin")}})
	l.makeKey("key")
	l.configure(twoCopies, fmt.Sprintf("s, url: %q, identity_file: %q, known_hosts: %q, remote_hash: true%s", server.URL(l.path("s")), server.IdentityFile, server.KnownHosts, keys), "a")
	l.run(0, "init")
	l.stock(100*kB, numbered("f", 6)...)
	return l
}

// replaceHasher puts a script in the place of the server's hash program.
func (l *lab) replaceHasher(script string) {
	l.write("bin/openssl", []byte("#!/bin/sh\n"+script+"\n"))
	l.must(os.Chmod(l.path("bin/openssl"), 0o755))
}

// verifies returns the audit of the store s.
func (l *lab) verifies(exit int) client.StoreAudit {
	l.Helper()
	return ask[client.AuditReport](l, exit, "audit --verify --store s").Stores[0]
}

// hashesRemotely checks that all but the sample, which is one copy, stays on the far side.
func (l *lab) hashesRemotely() {
	l.Helper()
	audit := l.verifies(0)
	reread := audit.VerifiedBytes - audit.RemoteBytes
	l.expect(audit.VerifiedBytes > 600*kB && reread > 0 && reread < 150*kB, "only a sample to be reread", audit)
}

func TestFarSideHashesFindRot(t *testing.T) {
	for name, keys := range map[string]string{"plain": "", "encrypted": encrypted} {
		t.Run(name, func(t *testing.T) {
			l := hashingLab(t, keys)
			l.hashesRemotely()
			l.rot(l.files("s/blobs")[0], 50*kB)
			audit := l.verifies(anyExit)
			l.expect(audit.Corrupt == 1 && !audit.FalseHashes, "one corrupt copy", audit)
			l.run(0, "repair")
			l.hashesRemotely()
		})
	}
}

func TestDigestsAreRecordedAtIngestAndAfterRecover(t *testing.T) {
	l := emptyLab(t)
	server := chirptest.Require(t, chirptest.Options{})
	l.configure(twoCopies, fmt.Sprintf("s, url: %q", server.URL("/gems")), "a")
	l.run(0, "init")
	l.stock(100*kB, numbered("f", 6)...)
	l.hashesRemotely()
	l.remove("gems.state")
	l.run(0, "recover")
	audit := l.verifies(0)
	l.expect(audit.VerifiedBytes > 600*kB && audit.RemoteBytes < 100*kB, "the data to be reread", audit)
	l.hashesRemotely()
}

func TestAFailingHashProgramMeansRereading(t *testing.T) {
	l := hashingLab(t, "")
	l.replaceHasher(`test ! -f /dev/stdin && sha256sum`)
	audit := l.verifies(0)
	l.expect(audit.VerifiedBytes > 600*kB && audit.RemoteBytes == 0 && !audit.FalseHashes, "everything to be reread", audit)
}

func TestAStoreThatHidesRotIsCaughtAndNeverReliedOn(t *testing.T) {
	l := hashingLab(t, "")
	if _, err := os.Stat("/proc/self/fd"); err != nil {
		t.Skip("the false hash program needs /proc")
	}
	// It reads the hash off the file's name.
	l.replaceHasher(`readlink /proc/$$/fd/0 | grep -Eo '[0-9a-f]{64}' || sha256sum`)
	l.hashesRemotely()
	l.rotIn("f0", "s")
	l.run(anyExit, "check f0 f0")
	l.heldBy("f0", "a")

	// One in each audit's sample is bound to be rotten now.
	for _, name := range l.files("s/blobs", "s/journal") {
		if !strings.HasSuffix(name, filepath.Base(l.copyOf("f0", "s"))) {
			l.rot(name, 40)
		}
	}
	audit := l.verifies(anyExit)
	l.expect(audit.FalseHashes && audit.RemoteBytes == 0 && audit.Corrupt == audit.Checked, "every copy to be reread", audit)
	l.run(0, "log").says("distrusted")
	l.run(0, "repair")
	audit = l.verifies(0)
	l.expect(audit.FalseHashes && audit.RemoteBytes == 0, "the store not to be asked again", audit)
}
