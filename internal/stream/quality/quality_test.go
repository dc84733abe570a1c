package quality

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gems-archive/gems/client"
)

const (
	imageBytes = 100_000
	period     = 200 * time.Millisecond
	bound      = 10 * period
)

// camera takes images at a steady rate. Each begins with the byte that the detector prints.
type camera struct {
	verdicts string
	start    time.Time
	next     int64
}

func (c *camera) Next(ctx context.Context, _ <-chan time.Time) (batch client.Batch, _ client.Cursor, _ error) {
	if int(c.next) == len(c.verdicts) {
		return batch, client.Cursor{}, io.EOF
	}
	due := c.start.Add(time.Duration(c.next) * period)
	time.Sleep(time.Until(due))
	batch.Append(client.Record{Position: c.next, Time: due, Data: bytes.Repeat([]byte{c.verdicts[c.next]}, imageBytes)})
	c.next++
	return batch, client.Cursor{Position: c.next}, ctx.Err()
}

var commands = Commands{
	Detect: func(ctx context.Context, r client.Record) ([]byte, error) {
		switch time.Sleep(20 * time.Millisecond); r.Data[0] {
		case 'f':
			return []byte("0"), errors.New("it crashed")
		case 'h':
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return r.Data[:1], nil
	},
	Reduce: func(_ context.Context, r client.Record) ([]byte, error) {
		time.Sleep(30 * time.Millisecond)
		return r.Data[:imageBytes/10], nil
	},
}

// outcome has a letter in fates for each image: whole, reduced or dropped.
type outcome struct {
	fates, notices string
	client.Shortfall
}

// watch plays in simulated time, over a link with some share of the speed that the images need.
func watch(t *testing.T, q client.Quality, commands Commands, verdicts string, share func(elapsed time.Duration) float64) (o outcome) {
	synctest.Test(t, func(t *testing.T) {
		fates, start := bytes.Repeat([]byte("d"), len(verdicts)), time.Now()
		var late int64
		err := Serve(t.Context(), q, commands, &camera{verdicts: verdicts, start: start}, client.StreamDelivery{Format: client.FormatBytes}, func(d client.StreamDelivery) error {
			time.Sleep(10*time.Millisecond + time.Duration(float64(len(d.Batch.Packed))/imageBytes/share(time.Since(start))*float64(period)))
			for r := range d.Batch.Records() {
				if fates[r.Position] = 'w'; r.Reduced {
					fates[r.Position] = 'r'
				}
				if r.Reduced != (len(r.Data) < imageBytes) || d.Next.Position <= r.Position {
					t.Errorf("image %d has %d bytes, is marked %v, and comes with the cursor %d", r.Position, len(r.Data), r.Reduced, d.Next.Position)
				}
				if time.Since(r.Time) > time.Duration(q.Latency) {
					late++
				}
			}
			o.notices += d.Notice
			o.Add(d.Shortfall)
			return nil
		})
		if o.fates = string(fates); err != nil || o.Late != late || int(o.Dropped) != strings.Count(o.fates, "d") || late > 0 != strings.Contains(o.notices, "not being kept") {
			t.Errorf("%v: %d were late, and it reported %+v", err, late, o)
		}
	})
	return o
}

func steady(share float64) func(time.Duration) float64 {
	return func(time.Duration) float64 { return share }
}

var threeInTen = strings.Repeat("1000100100", 5)

func TestEachModeOnNarrowLinks(t *testing.T) {
	for _, mode := range []client.QualityMode{client.QualityDrop, client.QualityReduce, client.QualityMixed} {
		for _, share := range []float64{10, 0.4, 0.2} {
			o := watch(t, client.Quality{Latency: client.Duration(bound), Mode: mode}, commands, threeInTen, steady(share))
			want := strings.NewReplacer("1", "w", "0", map[client.QualityMode]string{client.QualityDrop: "d", client.QualityMixed: "r", client.QualityReduce: "w"}[mode]).Replace(threeInTen)
			right := o.fates == want
			if mode == client.QualityReduce && share < 1 {
				right = o.Dropped == 0 && strings.Count(o.fates, "w") >= int(float64(len(threeInTen))*(share-0.15))
			}
			if missed := share == 0.2 && mode != client.QualityReduce; !right || o.Late > 0 != missed {
				t.Errorf("%s at %v: %+v", mode, share, o)
			}
		}
	}
}

func TestReducingEndsWhenTheLinkRecovers(t *testing.T) {
	o := watch(t, client.Quality{Latency: client.Duration(bound), Mode: client.QualityReduce}, commands, strings.Repeat("1", 150), func(elapsed time.Duration) float64 {
		if 20*period < elapsed && elapsed < 70*period {
			return 0.25
		}
		return 20
	})
	if o.Late > 0 || !strings.Contains(o.fates[20:70], "rrr") || strings.Contains(o.fates[:20]+o.fates[90:], "r") {
		t.Errorf("%+v", o)
	}
}

func TestWithNoCommandsOnlyWhatWouldBeLateIsDropped(t *testing.T) {
	q := client.Quality{Latency: client.Duration(bound), MinArriving: 0.2}
	if o := watch(t, q, Commands{}, threeInTen, steady(2)); o.Dropped > 0 {
		t.Errorf("on a wide link: %+v", o)
	}
	if o := watch(t, q, Commands{}, threeInTen, steady(0.4)); o.Late > 0 || o.Dropped < 20 || o.Dropped > 33 {
		t.Errorf("on a narrow link: %+v", o)
	}
}

func TestTheLeastQualityHoldsAtEveryMoment(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		arriving, whole := random.IntN(11), random.IntN(11)
		q := client.Quality{Latency: client.Duration(period), MinArriving: float64(arriving) / 10, MinWhole: float64(whole) / 10,
			Mode: []client.QualityMode{client.QualityDrop, client.QualityReduce, client.QualityMixed}[seed%3]}
		o := watch(t, q, commands, strings.Repeat("0", 40), steady(0.05))
		for i := 1; i <= len(o.fates); i++ {
			arrived := i - strings.Count(o.fates[:i], "d")
			if 10*arrived < arriving*i || 10*strings.Count(o.fates[:i], "w") < whole*arrived {
				t.Fatalf("seed %d: %+v gave %s", seed, q, o.fates[:i])
			}
		}
		if q.Mode == client.QualityDrop && int(o.Dropped) != 4*(10-arriving) || q.Mode == client.QualityMixed && strings.Count(o.fates, "r") != 4*(10-whole) {
			t.Errorf("seed %d: %+v gave up less than it might: %s", seed, q, o.fates)
		}
	}
}

