//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/netlab"
)

const (
	rowShare = "share"

	goalShare    = 7
	shareReaders = 8
	// farLink takes a few seconds over shareBytes.
	farLink    = 3 * mb
	shareBytes = 7_200_000
	// farNode serves the site "far". Its readers are on farDesk, which runs no node.
	farSite, farNode, farDesk = "far", "far1", "far2"
	apiPort                   = ":7443"
)

func (b *bench) followJobs() []job {
	on := func(row, name string, run func(context.Context, *arena) error) job {
		return job{scenario: scenario{name: name, shape: tiny(1)}, rows: []string{row}, run: run, networked: true}
	}
	return []job{on(rowShare, "eight-readers", b.shareStream), on(rowLatency, "steady-stream", b.latency)}
}

// farLab is gemsd with a store beside it, and a site behind a link.
type farLab struct {
	*netlab.Cluster
	streams int
}

func (b *bench) startFarLab(ctx context.Context, a *arena, rate netlab.Rate) (_ *farLab, err error) {
	layout := netlab.Layout{Sites: append(lone("home"), netlab.Site{Name: farSite, Nodes: 2}), Links: []netlab.Link{link(netlab.Control, farSite, rate)}}
	c, err := netlab.Start(ctx, b.bin, filepath.Join(a.dir, "lab"), layout, netlab.Settings{"listen": apiPort}, "home")
	if err != nil {
		return nil, err
	}
	l := &farLab{Cluster: c}
	c.Stop(farDesk)
	var token client.IssuedToken
	if err := cmp.Or(c.Run(ctx, &token, "token", "add", "reader", "--rights", "read"), os.WriteFile(l.tokenFile(), []byte(token.Secret), 0o600), c.Shape()); err != nil {
		c.Close()
		return nil, err
	}
	return l, nil
}

func (l *farLab) tokenFile() string { return filepath.Join(l.Dir, "token") }

// newStream makes one that no node holds.
func (l *farLab) newStream(ctx context.Context, flags ...string) (string, error) {
	l.streams++
	name := fmt.Sprint("lab/stream", l.streams)
	return name, l.Run(ctx, nil, append([]string{"stream", "create", name}, flags...)...)
}

// subscriber reads so many records from the start: over the socket on the control host, and over TLS elsewhere.
func (l *farLab) subscriber(ctx context.Context, host, name string, count int, flags ...string) *exec.Cmd {
	args := append([]string{"stream", "subscribe", name, "--from", "start", "--count", strconv.Itoa(count)}, flags...)
	if host != netlab.Control {
		args = append(args, "--server", l.Address(netlab.Control)+apiPort, "--token-file", l.tokenFile())
	}
	return l.Gemsctl(ctx, host, args...)
}

func (l *farLab) publish(ctx context.Context, name string, lines io.Reader) error {
	cmd := l.Gemsctl(ctx, netlab.Control, "stream", "publish", name)
	cmd.Stdin = lines
	if said, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("publish: %w: %s", err, said)
	}
	return nil
}

func (l *farLab) awaitStream(ctx context.Context, name, what string, holds func(client.Stream) bool) error {
	return netlab.Await(ctx, what, func() (bool, error) {
		var streams []client.Stream
		err := l.Run(ctx, &streams, "stream", "ls", name)
		return err == nil && holds(streams[0]), err
	})
}

// linesOfSize has so many lines of a size, with its line break.
func linesOfSize(count, size int) []byte {
	random, text := rand.New(rand.NewPCG(uint64(count), uint64(size))), make([]byte, count*size)
	for i := range text {
		if text[i] = byte('0' + random.IntN(64)); i%size == size-1 {
			text[i] = '\n'
		}
	}
	return text
}

func (b *bench) shareStream(ctx context.Context, a *arena) error {
	l, err := b.startFarLab(ctx, a, farLink)
	if err != nil {
		return err
	}
	defer l.Close()
	const record, image = 100, 300_000
	size := shareBytes / b.shrink
	for _, c := range []struct {
		name string
		text []byte
		live bool
	}{
		{"live records", linesOfSize(size/record, record), true},
		{"sealed history, half in large records", append(linesOfSize(size/2/record, record), linesOfSize(size/2/image, image)...), false},
	} {
		times := heat{}
		for run := range b.runs + 1 {
			way, flags := nameGems, []string{}
			// Only the link limits separate fetches, so they run once.
			if run == b.runs {
				way, flags = "separate", []string{"--direct"}
			}
			before, _ := l.Traffic() // only for the progress line
			seconds, err := b.timeReaders(ctx, l, c.text, c.live, flags)
			if err != nil {
				return fmt.Errorf("%s, %s: %w\n%s", c.name, way, err, l.Logs())
			}
			times[way] = append(times[way], seconds)
			after, _ := l.Traffic()
			b.progress("%s, %s: %.3f s, and %d bytes over the link", c.name, way, seconds, after.Since(before).Into(farSite))
		}
		b.report.add(rowShare, times.against(a.name+": "+c.name+", against separate fetches", "separate", goalShare))
	}
	return nil
}

// timeReaders times them from their start, or for a live stream from the publisher's, until all have every byte.
func (b *bench) timeReaders(ctx context.Context, l *farLab, text []byte, live bool, flags []string) (float64, error) {
	var readers sync.WaitGroup
	defer readers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	name, err := l.newStream(ctx)
	if err != nil {
		return 0, err
	}
	failures := make([]error, shareReaders)
	subscribe := func() {
		for i := range failures {
			readers.Go(func() {
				var got, said bytes.Buffer
				cmd := l.subscriber(ctx, farDesk, name, bytes.Count(text, []byte("\n")), flags...)
				cmd.Stdout, cmd.Stderr = &got, &said
				if err := cmd.Run(); err != nil || !bytes.Equal(got.Bytes(), text) {
					failures[i] = fmt.Errorf("a reader got %d bytes, which are not the %d published (%v): %s", got.Len(), len(text), err, &said)
				}
			})
		}
	}
	if live {
		subscribe()
		err = l.awaitStream(ctx, name, "the readers are there", func(s client.Stream) bool { return s.Subscribers >= shareReaders })
	} else {
		err = cmp.Or(l.publish(ctx, name, bytes.NewReader(text)), l.Run(ctx, nil, "stream", "seal", name))
	}
	if err != nil {
		return 0, err
	}
	return b.timedWarm(func() error {
		if !live {
			subscribe()
		} else if err := l.publish(ctx, name, bytes.NewReader(text)); err != nil {
			return err
		}
		readers.Wait()
		return errors.Join(failures...)
	})
}
