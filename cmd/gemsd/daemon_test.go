package main

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
)

var errBusy = errors.New("locked")

type fakeArchive struct {
	archive
	runErr, reloadErr error
	// health answers each check of the watchdog.
	health chan error
	closed atomic.Bool
}

func (f *fakeArchive) Status(context.Context) (client.Status, error) {
	return client.Status{Problems: 7}, nil
}

func (f *fakeArchive) Config(context.Context) *config.Config { return &config.Config{} }

func (f *fakeArchive) Run(ctx context.Context) error {
	if f.runErr != nil {
		return f.runErr
	}
	<-ctx.Done()
	return ctx.Err()
}

func (f *fakeArchive) Alive(context.Context) error  { return <-f.health }
func (f *fakeArchive) Reload(context.Context) error { return f.reloadErr }
func (f *fakeArchive) Close() error                 { f.closed.Store(true); return nil }

// rig runs gemsd's command line on a fake engine, under a fake systemd.
type rig struct {
	*testing.T
	socket         string
	eng            fakeArchive
	locked         atomic.Bool
	systemd        net.PacketConn
	stdout, stderr bytes.Buffer
}

func newRig(t *testing.T) *rig {
	dir := t.TempDir()
	r := &rig{T: t, socket: filepath.Join(dir, "gemsd.sock")}
	var err error
	if r.systemd, err = net.ListenPacket("unixgram", filepath.Join(dir, "notify")); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.systemd.Close() })
	t.Setenv("NOTIFY_SOCKET", r.systemd.LocalAddr().String())
	t.Setenv("WATCHDOG_USEC", "")
	t.Setenv("WATCHDOG_PID", "")
	return r
}

func (r *rig) configure(flag string, log zerolog.Logger) (*daemon, error) {
	if flag == "bad.yaml" {
		return nil, client.Errorf(client.CodeUsage, "bad.yaml:3: unknown key")
	}
	return &daemon{
		socket: r.socket,
		log:    log,
		locked: func(err error) bool { return errors.Is(err, errBusy) },
		open: func(context.Context) (archive, error) {
			if r.locked.Load() {
				return nil, errBusy
			}
			return &r.eng, nil
		},
	}, nil
}

func (r *rig) start(args ...string) <-chan int {
	exit := make(chan int, 1)
	go func() { exit <- execute(append([]string{}, args...), &r.stdout, &r.stderr, r.configure) }()
	return exit
}

func (r *rig) nextNotice() string {
	r.Helper()
	buf := make([]byte, 256)
	_ = r.systemd.SetReadDeadline(time.Now().Add(time.Minute))
	n, _, err := r.systemd.ReadFrom(buf)
	if err != nil {
		r.Fatal(err)
	}
	return string(buf[:n])
}

func (r *rig) expectNotice(prefix string) {
	r.Helper()
	if got := r.nextNotice(); !strings.HasPrefix(got, prefix) {
		r.Fatalf("systemd was told %q, want %q", got, prefix)
	}
}

func (r *rig) signal(sig syscall.Signal) {
	if err := syscall.Kill(os.Getpid(), sig); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) expectExit(exit <-chan int, code int, logged string) {
	r.Helper()
	if got := <-exit; got != code || strings.Count(r.stdout.String()+r.stderr.String(), logged) != 1 {
		r.Fatalf("exit %d, want %d and %q once in:\n%s%s", got, code, logged, &r.stdout, &r.stderr)
	}
}

func TestServeReloadStop(t *testing.T) {
	r := newRig(t)
	r.eng.reloadErr = errors.New("unknown key")
	exit := r.start()
	r.expectNotice("READY=1")
	r.signal(syscall.SIGHUP)
	r.expectNotice("RELOADING=1\nMONOTONIC_USEC=")
	r.expectNotice("READY=1")

	second := &rig{T: t, socket: r.socket}
	second.expectExit(second.start(), 1, "already running")

	remote, err := client.Dial(t.Context(), r.socket)
	if err != nil {
		t.Fatal(err)
	}
	if status, err := remote.Status(t.Context()); err != nil || status.Problems != 7 {
		t.Fatalf("Status = %+v, %v", status, err)
	}

	r.signal(syscall.SIGTERM)
	r.expectNotice("STOPPING=1")
	r.expectExit(exit, 0, "keeping the old configuration")
	if _, err := os.Lstat(r.socket); !errors.Is(err, fs.ErrNotExist) || !r.eng.closed.Load() {
		t.Errorf("socket: %v; engine closed: %v", err, r.eng.closed.Load())
	}
}

func TestWaitsForLock(t *testing.T) {
	for name, freed := range map[string]bool{"freed": true, "stopped": false} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.locked.Store(true)
			exit := r.start()
			r.expectNotice("EXTEND_TIMEOUT")
			r.expectNotice("EXTEND_TIMEOUT")
			r.locked.Store(!freed)
			for ready := false; freed && !ready; {
				ready = r.nextNotice() == "READY=1"
			}
			r.signal(syscall.SIGINT)
			r.expectExit(exit, 0, "holds the state lock")
		})
	}
}

func TestWatchdogNeedsLiveEngine(t *testing.T) {
	r := newRig(t)
	t.Setenv("WATCHDOG_USEC", "4000")
	r.eng.health = make(chan error)
	exit := r.start()
	r.expectNotice("READY=1")
	r.eng.health <- errors.New("stuck")
	r.eng.health <- nil
	r.expectNotice("WATCHDOG=1")
	r.signal(syscall.SIGTERM)
	r.expectNotice("STOPPING=1")
	close(r.eng.health)
	r.expectExit(exit, 0, "stuck")
}

func TestExitCodes(t *testing.T) {
	for _, c := range []struct {
		args string
		code int
		says string
	}{
		{"--help", 0, "gemsd --config /etc"},
		{"--version", 0, "gemsd version "},
		{"--confg x", 2, "unknown flag"},
		{"extra", 2, "see gemsd --help"},
		{"--config bad.yaml", 2, "bad.yaml:3"},
		{"--config good.yaml", 1, `"error":"catalog broke"`},
	} {
		r := newRig(t)
		r.eng.runErr = errors.New("catalog broke")
		r.expectExit(r.start(strings.Fields(c.args)...), c.code, c.says)
	}
}
