package executor

import "golang.org/x/sys/unix"

var timedCalls = map[int64]timesAt{
	unix.SYS_CLOCK_GETTIME: {1, oneTime, false}, unix.SYS_GETTIMEOFDAY: {0, oneTime, false}, unix.SYS_TIME: {0, oneTime, true},
	unix.SYS_STAT: {1, statTimes, false}, unix.SYS_LSTAT: {1, statTimes, false}, unix.SYS_FSTAT: {1, statTimes, false},
	unix.SYS_NEWFSTATAT: {2, statTimes, false}, unix.SYS_STATX: {4, statxTimes, false},
}

// setResult changes what a call returns.
func setResult(thread int, result int64) error {
	var registers unix.PtraceRegs
	if err := unix.PtraceGetRegs(thread, &registers); err != nil {
		return err
	}
	registers.Rax = uint64(result)
	return unix.PtraceSetRegs(thread, &registers)
}
