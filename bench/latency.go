//go:build linux

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/netlab"
)

const (
	rowLatency = "latency"

	// In milliseconds.
	goalLatency, goalFailover = 20, 1000

	steadyRecords, steadySize, steadyGap = 2000, 100, time.Millisecond
	// backlogBytes is more than the buffers between gemsd and a reader hold.
	backlogBytes = 48 << 20
)

// latencyCase measures one run, in a lab that it leaves as it found it.
type latencyCase struct {
	name string
	goal float64
	// once is for a case whose runs differ little, and take long.
	once    bool
	measure func(context.Context, *farLab) (time.Duration, error)
}

var latencyCases = []latencyCase{
	{"99% of records, from gemsd", goalLatency, false, percentile(netlab.Control)},
	{"99% of records, through a node", goalLatency, false, percentile(farDesk)},
	{"the reader's node is killed", goalFailover, true, loseNode(syscall.SIGKILL)},
	{"the reader's node is stopped", goalFailover, true, loseNode(syscall.SIGSTOP)},
	{"gemsd is killed, and a mirror has the rest", goalFailover, true, loseGemsd(syscall.SIGKILL)},
	{"gemsd is stopped, and a mirror has the rest", goalFailover, true, loseGemsd(syscall.SIGSTOP)},
}

func (b *bench) latency(ctx context.Context, a *arena) error {
	l, err := b.startFarLab(ctx, a, netlab.Unshaped)
	if err != nil {
		return err
	}
	defer l.Close()
	for _, c := range latencyCases {
		var millis []float64
		for run := 0; run == 0 || run < b.runs && !c.once; run++ {
			brief, cancel := context.WithTimeout(ctx, time.Minute)
			took, err := c.measure(brief, l)
			if cancel(); err != nil {
				return fmt.Errorf("%s: %w\n%s", c.name, err, l.Logs())
			}
			millis = append(millis, took.Seconds()*1000)
			b.progress("%s: %s", c.name, took)
		}
		value := median(millis)
		b.report.add(rowLatency, result{Name: a.name + ": " + c.name, Value: value, Unit: unitMillis, Goal: c.goal, Met: value <= c.goal})
	}
	return nil
}

// readLines checks that a subscriber prints the text, and calls arrived for each line.
func (l *farLab) readLines(ctx context.Context, host, name string, text []byte, arrived func(line int) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cmd := l.subscriber(ctx, host, name, bytes.Count(text, []byte("\n")))
	var said bytes.Buffer
	cmd.Stderr = &said
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	} else if err := cmd.Start(); err != nil {
		return err
	}
	lines, number := bufio.NewReaderSize(out, 64<<10), 0
	for want := range bytes.Lines(text) {
		if got, _ := lines.ReadSlice('\n'); !bytes.Equal(got, want) {
			err = fmt.Errorf("line %d is not the one published", number)
		} else {
			err = arrived(number)
		}
		if number++; err != nil {
			cancel()
			break
		}
	}
	if err = cmp.Or(err, cmd.Wait()); err != nil || said.Len() > 0 {
		return fmt.Errorf("the subscriber: %v: %s", err, &said)
	}
	return nil
}

// steady returns each record's time from the publisher's input to the subscriber's output. It calls midway on the way.
func (l *farLab) steady(ctx context.Context, host string, midway func() error) ([]time.Duration, error) {
	name, err := l.newStream(ctx)
	if err != nil {
		return nil, err
	}
	before, err := l.Received(farNode)
	if err != nil {
		return nil, err
	}
	input, feed, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	text, sent, got := linesOfSize(steadyRecords, steadySize), make([]time.Time, steadyRecords), make([]time.Time, steadyRecords)
	begun := make(chan struct{})
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return errors.Join(l.publish(ctx, name, input), input.Close()) })
	parts.Go(func() error {
		return l.readLines(ctx, host, name, text, func(line int) error {
			if got[line] = time.Now(); line == 0 {
				close(begun)
			}
			return nil
		})
	})
	parts.Go(func() error { return errors.Join(feedSteadily(ctx, feed, text, sent, begun, midway), feed.Close()) })
	if err := parts.Wait(); err != nil {
		return nil, err
	}
	if after, err := l.Received(farNode); err != nil || host == farDesk && after-before < int64(len(text)/2) {
		return nil, cmp.Or(err, errors.New("the reader was not served by its site's node"))
	}
	var delays []time.Duration
	for i := 1; i < steadyRecords; i++ {
		delays = append(delays, got[i].Sub(sent[i]))
	}
	return delays, nil
}

// feedSteadily waits after the first line, which only shows that both programs have started.
func feedSteadily(ctx context.Context, feed io.Writer, text []byte, sent []time.Time, begun <-chan struct{}, midway func() error) (err error) {
	var start time.Time
	for i := 0; i < len(sent) && err == nil; i++ {
		time.Sleep(time.Until(start.Add(time.Duration(i) * steadyGap)))
		sent[i] = time.Now()
		switch _, err = feed.Write(text[i*steadySize:][:steadySize]); {
		case err != nil:
		case i == 0:
			select {
			case <-begun:
			case <-ctx.Done():
			}
			start, err = time.Now(), ctx.Err()
		case i == len(sent)*2/3:
			err = midway()
		}
	}
	return err
}

func percentile(host string) func(context.Context, *farLab) (time.Duration, error) {
	return func(ctx context.Context, l *farLab) (time.Duration, error) {
		delays, err := l.steady(ctx, host, func() error { return nil })
		if err != nil {
			return 0, err
		}
		slices.Sort(delays)
		return delays[len(delays)*99/100], nil
	}
}

// loseNode measures the longest that any record takes.
func loseNode(signal syscall.Signal) func(context.Context, *farLab) (time.Duration, error) {
	return func(ctx context.Context, l *farLab) (time.Duration, error) {
		delays, err := l.steady(ctx, farDesk, func() error { return l.Signal(farNode, signal) })
		if err != nil {
			return 0, err
		}
		l.Kill(farNode)
		return slices.Max(delays), cmp.Or(l.StartNode(farNode), l.Configure(ctx))
	}
}

// loseGemsd measures the longest wait of a reader that had fallen behind.
func loseGemsd(signal syscall.Signal) func(context.Context, *farLab) (time.Duration, error) {
	return func(ctx context.Context, l *farLab) (longest time.Duration, _ error) {
		const size = 1024
		text := linesOfSize(backlogBytes/size, size)
		name, err := l.newStream(ctx, "--mirror", farNode, "--seal-size", "64MB")
		if err = cmp.Or(err, l.publish(ctx, name, bytes.NewReader(text[:size]))); err != nil {
			return 0, err
		}
		var last time.Time
		if err := l.readLines(ctx, netlab.Control, name, text, func(line int) (err error) {
			if line == 0 {
				err = cmp.Or(l.publish(ctx, name, bytes.NewReader(text[size:])),
					l.awaitStream(ctx, name, "the mirror has all", func(s client.Stream) bool { return s.UnsealedBytes > backlogBytes*9/10 && s.Mirroring[0].Behind == 0 }),
					l.Signal(netlab.Control, signal))
			} else {
				longest = max(longest, time.Since(last))
			}
			last = time.Now()
			return err
		}); err != nil {
			return 0, err
		}
		l.Kill(netlab.Control)
		return longest, l.Configure(ctx)
	}
}
