//go:build !linux

package tooltest

import "syscall"

// DieWithParent asks for nothing, since only Linux can tie a child's life to its parent's.
func DieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }
