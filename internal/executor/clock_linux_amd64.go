package executor

import "golang.org/x/sys/unix"

var otherClockCalls = []uint32{unix.SYS_GETTIMEOFDAY, unix.SYS_TIME}

// setResult changes what a call returns.
func setResult(thread int, result int64) error {
	var registers unix.PtraceRegs
	if err := unix.PtraceGetRegs(thread, &registers); err != nil {
		return err
	}
	registers.Rax = uint64(result)
	return unix.PtraceSetRegs(thread, &registers)
}
