package client

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/gems-archive/gems/internal/wire"
)

const (
	// putFlushEvery bounds how long finished files wait for a batch to fill.
	putFlushEvery = 100 * time.Millisecond
	// putCommitWait is how long a cancelled put waits for its last commit.
	putCommitWait = 30 * time.Second
)

// Put implements Service. It runs ahead of the daemon, so src may have finished
// files that the reply does not count.
func (r *Remote) Put(ctx context.Context, opts PutOptions, src Source, progress ProgressFunc) (PutReply, error) {
	protocol := wire.Protocol(opts, PutReply{}, Progress{}, FileInfo{}, Trailer{})
	c, err := r.begin(ctx, "Put", protocol, &opts, putCommitWait)
	if err != nil {
		return PutReply{}, err
	}
	var (
		reply   PutReply
		helpers sync.WaitGroup
	)
	helpers.Go(func() {
		// Ending the call also stops the sending, if the result comes early.
		defer c.end()
		reply, err = awaitResult[PutReply](c, wire.KindProgress, c.relay(progress))
	})
	helpers.Go(c.flushRegularly)

	// A failure to send shows in the result, or in the lack of one.
	srcErr := c.sendFiles(src)
	if srcErr != nil {
		_ = c.out.Queue(wire.KindFail, &wire.Failure{Code: string(CodeOf(srcErr)), Message: srcErr.Error()})
	}
	_ = c.out.Flush()
	helpers.Wait()

	if srcErr != nil && err != nil && strings.Contains(err.Error(), srcErr.Error()) {
		err = srcErr // The original still answers to errors.Is.
	}
	return reply, err
}

func (c *remoteCall) flushRegularly() {
	tick := time.NewTicker(putFlushEvery)
	defer tick.Stop()
	ping := time.NewTicker(wire.PingEvery)
	defer ping.Stop()
	for {
		select {
		case <-ping.C:
			// Hours may pass with nothing to send, while files that are held already are checked.
			_ = c.out.Ping()
		case <-tick.C:
			_ = c.out.Flush()
		case <-c.ctx.Done():
			return
		}
	}
}

func (c *remoteCall) sending() bool { return c.ctx.Err() == nil && c.out.Err() == nil }

// sendFiles streams src until it or the call ends, and returns only src's errors.
func (c *remoteCall) sendFiles(src Source) error {
	var (
		info    FileInfo
		trailer Trailer
		err     error
	)
	for c.sending() {
		if info, err = src.Next(); errors.Is(err, io.EOF) {
			_ = c.out.Queue(wire.KindEnd, &wire.None{})
			return nil
		} else if err != nil {
			return err
		}
		_ = c.out.Queue(wire.KindFile, &info)
		for left := info.Size; left > 0; {
			if !c.sending() {
				return nil
			}
			n, err := c.out.Fill(src, left)
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return err
			}
			left -= int64(n)
		}
		if trailer, err = src.Finish(); err != nil {
			return err
		}
		_ = c.out.Queue(wire.KindTrailer, &trailer)
	}
	return nil
}
