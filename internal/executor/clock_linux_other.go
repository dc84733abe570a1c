//go:build linux && !amd64

package executor

import (
	"errors"

	"golang.org/x/sys/unix"
)

var otherClockCalls = []uint32{unix.SYS_GETTIMEOFDAY}

// setResult is for time(2), which only amd64 has.
func setResult(int, int64) error { return errors.ErrUnsupported }
