package sftp

import (
	"cmp"
	"crypto/rand"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gems-archive/gems/internal/sshtest"
	"github.com/gems-archive/gems/internal/store"
	. "github.com/gems-archive/gems/internal/store/storetest"
)

// sftpServer is OpenSSH's stand-alone program.
func sftpServer(t *testing.T) string {
	for _, path := range []string{"/usr/lib/openssh/sftp-server", "/usr/libexec/openssh/sftp-server", "/usr/libexec/sftp-server"} {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	t.Skip("sftp-server is not installed")
	return ""
}

// behind serves SFTP after some lines of shell.
func behind(t *testing.T, lines string) sshtest.Options {
	script := filepath.Join(t.TempDir(), "serve")
	Must(t, os.WriteFile(script, []byte(lines+"\nexec "+sftpServer(t)), 0o600))
	return sshtest.Options{Subsystem: "/bin/sh " + script}
}

func TestQuota(t *testing.T) {
	s, _ := adopted(t, behind(t, "trap '' XFSZ; ulimit -f 512"))
	Put(t, s, someName, []byte("old"))
	Fails(t, s.Put(t.Context(), someName, Body(Data(3<<20, 1))), store.ErrNoRoom, "quota")
	Holds(t, s, someName, []byte("old"))
	Lists(t, s, "", store.MarkerName, someName)
	Must(t, s.Delete(t.Context(), someName))
}

func TestTalkativeStartUpFiles(t *testing.T) {
	server := sshtest.Require(t, behind(t, "echo Welcome to the cluster"))
	Fails(t, open(t, optionsFor(t, server)).Prepare(t.Context()), nil, ".bashrc")
}

func TestRefusals(t *testing.T) {
	s, server := adopted(t, sshtest.Options{})
	Put(t, s, someName, []byte("x"))
	serve := func(flags string) {
		server.Subsystem = "internal-sftp " + flags
		Must(t, server.Restart())
		s.Close()
	}
	serve("-R")
	Fails(t, s.Put(t.Context(), someName, Body([]byte("y"))), store.ErrNoRoom, "let the account write")
	Fails(t, s.Delete(t.Context(), someName), store.ErrRefused)
	Holds(t, s, someName, []byte("x"))
	serve("-P read,readdir")
	Fails(t, TryRead(t, s, someName), store.ErrUnreadable, "let the account read")
	Fails(t, TryList(t, s, "blobs/"), nil, "may read")
}

func advises(t *testing.T, s *Store, topics ...string) {
	t.Helper()
	advice, err := s.Advice(t.Context())
	Must(t, err)
	if !slices.EqualFunc(advice, topics, strings.Contains) {
		t.Errorf("the advice is %q, want %q", advice, topics)
	}
}

func TestServerWithoutExtensions(t *testing.T) {
	s, _ := adopted(t, sshtest.Options{Subsystem: "internal-sftp -P fsync,posix-rename,statvfs,limits"})
	advises(t, s, "cannot sync files", "cannot replace", "free space")
	for _, data := range [][]byte{[]byte("old"), Data(1<<20, 1)} {
		Put(t, s, someName, data)
		Holds(t, s, someName, data)
	}
	if space, err := s.Space(t.Context()); err != nil || space != (store.Space{}) {
		t.Errorf("the space is %+v, %v", space, err)
	}
}

func TestSpace(t *testing.T) {
	s, _ := adopted(t, sshtest.Options{})
	advises(t, s)
	var want syscall.Statfs_t
	Must(t, syscall.Statfs(s.root, &want))
	space, err := s.Space(t.Context())
	Must(t, err)
	if space.Total == 0 || (space.Files == 0) != (want.Files == 0) || space.FreeFiles > space.Files {
		t.Errorf("the space is %+v on %+v", space, want)
	}
}

// TestOrderOfWrites reads the server's own account of a put.
func TestOrderOfWrites(t *testing.T) {
	log := filepath.Join(t.TempDir(), "log")
	server := sshtest.Require(t, behind(t, ""))
	Must(t, os.WriteFile(strings.TrimPrefix(server.Subsystem, "/bin/sh "), []byte("exec "+sftpServer(t)+" -e -l DEBUG1 2>>"+log), 0o600))
	s := place(open(t, optionsFor(t, server)), false)
	Adopt(t, s)
	Must(t, os.Truncate(log, 0))
	Put(t, s, someName, []byte("x"))
	text, err := os.ReadFile(log)
	Must(t, err)
	var steps []string
	for _, match := range regexp.MustCompile(`(?m)^(fsync|posix-rename) .*/([^/"]*)"`).FindAllStringSubmatch(string(text), -1) {
		steps = append(steps, match[1]+" "+cmp.Or(filepath.Ext(match[2]), match[2]))
	}
	if want := []string{"fsync " + store.TempSuffix, "posix-rename object", "fsync ab", "fsync $store", "fsync blobs"}; !slices.Equal(steps, want) {
		t.Errorf("the server did %q, want %q", steps, want)
	}
}

func TestAccountWithoutShell(t *testing.T) {
	for _, subsystem := range []string{"", sftpServer(t)} {
		s, _ := adopted(t, sshtest.Options{SFTPOnly: true, Subsystem: subsystem})
		_, err := s.Hash(t.Context(), store.MarkerName, store.NoTick)
		Fails(t, err, nil, "remove remote_hash")
		advises(t, s, "shell")
	}
}

func TestShellSeesOtherPaths(t *testing.T) {
	server := sshtest.Require(t, sshtest.Options{})
	o := optionsFor(t, server)
	// The test server's SFTP starts in another folder than its shell.
	o.Root, o.RemoteHash = "/~/"+rand.Text(), true
	s := open(t, o)
	Adopt(t, s)
	_, err := s.Hash(t.Context(), store.MarkerName, store.NoTick)
	Fails(t, err, nil, "same paths")
}
