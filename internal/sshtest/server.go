// Package sshtest runs a real OpenSSH server on loopback, for tests and
// benchmarks. It has its own keys and configuration, and lets in the user who
// runs it.
package sshtest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gems-archive/gems/internal/tooltest"
)

const (
	startTimeout = time.Minute
	// Another process can take a free port before the server binds it.
	startAttempts = 3
	// privilegeFolder is demanded by an sshd that runs as root. Debian's service makes it at boot.
	privilegeFolder = "/run/sshd"
)

// Options change the server. Changes to a Server's take effect at Restart.
type Options struct {
	// SFTPOnly denies the account a shell.
	SFTPOnly bool
	// Subsystem is the command that serves SFTP, by default internal-sftp.
	Subsystem string
	// Config has more lines for sshd_config, which win over the usual ones.
	Config []string
}

// Server is one sshd. Stop, Kill and Restart are not for concurrent use.
type Server struct {
	Options
	// Address is 127.0.0.1:port.
	Address, User string
	// IdentityFile is a key that the server accepts, and KnownHosts has the
	// server's keys.
	IdentityFile, KnownHosts string
	// AuthorizedKeys is read at every login.
	AuthorizedKeys string
	// Home is $HOME in the server's sessions, and where SFTP starts.
	Home string

	dir     string
	process *exec.Cmd
	exited  <-chan struct{}
}

func program() (string, error) {
	path, err := exec.LookPath("sshd")
	if err != nil {
		if path, err = exec.LookPath("/usr/sbin/sshd"); err != nil {
			return "", errors.New("sshd is not installed; install openssh-server")
		}
	}
	return filepath.Abs(path)
}

// Require starts a server that lasts as long as the test. Without sshd it skips
// the test, or fails it if CI=true.
func Require(t testing.TB, options Options) *Server {
	t.Helper()
	_, missing := program()
	_, nameless := user.Current()
	if err := cmp.Or(missing, nameless); err != nil {
		tooltest.Lacking(t, err)
	}
	server, err := Start(t.TempDir(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Kill)
	return server
}

// Start runs a server that keeps its keys and log in dir, and waits until it serves.
func Start(dir string, options Options) (*Server, error) {
	me, err := user.Current()
	if err != nil {
		return nil, err
	}
	s := &Server{
		Options: options, User: me.Username, dir: dir, Home: filepath.Join(dir, "home"),
		IdentityFile: filepath.Join(dir, "identity"), KnownHosts: filepath.Join(dir, "known_hosts"),
		AuthorizedKeys: filepath.Join(dir, "authorized_keys"),
	}
	if os.Geteuid() == 0 {
		_ = os.Mkdir(privilegeFolder, 0o755) // sshd says so if it is still missing
	}
	if err := cmp.Or(os.MkdirAll(s.Home, 0o700), s.makeIdentity(), s.makeHostKeys()); err != nil {
		return nil, err
	}
	for range startAttempts {
		if s.Address, err = tooltest.FreeAddress(); err != nil {
			return nil, err
		}
		if err = cmp.Or(s.Trust(), s.Restart()); err == nil {
			return s, nil
		}
	}
	return nil, err
}

// URL names an absolute folder as a store.
func (s *Server) URL(folder string) string { return "sftp://" + s.User + "@" + s.Address + folder }

// Command is an ssh_command that reads none of the user's settings and asks no agent.
func (s *Server) Command() string {
	return fmt.Sprintf("ssh -F /dev/null -o IdentityAgent=none -o GlobalKnownHostsFile=/dev/null -o UserKnownHostsFile=%q -i %q", s.KnownHosts, s.IdentityFile)
}

func (s *Server) logFile() string { return filepath.Join(s.dir, "log") }

// Logged counts how often the server has logged some words since it last started.
func (s *Server) Logged(words string) int {
	log, _ := os.ReadFile(s.logFile()) // no log, no words
	return bytes.Count(log, []byte(words))
}

func (s *Server) config() string {
	subsystem := cmp.Or(s.Subsystem, "internal-sftp -d "+s.Home)
	lines := append([]string{}, s.Config...)
	if s.SFTPOnly {
		lines = append(lines, "ForceCommand "+subsystem)
	}
	for _, file := range s.HostKeyFiles() {
		lines = append(lines, fmt.Sprintf("HostKey %q", file))
	}
	return strings.Join(append(lines,
		"ListenAddress "+s.Address, "PidFile none", "LogLevel VERBOSE", "Subsystem sftp "+subsystem,
		fmt.Sprintf("AuthorizedKeysFile %q", s.AuthorizedKeys), fmt.Sprintf("SetEnv %q", "HOME="+s.Home),
		"StrictModes no", "UsePAM no", "PasswordAuthentication no", "KbdInteractiveAuthentication no",
		"PermitUserRC no", "DisableForwarding yes", "",
	), "\n")
}

// Restart kills the server if it runs, and starts it on the same port.
func (s *Server) Restart() error {
	s.Kill()
	sshd, err := program()
	config := filepath.Join(s.dir, "sshd_config")
	if err := cmp.Or(err, os.WriteFile(config, []byte(s.config()), 0o600), os.WriteFile(s.logFile(), nil, 0o600)); err != nil {
		return err
	}
	process := exec.Command(sshd, "-D", "-f", config, "-E", s.logFile())
	process.Env, process.SysProcAttr = []string{}, tooltest.DieWithParent()
	exited, err := tooltest.Start(process)
	if err != nil {
		return err
	}
	s.process, s.exited = process, exited
	for deadline := time.After(startTimeout); s.Logged("Server listening") == 0; {
		select {
		case <-time.After(5 * time.Millisecond):
			continue
		case <-exited:
		case <-deadline:
		}
		s.Kill()
		log, _ := os.ReadFile(s.logFile())
		return fmt.Errorf("sshd did not start: %s", log)
	}
	return nil
}

// Stop ends the server and its sessions in good order. A stopped server stays stopped.
func (s *Server) Stop() { s.end(syscall.SIGTERM) }

// Kill ends the server and its sessions as a crash would.
func (s *Server) Kill() { s.end(syscall.SIGKILL) }

func (s *Server) end(signal syscall.Signal) {
	if s.process == nil {
		return
	}
	select {
	case <-s.exited:
	default:
		// Sessions leave the server's process group, and would outlive it.
		for _, pid := range family(s.process.Process.Pid) {
			_ = syscall.Kill(pid, signal) // it may have just ended
		}
		<-s.exited
	}
	s.process = nil
}

// family is a process and, where there is a /proc, its descendants.
func family(root int) []int {
	children := map[int][]int{}
	files, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, file := range files {
		stat, _ := os.ReadFile(file)
		var pid, parent int
		var state string
		_, noPid := fmt.Sscan(string(stat), &pid)
		_, noParent := fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent)
		if noPid == nil && noParent == nil {
			children[parent] = append(children[parent], pid)
		}
	}
	pids := []int{root}
	for i := 0; i < len(pids); i++ {
		pids = append(pids, children[pids[i]]...)
	}
	return pids
}