func TestGoodTimesDoNotPayForALongOutage(t *testing.T) {
	a, inARow := newAllowance(0.5), 0
	for range 100 * memory {
		a.count(false)
	}
	for ; a.allows(); inARow++ {
		a.count(true)
	}
	if inARow < memory/2 || inARow > memory+1 {
		t.Errorf("%d could be given up in a row", inARow)
	}
}

func TestAFailingCommandLosesNothing(t *testing.T) {
	o := watch(t, client.Quality{Latency: client.Duration(time.Hour)}, commands, "0f?h0", steady(10))
	if o.fates != "dwwwd" || !strings.Contains(o.notices, "detector failed on record 1") {
		t.Errorf("%+v", o)
	}
	for name, reduce := range map[string]Command{
		"fails":          func(_ context.Context, r client.Record) ([]byte, error) { return r.Data[:1], errors.New("it crashed") },
		"prints nothing": func(context.Context, client.Record) ([]byte, error) { return nil, nil },
		"enlarges":       func(_ context.Context, r client.Record) ([]byte, error) { return bytes.Repeat(r.Data, 2), nil },
	} {
		if o := watch(t, client.Quality{Latency: client.Duration(bound), Mode: client.QualityMixed}, Commands{commands.Detect, reduce}, "010", steady(10)); o.fates != "www" {
			t.Errorf("with a reducer that %s: %+v", name, o)
		}
	}
}
