package sftp

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/gems-archive/gems/internal/sshtest"
	"github.com/gems-archive/gems/internal/store"
	. "github.com/gems-archive/gems/internal/store/storetest"
)

func keygen(t *testing.T, args ...string) {
	t.Helper()
	if out, err := exec.Command("ssh-keygen", append([]string{"-q"}, args...)...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

func text(t *testing.T, file string) string {
	t.Helper()
	data, err := os.ReadFile(file)
	Must(t, err)
	return string(data)
}

func write(t *testing.T, file, text string) {
	t.Helper()
	Must(t, cmp.Or(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(text), 0o600)))
}

func newKey(t *testing.T) string {
	file := filepath.Join(t.TempDir(), "key")
	Must(t, sshtest.NewKey(file))
	return file
}

func logIn(t *testing.T, o Options) error { return open(t, o).Prepare(t.Context()) }

// eachClient runs a test with the built-in client and with ssh_command.
func eachClient(t *testing.T, test func(*testing.T, *sshtest.Server, Options)) {
	for name, command := range map[string]string{"BuiltIn": "", "Command": "ssh -F /dev/null -o IdentityAgent=none -o GlobalKnownHostsFile=/dev/null"} {
		t.Run(name, func(t *testing.T) {
			server := sshtest.Require(t, sshtest.Options{})
			o := optionsFor(t, server)
			o.SSHCommand = command
			test(t, server, o)
		})
	}
}

// deniedOnce checks that many calls make one attempt, and that a new process would say the same.
func deniedOnce(t *testing.T, server *sshtest.Server, s *Store, words ...string) {
	t.Helper()
	before := server.Logged("Connection from")
	first := TryRead(t, s, store.MarkerName)
	Fails(t, first, nil, words...)
	for range 20 {
		Fails(t, TryList(t, s, ""), nil, first.Error())
	}
	if attempts := server.Logged("Connection from") - before; attempts != 1 {
		t.Errorf("%d attempts", attempts)
	}
	Fails(t, logIn(t, s.options), nil, first.Error())
}

func TestUnknownAndChangedHostKey(t *testing.T) {
	eachClient(t, func(t *testing.T, server *sshtest.Server, o Options) {
		Must(t, os.Remove(server.KnownHosts))
		s := open(t, o)
		deniedOnce(t, server, s, "unknown", "administrator")
		Must(t, server.Trust())
		Adopt(t, s)

		Must(t, server.ChangeHostKey())
		s.Close()
		deniedOnce(t, server, s, "has changed", "administrator")
		if server.Logged("publickey") > 0 {
			t.Error("a key was offered to an unverified server")
		}
		Must(t, server.Trust())
		Must(t, TryRead(t, s, store.MarkerName))
	})
}

func TestRefusedLogin(t *testing.T) {
	eachClient(t, func(t *testing.T, server *sshtest.Server, o Options) {
		o.IdentityFile = newKey(t)
		s := open(t, o)
		deniedOnce(t, server, s, "refused the login")
		write(t, server.AuthorizedKeys, text(t, o.IdentityFile+".pub"))
		s.pool.mu.Lock()
		s.pool.failed = s.pool.failed.Add(-loginBackoff.First - time.Second)
		s.pool.mu.Unlock()
		Adopt(t, s)
	})
}

func TestFormsOfKnownHosts(t *testing.T) {
	authority, rsa := newKey(t), filepath.Join(t.TempDir(), "rsa")
	keygen(t, "-t", "rsa", "-b", "2048", "-N", "", "-f", rsa)
	server := sshtest.Require(t, sshtest.Options{})
	ed25519, ecdsa := server.HostKeyFiles()[0]+".pub", server.HostKeyFiles()[1]+".pub"
	keygen(t, "-s", authority, "-h", "-I", "test", "-n", "127.0.0.1", ed25519)
	server.Config = []string{"HostKey " + rsa, "HostCertificate " + certificateFile(server.HostKeyFiles()[0])}
	Must(t, server.Restart())
	host := knownhosts.Normalize(server.Address)
	stranger := "@cert-authority " + host + " " + text(t, newKey(t)+".pub")
	for lines, want := range map[string]string{
		host + " " + text(t, ecdsa):                                  "",
		"a broken line\n" + host + " " + text(t, rsa+".pub"):         "",
		knownhosts.HashHostname(host) + " " + text(t, ed25519):       "",
		"@cert-authority " + host + " " + text(t, authority+".pub"):  "",
		stranger + host + " " + text(t, ed25519):                     "",
		stranger:                                                     "no valid certificate",
		"[127.0.0.1]:1 " + text(t, ed25519):                          "is unknown",
		host + " " + text(t, ecdsa) + "@revoked * " + text(t, ecdsa): "revoked",
	} {
		write(t, server.KnownHosts, lines)
		if err := logIn(t, optionsFor(t, server)); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("with %q: %v, want %q", lines, err, want)
		}
	}
}

