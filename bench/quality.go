//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/netlab"
)

const (
	rowQuality = "quality"

	images, interestingImages = 50, 15
	imageBytes, reducedBytes  = 200_000, 20_000
	imageEvery                = 200 * time.Millisecond
	// goalImageMillis is the bound: ten periods, or twice what one whole image takes on the narrower link.
	goalImageMillis = 2000

	imageStream = "camera"
)

// viewer is one subscriber to the images, behind a link of its own.
type viewer struct {
	// mode is empty for plain delivery.
	mode client.QualityMode
	// percent is the link's part of the speed that all the images need.
	percent int

	latencies []time.Duration
	reduced   int
	reported  bool
}

func (v *viewer) label() string {
	if v.mode == "" {
		return "plain"
	}
	return string(v.mode)
}

func (v *viewer) site() string { return fmt.Sprintf("%s%dp", v.label(), v.percent) }

func (b *bench) qualityJob() job {
	return job{scenario: scenario{name: "images", shape: tiny(1)}, rows: []string{rowQuality}, run: b.quality, networked: true}
}

// quality has all the viewers watch one run of the camera, so they see the same images at the same times.
func (b *bench) quality(ctx context.Context, a *arena) error {
	var viewers []*viewer
	layout := netlab.Layout{Rest: trickle}
	for _, percent := range []int{40, 20} {
		for _, mode := range []client.QualityMode{"", client.QualityDrop, client.QualityReduce, client.QualityMixed} {
			v := &viewer{mode: mode, percent: percent}
			// The share is of what TCP carries, after its headers.
			rate := imageBytes / imageEvery.Seconds() * float64(percent) / 100 / netlab.Rate(1).Payload()
			viewers, layout.Sites = append(viewers, v), append(layout.Sites, netlab.Site{Name: v.site(), Nodes: 1})
			layout.Links = append(layout.Links, link(netlab.Control, v.site(), netlab.Rate(rate)))
		}
	}
	camera, err := b.startCamera(ctx, a, layout)
	if err != nil {
		return err
	}
	defer camera.Close()
	if err := camera.show(ctx, viewers); err != nil {
		return fmt.Errorf("%w\n%s", err, camera.Logs())
	}
	b.report.note("`quality` is the longest latency of any image, in one run.")
	for _, v := range viewers {
		b.progress("%s: latencies %v", v.site(), v.latencies)
		b.report.add(rowQuality, v.result(a.name))
	}
	return nil
}

func (v *viewer) result(scenario string) result {
	name := fmt.Sprintf("%s: %s at %d%%, %d arrived and %d of them reduced", scenario, v.label(), v.percent, len(v.latencies), v.reduced)
	worst := float64(slices.Max(v.latencies).Milliseconds())
	r := bounded(name, worst, unitMillis, goalImageMillis)
	switch last := len(v.latencies) - 1; {
	case v.mode == "":
		r.Name, r.Goal, r.Met = name+"; the latency must keep growing", 0, !r.Met && v.latencies[last] > v.latencies[last/2]
	case v.percent == 20 && v.mode != client.QualityReduce:
		r.Name, r.Goal, r.Met = name+"; the miss must be reported", 0, !r.Met && v.reported
	default:
		r.Met = r.Met && !v.reported
	}
	return r
}

// camera is gemsd with a stream of images, and a port for its viewers.
type camera struct {
	*netlab.Cluster
	gemsctl, token string
	// images begin with 1 if they are interesting, and with 0 if not.
	images [][]byte
}

func (b *bench) startCamera(ctx context.Context, a *arena, layout netlab.Layout) (*camera, error) {
	layout.Sites = append(layout.Sites, lone("disk")...)
	layout.Links = append(layout.Links, link(netlab.Control, "disk", netlab.Unshaped))
	cluster, err := netlab.Start(ctx, b.bin, filepath.Join(a.dir, "lab"), layout, netlab.Settings{"listen": ":7443"}, "disk")
	if err != nil {
		return nil, err
	}
	c := &camera{Cluster: cluster, gemsctl: filepath.Join(b.bin, "gemsctl")}
	random := rand.NewChaCha8([32]byte{})
	for i := range images {
		image := make([]byte, imageBytes)
		_, _ = random.Read(image) // it never fails
		if image[0] = '0'; i*interestingImages%images < interestingImages {
			image[0] = '1'
		}
		c.images = append(c.images, image)
	}
	var issued client.IssuedToken
	err = errors.Join(c.Run(ctx, &issued, "token", "add", "viewer", "--rights", "write", "--run"),
		c.Run(ctx, nil, "stream", "create", imageStream, "--format", "bytes"), c.Shape())
	if c.token = issued.Secret; err != nil {
		c.Close()
	}
	return c, err
}

