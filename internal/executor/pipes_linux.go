package executor

import (
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Where the launcher finds the command's standard input and output.
const (
	stdinDescriptor  = 3
	stdoutDescriptor = 4
)

// descriptors are the command's first three.
func (p plan) descriptors(noInput uintptr) []uintptr {
	fds := []uintptr{noInput, 2, 2}
	if p.Stdin {
		fds[0] = stdinDescriptor
	}
	if p.Stdout {
		fds[1] = stdoutDescriptor
	}
	return fds
}

// pipes are both ends of a command's input and output. Those that the job lacks are nil.
type pipes struct {
	input, output *os.File
	theirs        [2]*os.File
}

// pipeFault is an error of the job's own Stdin or Stdout.
type pipeFault struct{ error }

func connect(p *plan, job Job) (ends *pipes, err error) {
	ends = &pipes{}
	if p.Stdin = job.Stdin != nil; p.Stdin {
		if ends.theirs[0], ends.input, err = os.Pipe(); err != nil {
			return nil, err
		}
	}
	if p.Stdout = job.Stdout != nil; p.Stdout && job.Live {
		// A machine without terminals still has pipes.
		ends.output, ends.theirs[1], err = openTerminal()
		p.Terminal = err == nil
	}
	if p.Stdout && !p.Terminal {
		if ends.output, ends.theirs[1], err = os.Pipe(); err != nil {
			ends.close()
			return nil, err
		}
	}
	return ends, nil
}

// openTerminal returns the ends of a pseudo-terminal that changes no byte.
func openTerminal() (ours, theirs *os.File, err error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	master, err := unix.Open("/dev/ptmx", flags|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	ours = os.NewFile(uintptr(master), "terminal")
	err = errors.Join(unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0), unix.IoctlSetTermios(master, unix.TCSETS, &unix.Termios{Cflag: unix.CS8 | unix.CREAD | unix.B38400}))
	if err != nil {
		return nil, nil, errors.Join(err, ours.Close())
	}
	peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, flags)
	if errno != 0 {
		return nil, nil, errors.Join(errno, ours.Close())
	}
	return ours, os.NewFile(peer, "terminal"), nil
}

// pump moves the bytes once the launcher has its ends. The channel closes after the last of the output.
func (p *pipes) pump(job Job, abort context.CancelCauseFunc) <-chan struct{} {
	closeAll(p.theirs[:]...)
	if p.input != nil {
		go func() {
			// A command may leave its input unread. One whose input broke must not see an orderly end.
			if readErr, _ := copyBetween(p.input, job.Stdin); readErr != nil {
				abort(pipeFault{readErr})
			} else {
				closeAll(p.input)
			}
		}()
	}
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		if p.output == nil {
			return
		}
		readErr, writeErr := copyBetween(job.Stdout, p.output)
		if errors.Is(readErr, unix.EIO) { // the end of a terminal
			readErr = nil
		}
		if err := errors.Join(readErr, writeErr); err != nil {
			abort(pipeFault{err})
		}
	}()
	return drained
}

// copyBetween is io.Copy, but says which side failed.
func copyBetween(w io.Writer, r io.Reader) (readErr, writeErr error) {
	buffer := make([]byte, 64<<10)
	for readErr == nil && writeErr == nil {
		var n int
		if n, readErr = r.Read(buffer); n > 0 {
			_, writeErr = w.Write(buffer[:n])
		}
	}
	if errors.Is(readErr, io.EOF) {
		readErr = nil
	}
	return readErr, writeErr
}

func (*pipes) fault(ctx context.Context) error {
	fault, _ := errors.AsType[pipeFault](context.Cause(ctx))
	return fault.error
}

func (p *pipes) close() { closeAll(p.input, p.output, p.theirs[0], p.theirs[1]) }

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close() // it may be nil, or closed already
	}
}
