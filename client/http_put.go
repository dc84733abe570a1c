package client

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/wire"
)

const (
	// putFlushEvery bounds how long finished files wait for a batch to fill.
	putFlushEvery = 100 * time.Millisecond
	// putCommitWait is how long a cancelled put waits for its last commit.
	putCommitWait = 30 * time.Second
	// bulkChunk is how much of a large file is read at once.
	bulkChunk = 2 * directFrom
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
		if err := c.sendContent(src, info.Size); err != nil || !c.sending() {
			return err
		}
		if trailer, err = src.Finish(); err != nil {
			return err
		}
		_ = c.out.Queue(wire.KindTrailer, &trailer)
	}
	return nil
}

// sendContent sends up to size bytes of the current file. A large one is read into
// aligned memory, past the page cache, while its last chunk is being sent.
func (c *remoteCall) sendContent(src io.Reader, size int64) error {
	move := func(limit int64) (int, error) { return c.out.Fill(src, limit) }
	if size >= bulkChunk {
		buffer := blob.NewBuffer(2 * bulkChunk)
		defer buffer.Release()
		var sender sync.WaitGroup
		defer sender.Wait()
		free, busy := buffer.Data[:bulkChunk], buffer.Data[bulkChunk:]
		move = func(limit int64) (int, error) {
			n, err := src.Read(free[:min(limit, bulkChunk)])
			sender.Wait()
			free, busy = busy, free
			if chunk := busy[:n]; n > 0 {
				sender.Go(func() { _ = c.out.SendData(chunk) })
			}
			return n, err
		}
	}
	for size > 0 && c.sending() {
		n, err := move(size)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		size -= int64(n)
	}
	return nil
}
