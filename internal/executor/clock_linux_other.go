//go:build linux && !amd64

package executor

import (
	"errors"

	"golang.org/x/sys/unix"
)

// newfstatat has this number on arm64 and riscv64. No command is started on any other processor.
const newfstatat = 79

var timedCalls = map[int64]timesAt{
	unix.SYS_CLOCK_GETTIME: {1, oneTime, false}, unix.SYS_GETTIMEOFDAY: {0, oneTime, false},
	unix.SYS_FSTAT: {1, statTimes, false}, newfstatat: {2, statTimes, false}, unix.SYS_STATX: {4, statxTimes, false},
}

// setResult is for time(2), which only amd64 has.
func setResult(int, int64) error { return errors.ErrUnsupported }