func (c *camera) show(ctx context.Context, viewers []*viewer) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, v := range viewers {
		// Its node would probe the link.
		c.Stop(v.site() + "1")
		group.Go(func() error { return c.watch(ctx, v) })
	}
	group.Go(func() error {
		err := netlab.Await(ctx, "all the viewers subscribe", func() (bool, error) {
			var streams []client.Stream
			err := c.Run(ctx, &streams, "stream", "ls", imageStream)
			return len(streams) == 1 && streams[0].Subscribers >= len(viewers), err
		})
		if err != nil {
			return err
		}
		return errors.Join(c.publish(ctx), c.Run(ctx, nil, "stream", "close", imageStream))
	})
	return group.Wait()
}

func (c *camera) publish(ctx context.Context) error {
	cmd := c.Command(ctx, netlab.Control, c.gemsctl, "--config", c.ConfigFile(), "stream", "publish", imageStream, "--landmark-size", fmt.Sprint(imageBytes))
	in, out, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	go func() {
		defer func() { _ = out.Close() }()
		tick := time.Tick(imageEvery)
		for _, image := range c.images {
			<-tick
			_, _ = out.Write(image) // The publisher's own error says more.
		}
	}()
	cmd.Stdin = in
	return run(cmd)
}

func (c *camera) watch(ctx context.Context, v *viewer) error {
	args := []string{"env", "GEMS_SERVER=https://" + c.Address(netlab.Control) + ":7443", c.gemsctl, "stream", "subscribe", imageStream, "--direct", "--annotate"}
	if v.mode != "" {
		args = append(args, "--latency", fmt.Sprint(goalImageMillis, "ms"), "--mode", string(v.mode), "--detector", "head -c 1", "--reducer", fmt.Sprint("head -c ", reducedBytes))
	}
	var said bytes.Buffer
	cmd := c.Command(ctx, v.site()+"1", args...)
	cmd.Env, cmd.Stderr = append(cmd.Environ(), "GEMS_TOKEN="+c.token), &said
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	var wrong error
	lines, next := bufio.NewScanner(out), 0
	for lines.Buffer(nil, 2*imageBytes); lines.Scan(); {
		wrong = errors.Join(wrong, c.receive(v, lines.Bytes(), &next))
	}
	const missed = 3
	err = cmd.Wait()
	if v.reported = cmd.ProcessState.ExitCode() == missed && strings.Contains(said.String(), "not being kept"); v.reported {
		err = nil
	}
	if err = errors.Join(err, lines.Err(), wrong, c.mayLack(v, next, images)); err != nil {
		return fmt.Errorf("%s: %w\n%s", v.site(), err, &said)
	}
	return nil
}

// receive checks one image's bytes and mark, and that none before it is missing.
func (c *camera) receive(v *viewer, line []byte, next *int) error {
	var r struct {
		Position int       `json:"position"`
		Time     time.Time `json:"time"`
		Reduced  bool      `json:"reduced"`
		Bytes    []byte    `json:"bytes"`
	}
	now := time.Now()
	if err := json.Unmarshal(line, &r); err != nil || r.Position < *next || r.Position >= images {
		return errors.Join(err, fmt.Errorf("image %d is out of order", r.Position))
	}
	want, mayShrink := c.images[r.Position], v.mode == client.QualityReduce || v.mode == client.QualityMixed && c.images[r.Position][0] == '0'
	if r.Reduced && mayShrink {
		want, v.reduced = want[:reducedBytes], v.reduced+1
	}
	err := c.mayLack(v, *next, r.Position)
	if !bytes.Equal(r.Bytes, want) {
		err = fmt.Errorf("image %d has the wrong bytes", r.Position)
	}
	*next, v.latencies = r.Position+1, append(v.latencies, now.Sub(r.Time).Round(time.Millisecond))
	return err
}

func (c *camera) mayLack(v *viewer, from, to int) error {
	for i := from; i < to; i++ {
		if v.mode != client.QualityDrop || c.images[i][0] == '1' {
			return fmt.Errorf("image %d did not arrive", i)
		}
	}
	return nil
}
