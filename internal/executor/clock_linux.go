package executor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Linux has no namespace for the wall clock, and a preloaded library would miss static
// programs. So the command is traced: each program loses the vDSO, which makes it ask the
// kernel for the time, and the answers are changed on their way back.

const clockAdvice = "a trial sets the command's clock through ptrace, so allow that: kernel.yama.ptrace_scope must be 0 or 1"

var wallClocks = []uint32{unix.CLOCK_REALTIME, unix.CLOCK_REALTIME_COARSE, unix.CLOCK_REALTIME_ALARM, unix.CLOCK_TAI}

// stopAtClockReads has the kernel stop what this thread starts at each reading of the wall clock.
func stopAtClockReads() error {
	trace := answer(unix.SECCOMP_RET_TRACE)
	filter := []unix.SockFilter{load(callOffset)}
	for _, call := range otherClockCalls {
		filter = append(filter, jump(unix.BPF_JEQ, call, 0, 1), trace)
	}
	filter = append(filter, jump(unix.BPF_JEQ, unix.SYS_CLOCK_GETTIME, 0, uint8(1+2*len(wallClocks))), load(argumentOffset))
	for _, clock := range wallClocks {
		filter = append(filter, jump(unix.BPF_JEQ, clock, 0, 1), trace)
	}
	return install(append(filter, answer(unix.SECCOMP_RET_ALLOW)))
}

// callInfo is the kernel's ptrace_syscall_info. On the way out, number is the call's result.
type callInfo struct {
	_      [16]byte
	stack  uint64
	number int64
	args   [6]uint64
}

// falseClock traces a command, from the thread that started it.
type falseClock struct {
	// shift is in seconds.
	shift   int64
	tracing bool
	// reading has the call that each thread is in.
	reading map[int]callInfo
}

func newFalseClock(start time.Time) *falseClock {
	return &falseClock{shift: start.Unix() - time.Now().Unix(), reading: map[int]callInfo{}}
}

// resume deals with a thread that has stopped, and lets it go on.
func (c *falseClock) resume(thread int, status unix.WaitStatus) (err error) {
	const leavingCall = unix.SIGTRAP | 0x80
	signal, next := 0, unix.PtraceCont
	switch {
	case !c.tracing:
		c.tracing = true
		err = errors.Join(unix.PtraceSetOptions(thread, unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_TRACESECCOMP|unix.PTRACE_O_TRACEEXEC|
			unix.PTRACE_O_TRACEFORK|unix.PTRACE_O_TRACEVFORK|unix.PTRACE_O_TRACECLONE), hideVDSO(thread))
	case status.TrapCause() == unix.PTRACE_EVENT_EXEC:
		err = hideVDSO(thread)
	case status.TrapCause() == unix.PTRACE_EVENT_SECCOMP:
		c.reading[thread], err = callOf(thread)
		next = unix.PtraceSyscall
	case status.StopSignal() == leavingCall:
		err = c.shiftAnswer(thread)
	case status.TrapCause() <= 0 && status.StopSignal() != unix.SIGSTOP: // Each new thread begins with a SIGSTOP.
		signal = int(status.StopSignal())
	}
	// A thread may be killed while it is stopped.
	if err = errors.Join(err, next(thread, signal)); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("cannot set the command's clock: %v; %s", err, clockAdvice)
	}
	return nil
}

func (c *falseClock) shiftAnswer(thread int) error {
	call := c.reading[thread]
	delete(c.reading, thread)
	left, err := callOf(thread)
	if err != nil || left.number < 0 {
		return err
	}
	seconds := call.args[0]
	switch call.number {
	case unix.SYS_CLOCK_GETTIME:
		seconds = call.args[1]
	case unix.SYS_GETTIMEOFDAY:
	default:
		err = setResult(thread, left.number+c.shift)
	}
	if err != nil || seconds == 0 {
		return err
	}
	now, err := peek(thread, seconds)
	if err != nil {
		return err
	}
	return poke(thread, seconds, now+uint64(c.shift))
}

// hideVDSO strikes the vDSO's address from the stack of a program that has yet to start.
func hideVDSO(thread int) error {
	const word, atIgnore, atVDSO = 8, 1, 33
	start, err := callOf(thread)
	at, value := start.stack, uint64(0)
	// After the count come two lists that end in zero, and then pairs of a key and a value.
	for lists := 0; lists < 2 && err == nil; {
		at += word
		if value, err = peek(thread, at); value == 0 {
			lists++
		}
	}
	for at += word; err == nil; at += 2 * word {
		if value, err = peek(thread, at); value == 0 {
			break
		} else if value == atVDSO {
			return poke(thread, at, atIgnore)
		}
	}
	return err
}

func callOf(thread int) (info callInfo, err error) {
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)
	if errno != 0 {
		return info, errno
	}
	return info, nil
}

func peek(thread int, address uint64) (uint64, error) {
	var word [8]byte
	_, err := unix.PtracePeekData(thread, uintptr(address), word[:])
	return binary.NativeEndian.Uint64(word[:]), err
}

func poke(thread int, address, value uint64) error {
	_, err := unix.PtracePokeData(thread, uintptr(address), binary.NativeEndian.AppendUint64(nil, value))
	return err
}
