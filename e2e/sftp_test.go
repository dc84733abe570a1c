package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/sshtest"
)

// loginNode starts an SSH server, and makes its key and its host key the lab user's own.
func (l *lab) loginNode(options sshtest.Options) *sshtest.Server {
	server := sshtest.Require(l, options)
	key, err := os.ReadFile(server.IdentityFile)
	l.must(err)
	l.write(".ssh/id_ed25519", key)
	l.must(os.Symlink(server.KnownHosts, l.path(".ssh/known_hosts")))
	return server
}

// onLoginNode configures a store whose folder is the lab's of that name.
func (l *lab) onLoginNode(server *sshtest.Server, store string) string {
	return fmt.Sprintf("%s, url: %q", store, server.URL(l.path(store)))
}

// sftpLab has one file, f, on an SFTP store, hpc, and a directory, a.
func sftpLab(t *testing.T, options sshtest.Options, keys string) (*lab, *sshtest.Server) {
	l := emptyLab(t)
	server := l.loginNode(options)
	l.configure(noTrash, l.onLoginNode(server, "hpc")+keys, "a")
	l.run(0, "init")
	l.stock(100*kB, "f")
	return l, server
}

// outage checks that hpc is unreachable for this cause, and that nothing counts as lost.
func (l *lab) outage(cause string) {
	l.Helper()
	audit := ask[client.AuditReport](l, 3, "audit --verify")
	l.expect(audit.Missing+audit.Corrupt == 0 && strings.Contains(audit.Stores[0].Error, cause), "no loss, and the words "+cause, audit)
	l.returns("f", "f")
}

func (l *lab) nothingToRepair() {
	l.Helper()
	l.expect(ask[client.RepairReport](l, 0, "repair").CopiedBytes == 0, "nothing to repair")
	l.sound()
}

func TestSFTPStoreIsOneLineAndHealsBothWays(t *testing.T) {
	l, server := sftpLab(t, sshtest.Options{SFTPOnly: true}, "")
	l.stock(unpacked, "large")
	l.remove("hpc/blobs")
	l.finds(3, "audit", client.Findings{Missing: 2})
	l.run(0, "repair")
	l.rotIn("large", "hpc")
	l.finds(3, "audit --verify", client.Findings{Corrupt: 1})
	l.run(0, "repair")

	l.remove("a/blobs", "gems.state", "gems.yaml")
	l.run(anyExit, "recover", server.URL(l.path("hpc")))
	l.confirmStores()
	l.run(anyExit, "recover")
	l.returns("large", "large")
	l.run(0, "repair")
	l.sound()

	l.fill(kB, "hpc/thesis.tex")
	l.finds(0, "audit", client.Findings{Unknown: 1})
	l.run(0, "rm f")
	l.run(0, "rm large")
	l.run(0, "gc --yes")
	l.expect(l.bytesIn("hpc/blobs") == 0 && l.exists("hpc/thesis.tex"), "only the blobs to go", l.files("hpc"))
}

func TestSFTPThroughSSHCommand(t *testing.T) {
	l := emptyLab(t)
	server := sshtest.Require(t, sshtest.Options{})
	l.env = append(l.env, "PATH="+os.Getenv("PATH"))
	l.configure("", fmt.Sprintf("%s, remote_hash: true, ssh_command: %q", l.onLoginNode(server, "hpc"), server.Command()), "a")
	l.run(0, "init")
	l.serve()
	l.stock(100*kB, "f")
	l.sound()
	server.Kill()
	l.outage("ssh_command")
	l.must(server.Restart())
	l.run(0, "audit")
	l.nothingToRepair()
}

func TestChangedHostKeyAndRefusedLoginAreNamedOnceAndLoseNothing(t *testing.T) {
	l, server := sftpLab(t, sshtest.Options{}, "")
	l.must(server.ChangeHostKey())
	l.outage("has changed")
	l.run(3, "status").says("unreachable", "ssh-keygen")
	l.must(server.Trust())
	l.must(sshtest.NewKey(l.path(".ssh/id_ed25519")))
	l.outage("refused the login")
	l.expect(strings.Count(l.run(0, "log").text(), "unreachable") == 1, "the outage to be logged once")

	daemon := l.serve()
	before := server.Logged("Connection from")
	for range 5 {
		l.run(3, "status")
	}
	l.expect(server.Logged("Connection from") <= before+1, "the daemon not to try the login again unasked")
	daemon.signal(syscall.SIGTERM).exits(0)
	l.must(os.WriteFile(server.AuthorizedKeys, l.read(".ssh/id_ed25519.pub"), 0o600))
	l.nothingToRepair()
}

func TestRemoteHashFindsRotOnTheFarSide(t *testing.T) {
	l, _ := sftpLab(t, sshtest.Options{}, ", remote_hash: true")
	l.stock(unpacked, "g", "h", "i")
	audit := ask[client.AuditReport](l, 0, "audit --verify --store hpc")
	l.expect(audit.RemoteBytes > 0 && audit.RemoteBytes < audit.VerifiedBytes, "most to be hashed there, and a sample reread", audit)
	for _, path := range []string{"f", "g", "h"} {
		l.rotIn(path, "hpc")
	}
	l.finds(3, "audit --verify", client.Findings{Corrupt: 3})
	l.run(0, "repair")
	l.sound()
}

