package executor

import (
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Offsets in the kernel's seccomp_data. The argument's is that of its low half.
const (
	callOffset     = 0
	archOffset     = 4
	argumentOffset = 16
)

// x32Calls is the first number of a second set of calls on amd64.
const x32Calls = 0x40000000

// absentCalls get the answer of a kernel without them, which programs cope with.
// They would get past this filter, or reach state that no namespace divides.
var absentCalls = []uint32{
	unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER, unix.SYS_CLONE3,
	unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
	unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG,
	unix.SYS_SETNS, unix.SYS_OPEN_BY_HANDLE_AT,
}

func auditArch() (uint32, error) {
	switch runtime.GOARCH {
	case "amd64":
		return unix.AUDIT_ARCH_X86_64, nil
	case "arm64":
		return unix.AUDIT_ARCH_AARCH64, nil
	case "riscv64":
		return unix.AUDIT_ARCH_RISCV64, nil
	}
	return 0, fmt.Errorf("recipes run on amd64, arm64 and riscv64, not on %s", runtime.GOARCH)
}

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

// jump skips one of two numbers of instructions.
func jump(test uint16, value uint32, ifTrue, ifFalse uint8) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: ifTrue, Jf: ifFalse}
}

func answer(action uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
}

// filterCalls installs the seccomp filter on the calling thread.
func filterCalls() error {
	arch, err := auditArch()
	if err != nil {
		return err
	}
	allow := answer(unix.SECCOMP_RET_ALLOW)
	absent := answer(unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS))
	refuse := answer(unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM))
	filter := []unix.SockFilter{
		load(archOffset), jump(unix.BPF_JEQ, arch, 1, 0), answer(unix.SECCOMP_RET_KILL_PROCESS),
		load(callOffset), jump(unix.BPF_JGE, x32Calls, 0, 1), absent,
	}
	for _, call := range absentCalls {
		filter = append(filter, jump(unix.BPF_JEQ, call, 0, 1), absent)
	}
	// A network namespace does not hold every family: vsock crosses it.
	for _, call := range []uint32{unix.SYS_SOCKET, unix.SYS_SOCKETPAIR} {
		filter = append(filter, jump(unix.BPF_JEQ, call, 0, 4), load(argumentOffset), jump(unix.BPF_JEQ, unix.AF_UNIX, 0, 1), allow, refuse)
	}
	// A user namespace of its own would give the command capabilities.
	for _, call := range []uint32{unix.SYS_CLONE, unix.SYS_UNSHARE} {
		filter = append(filter, jump(unix.BPF_JEQ, call, 0, 4), load(argumentOffset), jump(unix.BPF_JSET, unix.CLONE_NEWUSER, 0, 1), refuse, allow)
	}
	return install(append(filter, allow))
}

func install(filter []unix.SockFilter) error {
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return fmt.Errorf("install a seccomp filter: %w", errno)
	}
	return nil
}