func TestDefaultFilesAndUserCertificate(t *testing.T) {
	authority, home := newKey(t), t.TempDir()
	server := sshtest.Require(t, sshtest.Options{Config: []string{"TrustedUserCAKeys " + authority + ".pub"}})
	t.Setenv("HOME", home)
	o := optionsFor(t, server)
	o.User, o.IdentityFile, o.KnownHosts = "", "", ""
	write(t, inSSHFolder("known_hosts"), text(t, server.KnownHosts))
	Fails(t, logIn(t, o), nil, "no key", "identity_file")
	Must(t, sshtest.NewKey(inSSHFolder("id_ed25519")))
	Fails(t, logIn(t, o), nil, "refused the login", "id_ed25519")
	keygen(t, "-s", authority, "-I", "test", "-n", server.User, inSSHFolder("id_ed25519.pub"))
	Must(t, logIn(t, o))
}

// startAgent serves the key from an agent of the test's own.
func startAgent(t *testing.T, private string) {
	key, err := ssh.ParseRawPrivateKey([]byte(private))
	Must(t, err)
	keyring := agent.NewKeyring()
	Must(t, keyring.Add(agent.AddedKey{PrivateKey: key}))
	listener, err := net.Listen("unix", filepath.Join(shortDir(t), "agent"))
	Must(t, err)
	t.Cleanup(func() { Must(t, listener.Close()) })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { _, _ = agent.ServeAgent(keyring, conn), conn.Close() }()
		}
	}()
	t.Setenv("SSH_AUTH_SOCK", listener.Addr().String())
}

// shortDir has a path short enough for a socket.
func shortDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "ssh")
	Must(t, err)
	t.Cleanup(func() { Must(t, os.RemoveAll(dir)) })
	return dir
}

func TestEncryptedKeyAndAgent(t *testing.T) {
	server := sshtest.Require(t, sshtest.Options{})
	o, private := optionsFor(t, server), text(t, server.IdentityFile)
	keygen(t, "-p", "-a", "1", "-P", "", "-N", "a passphrase", "-f", o.IdentityFile)
	Fails(t, logIn(t, o), nil, "has a passphrase", "ssh-add "+o.IdentityFile)
	if server.Logged("Connection from") > 0 {
		t.Error("the server was bothered without a key")
	}
	startAgent(t, private)
	Must(t, logIn(t, o))
	o.IdentityFile = ""
	Must(t, logIn(t, o))
	o.IdentityFile = newKey(t)
	Fails(t, logIn(t, o), nil, "refused the login")
}

func TestCommandOverridesLaxConfiguration(t *testing.T) {
	server := sshtest.Require(t, sshtest.Options{})
	config := filepath.Join(t.TempDir(), "config")
	write(t, config, "StrictHostKeyChecking no\nNoHostAuthenticationForLocalhost yes\nIdentityAgent none\nGlobalKnownHostsFile /dev/null\n")
	write(t, server.KnownHosts, "")
	o := optionsFor(t, server)
	o.SSHCommand = "ssh -F " + config
	Fails(t, logIn(t, o), nil, "unknown")
	o.SSHCommand = filepath.Join(t.TempDir(), "absent")
	Fails(t, logIn(t, o), nil, "installed")
}

// TestCommandUsesJumpHostAndSharedConnection withdraws the key once the master is up, as a second factor would.
func TestCommandUsesJumpHostAndSharedConnection(t *testing.T) {
	jump := sshtest.Require(t, sshtest.Options{Config: []string{"DisableForwarding no"}})
	server := sshtest.Require(t, sshtest.Options{})
	o := optionsFor(t, server)
	o.IdentityFile, o.KnownHosts = "", ""
	o.SSHCommand = fmt.Sprintf("%s -o 'ProxyCommand=%s -W %%h:%%p ssh://%s'", server.Command(), jump.Command(), jump.Address)
	Must(t, logIn(t, o))
	if jump.Logged("Accepted publickey") == 0 {
		t.Error("the jump host was not used")
	}

	socket := filepath.Join(shortDir(t), "master")
	o.SSHCommand = server.Command() + " -S " + socket
	master := exec.CommandContext(t.Context(), "sh", "-c", "exec "+o.SSHCommand+" -M -N ssh://"+server.Address)
	Must(t, master.Start())
	t.Cleanup(func() { _ = master.Wait() })
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat(socket); err == nil {
			break
		}
	}
	write(t, server.AuthorizedKeys, "")
	Adopt(t, open(t, o))
}

func TestAHostLeftInTheCommandIsPointedOut(t *testing.T) {
	server := sshtest.Require(t, sshtest.Options{})
	o := optionsFor(t, server)
	o.SSHCommand = server.Command() + " 127.0.0.1"
	Fails(t, logIn(t, o), nil, "leave the host out")
}
