package executor

import (
	"context"
	"errors"
	"fmt"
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
	source        io.Reader
}

// pipeFault is an error of the job's own Stdin or Stdout.
type pipeFault struct{ error }

func connect(p *plan, job Job) (ends *pipes, err error) {
	ends = &pipes{source: job.Stdin}
	if p.Stdin = job.Stdin != nil; p.Stdin {
		if ends.theirs[0], ends.input, err = os.Pipe(); err != nil {
			return nil, err
		}
	}
	if p.Stdin && job.Live && !job.Buffered {
		var pipe unix.Stat_t
		if unix.Fstat(int(ends.theirs[0].Fd()), &pipe) == nil {
			p.Env, ends.source = append(p.Env, fmt.Sprint(stdinVariable, "=", pipe.Ino)), &awkGuard{Reader: job.Stdin, work: Work(job.Dir)}
		}
	}
	if p.Stdout = job.Stdout != nil; p.Stdout {
		if ends.output, ends.theirs[1], err = os.Pipe(); err != nil {
			ends.close()
			return nil, err
		}
	}
	return ends, nil
}

// pump moves the bytes once the launcher has its ends. The channel closes after the last of the output.
func (p *pipes) pump(job Job, abort context.CancelCauseFunc) <-chan struct{} {
	closeAll(p.theirs[:]...)
	if p.input != nil {
		go func() {
			// A command may leave its input unread. One whose input broke must not see an orderly end.
			if readErr, _ := copyBetween(p.input, p.source); readErr != nil {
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
