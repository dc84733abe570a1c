package tooltest

import "syscall"

// DieWithParent keeps a server from outliving a test that is killed.
func DieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
