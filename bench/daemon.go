//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// daemonPatience bounds the wait for gemsd to start, and to stop.
const daemonPatience = 30 * time.Second

// daemon is a running gemsd.
type daemon struct {
	cmd *exec.Cmd
	// log and err may be read once exited is closed.
	log    bytes.Buffer
	err    error
	exited chan struct{}
}

// startDaemon returns once the socket accepts connections.
func startDaemon(ctx context.Context, cmd *exec.Cmd, socket string) (*daemon, error) {
	d := &daemon{cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &d.log, &d.log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		d.err = cmd.Wait()
		close(d.exited)
	}()
	ctx, cancel := context.WithTimeout(ctx, daemonPatience)
	defer cancel()
	for {
		if conn, err := net.Dial("unix", socket); err == nil {
			return d, conn.Close()
		}
		select {
		case <-d.exited:
			return nil, fmt.Errorf("gemsd ended before it was ready: %s", tail(d.log.Bytes()))
		case <-ctx.Done():
			return nil, errors.Join(fmt.Errorf("wait for %s: %w", socket, ctx.Err()), d.stop())
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (d *daemon) stop() error {
	// Signals fail only if it has ended already, and then err says how.
	_ = d.cmd.Process.Signal(syscall.SIGTERM)
	defer time.AfterFunc(daemonPatience, func() { _ = d.cmd.Process.Kill() }).Stop()
	<-d.exited
	if d.err != nil {
		return fmt.Errorf("gemsd: %w: %s", d.err, tail(d.log.Bytes()))
	}
	return nil
}

// peakKiB is the most memory that it has had resident.
func (d *daemon) peakKiB() (kib int64, err error) {
	_, err = fmt.Sscan(procField(fmt.Sprintf("/proc/%d/status", d.cmd.Process.Pid), "VmHWM"), &kib)
	if err != nil {
		return 0, fmt.Errorf("read gemsd's peak memory: %w", err)
	}
	return kib, nil
}

// written is the bytes that it has handed to the kernel to write, to anywhere.
func (d *daemon) written() (bytes int64) {
	_, _ = fmt.Sscan(procField(fmt.Sprintf("/proc/%d/io", d.cmd.Process.Pid), "wchar"), &bytes) // the field is always there
	return bytes
}

// processorTime is what all its threads have used.
func (d *daemon) processorTime() time.Duration {
	// The clock of another process, as clock_getcpuclockid makes it.
	const scheduled = 2
	var used unix.Timespec
	_ = unix.ClockGettime(int32(^d.cmd.Process.Pid<<3|scheduled), &used) // it fails only once the process has gone
	return time.Duration(used.Nano())
}
