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
// kernel for the time, and the answers are changed on their way back. So are the times of new files.
// That slows a program which reads the clock constantly.

const clockAdvice = "a trial sets the command's clock through ptrace, so allow that: kernel.yama.ptrace_scope must be 0 or 1"

var wallClocks = []uint32{unix.CLOCK_REALTIME, unix.CLOCK_REALTIME_COARSE, unix.CLOCK_REALTIME_ALARM, unix.CLOCK_TAI}

// timesAt says where a call leaves its times: at these offsets from the address in one argument.
type timesAt struct {
	argument int
	offsets  []uintptr
	// returned says that its result is the time too.
	returned bool
}

var (
	oneTime    = []uintptr{0}
	statTimes  = []uintptr{unsafe.Offsetof(unix.Stat_t{}.Atim), unsafe.Offsetof(unix.Stat_t{}.Mtim), unsafe.Offsetof(unix.Stat_t{}.Ctim)}
	statxTimes = []uintptr{unsafe.Offsetof(unix.Statx_t{}.Atime), unsafe.Offsetof(unix.Statx_t{}.Mtime), unsafe.Offsetof(unix.Statx_t{}.Ctime), unsafe.Offsetof(unix.Statx_t{}.Btime)}
)

// newFor is how long a time counts as the present. It covers the wait of a job's folder for Slurm, and a file server's clock.
const newFor = 30 * 24 * time.Hour

// stopAtClockReads has the kernel stop what this thread starts whenever it asks for the time, or a file's.
func stopAtClockReads() error {
	trace := answer(unix.SECCOMP_RET_TRACE)
	filter := []unix.SockFilter{load(callOffset)}
	for call := range timedCalls {
		if call != unix.SYS_CLOCK_GETTIME {
			filter = append(filter, jump(unix.BPF_JEQ, uint32(call), 0, 1), trace)
		}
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
	// shift is added to the times from since on. Both are in seconds.
	shift, since int64
	tracing      bool
	// reading has the call that each thread is in.
	reading map[int]callInfo
}

func newFalseClock(start time.Time) *falseClock {
	return &falseClock{shift: start.Unix() - time.Now().Unix(), since: time.Now().Add(-newFor).Unix(), reading: map[int]callInfo{}}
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
	times := timedCalls[call.number]
	if times.returned {
		err = setResult(thread, left.number+c.shift)
	}
	for i, base := 0, call.args[times.argument]; i < len(times.offsets) && base != 0 && err == nil; i++ {
		at, seconds := base+uint64(times.offsets[i]), uint64(0)
		if seconds, err = peek(thread, at); err == nil && int64(seconds) >= c.since {
			err = poke(thread, at, seconds+uint64(c.shift))
		}
	}
	return err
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
