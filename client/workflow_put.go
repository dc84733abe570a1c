package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/gems-archive/gems/internal/wire"
)

var errNodeEnded = errors.New("the node stopped taking files; run the command again to continue")

// Offer remembers the rules, which decide the way that each file takes.
func (n *onNode) Offer(ctx context.Context, req OfferRequest) (OfferReply, error) {
	reply, err := n.Service.Offer(ctx, req)
	if err == nil && req.Purpose == ToStore && !n.missed.Load() {
		for i, verdict := range reply.Verdicts[:min(len(reply.Verdicts), len(req.Files))] {
			if verdict.Action == Send {
				n.rules.Store(req.Files[i].Path, verdict.Rule)
			}
		}
	}
	return reply, err
}

// Put sends the node the offered files whose rules allow its store, and gemsd the others.
func (n *onNode) Put(ctx context.Context, opts PutOptions, src Source, progress ProgressFunc) (PutReply, error) {
	c, visit := n.visit(ctx)
	if c == nil {
		return n.Service.Put(ctx, opts, src, progress)
	}
	var (
		adopted  PutReply
		adoptErr error
		helpers  sync.WaitGroup
	)
	defer helpers.Wait()
	defer c.cancel(nil)
	helpers.Go(func() {
		defer c.cancel(nil)
		adopted, adoptErr = n.Adopt(ctx, AdoptRequest{PutOptions: opts, Visit: visit}, progress)
	})
	var welcome wire.Welcome
	if c.in.Receive(wire.KindRequest, &welcome, wire.MaxRecord) != nil {
		helpers.Wait()
		n.miss(ctx, cmp.Or(adoptErr, errNodeEnded))
		return n.Service.Put(ctx, opts, src, progress)
	}
	helpers.Go(c.flushRegularly)

	f := &fork{Source: src, node: c, allowed: welcome.Rules, rules: &n.rules}
	var reply PutReply
	var err error
	if f.divert(); f.err == nil {
		reply, err = n.Service.Put(ctx, opts, f, progress)
	}
	if f.torn {
		c.cancel(nil)
	}
	// A failure to send shows in what Adopt returns.
	_ = c.out.Send(wire.KindEnd, &wire.None{})
	helpers.Wait()
	reply.add(adopted)
	switch {
	case errors.Is(f.err, errNodeEnded) && (adoptErr != nil || adopted.Stopped != ""):
		return reply, adoptErr
	case f.err != nil && !errors.Is(f.err, io.EOF):
		return reply, f.err
	}
	return reply, cmp.Or(err, adoptErr)
}

func (r *PutReply) add(other PutReply) {
	r.Files += other.Files
	r.Bytes += other.Bytes
	r.Rules = addCounts(r.Rules, other.Rules)
	r.WrittenBytes += other.WrittenBytes
	r.DegradedFiles += other.DegradedFiles
	r.Reasons = append(r.Reasons, other.Reasons...)
	r.Failed = append(r.Failed, other.Failed...)
	r.Stopped = cmp.Or(r.Stopped, other.Stopped)
}

func addCounts(sum, more map[string]int64) map[string]int64 {
	if sum == nil {
		return more
	}
	for key, n := range more {
		sum[key] += n
	}
	return sum
}

// fork is the Source of the files that go to gemsd. On its way to each, it sends
// the node those that come before.
type fork struct {
	Source
	node    *remoteCall
	allowed []string
	rules   *sync.Map

	// If peeked is set, the Source is at this file, which nobody has taken yet.
	peeked bool
	info   FileInfo
	rule   string
	// err ends the stream, and torn says that it left the node with half a file.
	err  error
	torn bool
}

// peek reports whether there is another file.
func (f *fork) peek() bool {
	if !f.peeked && f.err == nil {
		f.info, f.err = f.Source.Next()
		rule, _ := f.rules.LoadAndDelete(f.info.Path)
		f.rule, _ = rule.(string)
		f.peeked = true
	}
	return f.err == nil
}

// divert sends files to the node, up to the first that may not go there.
func (f *fork) divert() {
	for f.peek() && slices.Contains(f.allowed, f.rule) {
		_ = f.node.out.Queue(wire.KindRequest, &f.rule)
		if err := f.node.sendFiles(ruleRun{f, f.rule}); err != nil {
			f.err, f.torn = err, true
		} else if !f.node.sending() {
			f.err = errNodeEnded
		}
	}
}

// Next implements Source.
func (f *fork) Next() (FileInfo, error) {
	f.divert()
	f.peeked = false
	return f.info, f.err
}

// ruleRun is the Source of a fork's next files, as long as they are under one rule.
type ruleRun struct {
	*fork
	only string
}

// Next implements Source.
func (r ruleRun) Next() (FileInfo, error) {
	if !r.peek() || r.rule != r.only {
		return FileInfo{}, io.EOF
	}
	r.peeked = false
	return r.info, nil
}
