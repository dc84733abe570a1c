//go:build linux

// Package netlab builds sites out of network namespaces, joins them with shaped
// links, and runs the real programs in them, for tests and benchmarks.
//
// A namespace has no name and lives only as long as its processes, which die with
// this one. So runs can overlap, and even a killed run leaves nothing behind.
package netlab

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/gems-archive/gems/internal/tooltest"
)

// systemPath adds the folders of ip and tc, which a user's PATH often lacks.
func systemPath() string { return os.Getenv("PATH") + ":/usr/sbin:/sbin" }

// namespace is held open by a process that waits for its input to end.
type namespace struct{ holder *exec.Cmd }

// newNamespace makes one. Without root they all belong to the user namespace of the first.
func newNamespace(first *namespace) (*namespace, error) {
	argv := []string{"unshare", "--net"}
	switch {
	case os.Geteuid() == 0:
	case first == nil:
		argv = append(argv, "--map-root-user")
	default:
		argv = append(first.enter(), argv...)
	}
	const hold = "echo 1 >/proc/sys/net/ipv4/ip_forward && echo ready && read end"
	holder := exec.Command(argv[0], append(argv[1:], "sh", "-c", hold)...)
	var said bytes.Buffer
	holder.Stderr = &said
	if _, err := holder.StdinPipe(); err != nil {
		return nil, err
	}
	ready, err := holder.StdoutPipe()
	if err == nil {
		err = holder.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("make a network namespace: %w; install util-linux", err)
	}
	if _, err := bufio.NewReader(ready).ReadString('\n'); err != nil {
		return nil, fmt.Errorf("make a network namespace, which needs root or user namespaces: %v: %s", holder.Wait(), bytes.TrimSpace(said.Bytes()))
	}
	return &namespace{holder}, nil
}

func (n *namespace) pid() string { return strconv.Itoa(n.holder.Process.Pid) }

func (n *namespace) close() {
	_ = n.holder.Process.Kill() // it may have ended already
	_ = n.holder.Wait()
}

func (n *namespace) enter() []string {
	argv := []string{"nsenter", "--target", n.pid(), "--net"}
	if os.Geteuid() != 0 {
		argv = append(argv, "--user", "--preserve-credentials")
	}
	return append(argv, "--")
}

// command prepares a program with none of the user's settings.
func (n *namespace) command(ctx context.Context, argv ...string) *exec.Cmd {
	argv = append(n.enter(), argv...)
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = []string{"PATH=" + systemPath(), "AWS_EC2_METADATA_DISABLED=true"}
	cmd.SysProcAttr = tooltest.DieWithParent()
	return cmd
}

// batch gives ip or tc one command a line.
func (n *namespace) batch(program string, lines ...string) error {
	cmd := n.command(context.Background(), program, "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
	if said, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s (from iproute2; the kernel needs veth, htb and u32): %w: %s", program, err, bytes.TrimSpace(said))
	}
	return nil
}

// Available says why no network can be built here, if that is so.
func Available() error {
	network, err := NewNetwork(Layout{})
	if err == nil {
		network.Close()
	}
	return err
}

// Require skips a test where no network can be built, or fails it if CI=true.
func Require(t testing.TB) {
	t.Helper()
	if err := Available(); err != nil {
		tooltest.Lacking(t, err)
	}
}
