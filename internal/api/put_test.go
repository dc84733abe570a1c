package api_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"testing"
	"testing/iotest"

	"github.com/gems-archive/gems/client"
)

// repeated is a Source of equal files, and then of whatever atEnd returns.
type repeated struct {
	count, size int64
	atEnd       func() error
}

func (r *repeated) Next() (client.FileInfo, error) {
	if r.count--; r.count >= 0 {
		return client.FileInfo{Path: "raw/2026/run-0042/frame-000001.tiff", Kind: client.KindFile, Size: r.size}, nil
	}
	if r.atEnd != nil {
		return client.FileInfo{}, r.atEnd()
	}
	return client.FileInfo{}, io.EOF
}

func (r *repeated) Read(p []byte) (int, error)      { return len(p), nil }
func (r *repeated) Finish() (client.Trailer, error) { return client.Trailer{}, nil }

// counting is a Service whose Put reads whole files until stop says otherwise.
func counting(stop func(ctx context.Context, files int64) bool) fake {
	buf := make([]byte, 16<<20)
	return fake{put: func(ctx context.Context, _ client.PutOptions, src client.Source, _ client.ProgressFunc) (reply client.PutReply, _ error) {
		for stop == nil || !stop(ctx, reply.Files) {
			info, err := src.Next()
			if errors.Is(err, io.EOF) {
				break
			}
			if err == nil {
				_, err = io.ReadFull(src, buf[:info.Size])
			}
			if err == nil {
				_, err = src.Finish()
			}
			if err != nil {
				return reply, fmt.Errorf("put: %w", err)
			}
			reply.Files++
		}
		return reply, ctx.Err()
	}}
}

type file struct {
	info    client.FileInfo
	data    []byte
	trailer client.Trailer
}

type listed struct {
	io.Reader
	files   []file
	current file
}

func (l *listed) Next() (client.FileInfo, error) {
	if len(l.files) == 0 {
		return client.FileInfo{}, io.EOF
	}
	l.current, l.files = l.files[0], l.files[1:]
	l.Reader = bytes.NewReader(l.current.data)
	if len(l.files)%2 == 0 {
		l.Reader = iotest.HalfReader(iotest.DataErrReader(l.Reader))
	}
	return l.current.info, nil
}

func (l *listed) Finish() (client.Trailer, error) { return l.current.trailer, nil }

func TestPutCarriesFilesThatEndEarlyGrowOrAreSkipped(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	content := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	files := make([]file, 300)
	for i := range files {
		f := &files[i]
		fill(random, reflect.ValueOf(&f.info).Elem())
		fill(random, reflect.ValueOf(&f.trailer).Elem())
		f.info.Size = random.Int64N(1 << random.IntN(22))
		f.data = content[i:][:[]int64{f.info.Size, f.info.Size / 2, f.info.Size + 9}[random.IntN(3)]]
	}
	wantOpts := client.PutOptions{Root: "caf\xe9", Copies: 2}
	svc := echoCaller
	svc.put = func(_ context.Context, opts client.PutOptions, src client.Source, progress client.ProgressFunc) (client.PutReply, error) {
		for i, f := range files {
			info, err := src.Next()
			take := []int64{info.Size + 1, info.Size, info.Size / 3, 0}[i%4]
			data, readErr := io.ReadAll(io.LimitReader(src, take))
			trailer, finishErr := src.Finish()
			want := f.data[:min(take, f.info.Size, int64(len(f.data)))]
			if err := errors.Join(err, readErr, finishErr); err != nil || info != f.info || trailer != f.trailer || !bytes.Equal(data, want) {
				return client.PutReply{}, fmt.Errorf("file %d differs: %w", i, err)
			}
		}
		if _, err := src.Next(); !errors.Is(err, io.EOF) || opts != wantOpts {
			return client.PutReply{}, fmt.Errorf("options %+v, end %w", opts, err)
		}
		progress(client.Progress{Done: 4})
		return client.PutReply{Files: 300}, nil
	}
	var last client.Progress
	reply, err := start(t, svc).Put(t.Context(), wantOpts, &listed{files: files}, func(p client.Progress) { last = p })
	if err != nil || reply.Files != 300 || last.Done != 4 {
		t.Fatalf("Put = %+v, %v after %+v", reply, err, last)
	}
}

func TestPutReplyArrivesBeforeTheStreamEnds(t *testing.T) {
	d := start(t, counting(func(_ context.Context, files int64) bool { return files == 2 }))
	for _, size := range []int64{0, 100, 8 << 20} {
		reply, err := d.Put(t.Context(), client.PutOptions{}, &repeated{count: 1 << 60, size: size}, client.NoProgress)
		if err != nil || reply.Files != 2 {
			t.Errorf("size %d: Put = %+v, %v", size, reply, err)
		}
	}
}

func TestSlowSourceHoldsUpNeitherFilesNorOffers(t *testing.T) {
	arrived := make(chan struct{})
	svc := counting(func(_ context.Context, files int64) bool {
		if files == 3 {
			close(arrived)
		}
		return false
	})
	svc.answer = func(context.Context, string, any, any, client.ProgressFunc) error {
		<-arrived
		return nil
	}
	d := start(t, svc)
	reply, err := d.Put(t.Context(), client.PutOptions{}, &repeated{count: 3, size: 10, atEnd: func() error {
		if _, err := d.Offer(t.Context(), client.OfferRequest{}); err != nil {
			return err
		}
		return io.EOF
	}}, client.NoProgress)
	if err != nil || reply.Files != 3 {
		t.Fatalf("Put = %+v, %v", reply, err)
	}
}

func TestInterruptedPutKeepsFinishedFiles(t *testing.T) {
	d := start(t, counting(nil))
	errDisk := errors.New("disk fell over")
	reply, err := d.Put(t.Context(), client.PutOptions{}, &repeated{count: 50, size: 10, atEnd: func() error { return errDisk }}, client.NoProgress)
	if !errors.Is(err, errDisk) || reply.Files != 50 {
		t.Errorf("failed source: Put = %+v, %v", reply, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	reply, err = d.Put(ctx, client.PutOptions{}, &repeated{count: 50, size: 10, atEnd: func() error { cancel(); return nil }}, client.NoProgress)
	if !errors.Is(err, context.Canceled) || reply.Files < 50 || reply.Files > 51 {
		t.Errorf("cancelled: Put = %+v, %v", reply, err)
	}
}

func TestCancelReachesAPutThatIsNotReading(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	d := start(t, counting(func(work context.Context, files int64) bool {
		if files == 1 {
			cancel()
			<-work.Done()
		}
		return files == 1
	}))
	reply, err := d.Put(ctx, client.PutOptions{}, &repeated{count: 1 << 60, size: 1 << 20}, client.NoProgress)
	if !errors.Is(err, context.Canceled) || reply.Files != 1 {
		t.Errorf("Put = %+v, %v", reply, err)
	}
}

func BenchmarkPut(b *testing.B) {
	for _, size := range []int64{100, 8000, 16 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			b.SetBytes(size)
			_, err := start(b, counting(nil)).Put(b.Context(), client.PutOptions{}, &repeated{count: int64(b.N), size: size}, client.NoProgress)
			check(b, err)
		})
	}
}
