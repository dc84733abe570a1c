//go:build linux

package e2e

import (
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// onTerminal runs gemsctl on a pseudo-terminal, at which something has been typed.
func (l *lab) onTerminal(line, typed string) *process {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		l.Skipf("no pseudo-terminal: %v", err)
	}
	l.Cleanup(func() { _ = screen.Close() })
	fd := int(screen.Fd())
	l.must(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	l.must(unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 120}))
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	l.must(err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	l.must(err)
	_, err = screen.WriteString(typed)
	l.must(err)

	p := l.prepare("gemsctl", line)
	p.cmd.Stdin, p.cmd.Stderr = terminal, terminal
	p.launch()
	l.must(terminal.Close())
	_, _ = io.Copy(&p.stderr, screen) // it ends in an error once the program has gone
	return p
}

func TestLongCommandsShowProgressRateAndTimeLeftOnlyOnATerminal(t *testing.T) {
	l := newLab(t, "repair: {bandwidth: 1MB}", "a, transfers: 1", "b, transfers: 1")
	for _, name := range numbered("f", 5) {
		l.fill(400*kB, name)
		l.run(0, "put --first-copy", name, name)
	}
	l.onTerminal("repair", "").exits(0).says("repairing", " of ", "B/s", "s left")
	l.remove(l.copyOf("f0", "a"), l.copyOf("f1", "a"))
	l.run(3, "audit")
	l.expect(l.run(0, "repair").stderr.String() == "", "no progress in a pipe")
}

func TestGCAsksAtItsCapOnATerminal(t *testing.T) {
	l := newLab(t, "", "a", "b", "c")
	l.stock(kB, "f")
	l.configure(oneCopy, "a", "b", "c")
	l.onTerminal("gc", "\n").exits(1).says("[y/N]")
	l.heldBy("f", "a", "b", "c")
	l.onTerminal("gc", "y\n").exits(0)
	l.expect(len(l.holders("f")) == 1, "one copy")
}
