package tooltest

import (
	"os/exec"
	"runtime"
)

// Start starts a server, and returns a channel that is closed once it has exited.
func Start(server *exec.Cmd) (exited <-chan struct{}, _ error) {
	started, ended := make(chan error), make(chan struct{})
	go func() {
		// With DieWithParent, the kernel signals the child when the thread that started it ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(ended)
		err := server.Start()
		started <- err
		if err == nil {
			_ = server.Wait()
		}
	}()
	return ended, <-started
}
