package api_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/api"
)

var echoCaller = fake{answer: func(ctx context.Context, _ string, _, reply any, _ client.ProgressFunc) error {
	reply.(*client.Status).Notes = []string{client.Caller(ctx)}
	return nil
}}

func expectNoDaemon(t *testing.T, socket string) {
	t.Helper()
	if _, err := client.Dial(t.Context(), socket); !errors.Is(err, client.ErrNoDaemon) {
		t.Errorf("Dial = %v, want ErrNoDaemon", err)
	}
}

func TestSocketAtAnyDepthAndUmask(t *testing.T) {
	for folder, umask := range map[string]int{"near": 0, strings.Repeat("far", 80): 0o077} {
		socket := filepath.Join(t.TempDir(), folder, "s")
		expectNoDaemon(t, socket)
		check(t, os.Mkdir(filepath.Dir(socket), 0o700))
		expectNoDaemon(t, socket)

		old := syscall.Umask(umask)
		d := startAt(t, socket, echoCaller, io.Discard, nil)
		syscall.Umask(old)
		if info, err := os.Stat(socket); err != nil || info.Mode().Perm() != 0o660 {
			t.Errorf("socket is %v, %v", info, err)
		}
		_, err := d.Status(t.Context())
		check(t, err)
		d.stop()
		if _, err := os.Lstat(socket); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("the socket outlived the daemon: %v", err)
		}
	}
}

func TestOnlyAStaleSocketIsReplaced(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	dead, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	check(t, err)
	dead.SetUnlinkOnClose(false)
	check(t, dead.Close())
	expectNoDaemon(t, socket)
	startAt(t, socket, echoCaller, io.Discard, nil).stop()

	check(t, os.WriteFile(socket, []byte("notes"), 0o600))
	_, err = api.Listen(socket)
	expectError(t, err, "in the way")
}

// TestOnlyTheGroupMayCall runs a copy of itself as another user.
func TestOnlyTheGroupMayCall(t *testing.T) {
	const socketVariable, stranger, group = "GEMS_TEST_SOCKET", 54321, 54322
	if socket := os.Getenv(socketVariable); socket != "" {
		remote, err := client.Dial(t.Context(), socket)
		check(t, err)
		status, err := remote.Status(t.Context())
		t.Log("called as", status.Notes, err)
		return
	}
	if os.Geteuid() != 0 {
		t.Skip("changing user needs root")
	}
	dir := t.TempDir()
	check(t, errors.Join(os.Chmod(filepath.Dir(dir), 0o711), os.Chmod(dir, 0o711)))
	self, err := os.ReadFile("/proc/self/exe")
	check(t, err)
	program := filepath.Join(dir, "test")
	check(t, errors.Join(os.WriteFile(program, self, 0o755), os.Chmod(program, 0o755)))
	state := filepath.Join(dir, strings.Repeat("long", 30))
	check(t, errors.Join(os.Mkdir(state, 0o711), os.Chmod(state, 0o711)))
	d := startAt(t, filepath.Join(state, "s"), echoCaller, io.Discard, nil)
	check(t, os.Chown(d.socket, 0, group))

	for gid, want := range map[uint32]string{group: "called as [uid 54321]", stranger: "join the service's group"} {
		cmd := exec.Command(program, "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Dir, cmd.Env = dir, []string{socketVariable + "=" + d.socket}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: stranger, Gid: gid}}
		if out, err := cmd.CombinedOutput(); !strings.Contains(string(out), want) {
			t.Errorf("group %d: want %q, got %v: %s", gid, want, err, out)
		}
	}
}
