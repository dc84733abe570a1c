package api

import (
	"context"
	"errors"
	"os/user"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/access"
)

// withPeer asks the kernel which user is at the other end of a socket.
func withPeer(ctx context.Context, raw syscall.RawConn) (context.Context, error) {
	var cred *unix.Ucred
	err := control(raw, func(fd int) (err error) {
		cred, err = unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		return err
	})
	if err != nil {
		return nil, err
	}
	ctx = access.WithPeer(ctx, access.Peer{UID: cred.Uid, GID: cred.Gid})
	uid := strconv.FormatUint(uint64(cred.Uid), 10)
	if account, err := user.LookupId(uid); err == nil {
		return client.WithCaller(ctx, account.Username), nil
	}
	return client.WithCaller(ctx, "uid "+uid), nil
}

// peerHungUp reports whether the other end has stopped sending. Unlike a read,
// it can tell while data is still waiting.
func peerHungUp(raw syscall.RawConn) bool {
	hungUp := false
	_ = control(raw, func(fd int) error { // After a failure, the next look will tell.
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
		hungUp = n > 0
		return err
	})
	return hungUp
}

func control(raw syscall.RawConn, do func(fd int) error) error {
	var failure error
	err := raw.Control(func(fd uintptr) { failure = do(int(fd)) })
	return errors.Join(err, failure)
}