func TestRemoteHashWithoutAShellIsNamedAndCopiesAreReread(t *testing.T) {
	l, _ := sftpLab(t, sshtest.Options{SFTPOnly: true}, ", remote_hash: true")
	l.stock(unpacked, "g", "h")
	l.sound()
	l.run(anyExit, "doctor").says("remote_hash", "shell")
}

func TestPurgedSFTPStoreIsNotRecreatedUntilAdoptedAgain(t *testing.T) {
	l, _ := sftpLab(t, sshtest.Options{}, "")
	l.unplug("hpc")
	l.outage("marker")
	l.fill(kB, "g")
	l.run(3, "put g g")
	l.replug("hpc")
	l.run(0, "repair")

	l.remove("hpc")
	l.run(3, "repair --now").says("gemsctl store init hpc")
	l.expect(!l.exists("hpc"), "the store not to be made again unasked")
	l.run(0, "store init hpc")
	l.run(0, "repair")
	l.sound()
}

func TestOneFolderByPathAndBySFTPIsRefused(t *testing.T) {
	l, server := sftpLab(t, sshtest.Options{}, "")
	l.configure("", l.onLoginNode(server, "hpc"), "a", fmt.Sprintf("again, url: %q", server.URL(l.path("a"))))
	l.run(2, "init").says("again", "same place")
}

func TestFullOrReadOnlySFTPStoreIsStillASource(t *testing.T) {
	l := emptyLab(t)
	l.mount("hpc", "2m")
	l.configure(noTrash, l.onLoginNode(l.loginNode(sshtest.Options{}), "hpc"), "a")
	l.run(0, "init")
	l.stock(800*kB, "first")
	l.expect(os.WriteFile(l.path("hpc/hog"), make([]byte, 2<<20), 0o644) != nil, "the disk to fill up")
	l.fill(300*kB, "second", "third")
	l.run(3, "put second second")
	l.storeIs("hpc", client.StoreFull)
	l.expect(len(l.files("hpc/blobs", "hpc/tmp")) == 1, "no partial blobs", l.files("hpc"))
	l.run(0, "rm first")
	l.run(0, "gc")
	l.expect(l.bytesIn("hpc/blobs") < 800*kB, "the space to be freed")
	l.run(0, "repair")

	l.remove("hpc/hog")
	l.must(exec.Command("mount", "-o", "remount,ro", l.path("hpc")).Run())
	l.run(3, "put third third").says("read-only")
	l.remove(l.copyOf("second", "a"))
	l.returns("second", "second")
}

func TestStalledSFTPStoreIsDroppedAndTheOthersCarryOn(t *testing.T) {
	l, server := sftpLab(t, sshtest.Options{}, "")
	proxy := toxiproxy.NewProxy(toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop()), "hpc", "127.0.0.1:0", server.Address)
	l.must(proxy.Start())
	t.Cleanup(proxy.Stop)
	l.must(server.Trust(proxy.Listen))
	// A login fits through in a moment, and a packet of data does not.
	_, err := proxy.Toxics.AddToxicJson(strings.NewReader(`{"type":"bandwidth","stream":"downstream","attributes":{"rate":20}}`))
	l.must(err)
	l.stock(unpacked, "large")
	l.configure(noTrash, strings.Replace(l.onLoginNode(server, "hpc"), server.Address, proxy.Listen, 1)+", stall_timeout: 2s", "a")
	l.outage("stalled")
	l.configure(noTrash, l.onLoginNode(server, "hpc"), "a")
	l.nothingToRepair()
}

func TestAUserOrAReloadEndsTheWaitAfterARefusedLogin(t *testing.T) {
	l, server := sftpLab(t, sshtest.Options{}, "")
	allowed, err := os.ReadFile(server.AuthorizedKeys)
	l.must(err)
	for _, retry := range []func(*process){
		func(*process) { l.run(0, "audit") },
		func(*process) { l.run(0, "doctor") },
		func(daemon *process) { daemon.signal(syscall.SIGHUP).logs("reloaded") },
	} {
		l.must(os.WriteFile(server.AuthorizedKeys, nil, 0o600))
		daemon := l.serve()
		l.outage("`gemsctl audit` tries at once")
		l.must(os.WriteFile(server.AuthorizedKeys, allowed, 0o600))
		retry(daemon)
		// A put waits for a store that was down, but ends no wait itself.
		for tries := 0; !l.healthy(); tries++ {
			l.expect(tries < 20, "the store to be back", l.status())
			l.run(anyExit, "put f f")
		}
		daemon.signal(syscall.SIGTERM).exits(0)
	}
}

func TestAnSFTPStoreMayNotNestWithADirectoryOfItsHost(t *testing.T) {
	l, server := sftpLab(t, sshtest.Options{}, "")
	for _, inner := range []string{fmt.Sprintf("in, url: %q", server.URL(l.path("a/in"))), "in, url: " + l.path("hpc/in")} {
		l.configure("", l.onLoginNode(server, "hpc"), "a", inner)
		l.run(2, "init").says("one inside the other")
		l.expect(len(l.files("a/in", "hpc/in")) == 0, "no marker")
	}
}
