//go:build linux

package netlab

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// Launch starts a program on a host. It runs under this name until it is killed, or the Cluster closed.
func (c *Cluster) Launch(host, name string, argv ...string) error {
	log, err := os.OpenFile(c.LogFile(name), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := c.Command(context.Background(), host, argv...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, "HOME="+filepath.Join(c.Dir, host)), log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	c.running[name] = cmd
	return nil
}

// StartNode starts a node that has joined, under its own name.
func (c *Cluster) StartNode(node string) error {
	return c.Launch(node, node, filepath.Join(c.bin, "gemsnode"), "--state", c.state(node))
}

// Kill ends a node or another program without warning.
func (c *Cluster) Kill(name string) { c.end(name, syscall.SIGKILL) }

// Stop asks a program to end, and waits until it has.
func (c *Cluster) Stop(name string) { c.end(name, syscall.SIGTERM) }

// Signal sends a running program a signal that need not end it.
func (c *Cluster) Signal(name string, signal syscall.Signal) error {
	return c.running[name].Process.Signal(signal)
}

// Gemsctl prepares a command on a host. It uses gemsd's socket, unless it is given --server.
func (c *Cluster) Gemsctl(ctx context.Context, host string, args ...string) *exec.Cmd {
	cmd := c.Command(ctx, host, append([]string{filepath.Join(c.bin, "gemsctl")}, args...)...)
	cmd.Env = append(cmd.Env, "GEMS_CONFIG="+c.ConfigFile())
	return cmd
}

// Runs reports whether a program has been started, and not ended since.
func (c *Cluster) Runs(name string) bool { return c.running[name] != nil }

func (c *Cluster) end(name string, signal syscall.Signal) {
	cmd := c.running[name]
	if cmd == nil {
		return
	}
	// Signals fail only if it has ended already, and its log then says why.
	_ = cmd.Process.Signal(signal)
	defer time.AfterFunc(patience, func() { _ = cmd.Process.Kill() }).Stop()
	_ = cmd.Wait()
	delete(c.running, name)
}

// Garble starts to damage what a node of a Garbled site sends. The log of NODE-garbler has a line for each bit.
func (c *Cluster) Garble(node string) error {
	return c.Signal(node+"-garbler", syscall.SIGUSR1)
}

// LogFile has all that a program has printed. gemsd's name is Control.
func (c *Cluster) LogFile(name string) string { return filepath.Join(c.Dir, name+".log") }

// Logs returns the end of every program's log.
func (c *Cluster) Logs() (text string) {
	files, _ := filepath.Glob(c.LogFile("*")) // only a bad pattern fails
	for _, file := range files {
		if said, _ := os.ReadFile(file); len(said) > 0 {
			text += fmt.Sprintf("%s:\n%s\n", filepath.Base(file), lastOf(said))
		}
	}
	return text
}
