package e2e

import (
	"bytes"
	"context"
	"crypto/sha256"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
)

// slowSource gives one small file, and then the start of one that never ends.
type slowSource struct {
	ctx   context.Context
	given int
	io.Reader
}

func (s *slowSource) Next() (client.FileInfo, error) {
	info := client.FileInfo{Path: "early", Kind: client.KindFile, Size: 4, Mode: 0o644, MTime: time.Now()}
	s.Reader = strings.NewReader("data")
	if s.given++; s.given > 1 {
		rest, writer := io.Pipe()
		context.AfterFunc(s.ctx, func() { writer.CloseWithError(s.ctx.Err()) })
		info.Path, info.Size, s.Reader = "endless", 1<<30, io.MultiReader(bytes.NewReader(make([]byte, unpacked)), rest)
	}
	return info, nil
}

func (s *slowSource) Finish() (client.Trailer, error) { return client.Trailer{}, s.ctx.Err() }

func TestLongPutCommitsAsItGoes(t *testing.T) {
	l := newLab(t, "", "a", "b")
	daemon := l.serve()
	service, err := client.Dial(t.Context(), l.path("gems.state/gemsd.sock"))
	l.must(err)
	ctx, cancel := context.WithCancel(t.Context())
	var put sync.WaitGroup
	put.Go(func() { _, _ = service.Put(ctx, client.PutOptions{}, &slowSource{ctx: ctx}, client.NoProgress) })
	defer put.Wait()
	defer cancel()
	l.eventually("the first file is committed", func() bool {
		status, err := service.Status(ctx)
		return err == nil && status.Files > 0
	})
	daemon.signal(syscall.SIGKILL).exits(-1)
	l.lists("ls", "early")
	l.run(0, "get early early")
}

func TestFilesThatChangeDuringAPutAreLeftOutUnlessTheyOnlyGrew(t *testing.T) {
	// It is more than put reads ahead of its first write, and all holes.
	const size = 13 << 24
	l := emptyLab(t)
	b := l.bucket().proxied()
	l.configure(oneCopy, b.as("s"))
	l.run(0, "init")
	putWhile := func(folder string, exit int, change func(*os.File) error) *process {
		l.write(folder+"/big", []byte(folder))
		l.fill(kB, folder+"/steady")
		l.must(os.Truncate(l.path(folder+"/big"), size))
		file, err := os.OpenFile(l.path(folder+"/big"), os.O_WRONLY, 0)
		l.must(err)
		changed := sync.OnceValue(func() error { return change(file) })
		b.meddle(func(_ http.ResponseWriter, r *http.Request) bool {
			return forBlob(r, http.MethodPut) && changed() != nil
		})
		put := l.run(exit, "put", folder, folder)
		l.must(changed())
		l.must(file.Close())
		return put
	}
	writeAt := func(offset int64) func(*os.File) error {
		return func(f *os.File) error {
			_, err := f.WriteAt([]byte("more"), offset)
			return err
		}
	}
	putWhile("changed", 1, writeAt(0)).says("changed/big")
	putWhile("shrunk", 1, func(f *os.File) error { return f.Truncate(kB) }).says("shrunk/big")
	l.fill(unpacked, "vanished/later")
	putWhile("vanished", 1, func(*os.File) error { return os.Remove(l.path("vanished/later")) }).says("vanished/later")
	putWhile("grown", 0, writeAt(size)).says("grew", "grown/big")
	l.lists("ls -r", "changed/steady", "grown/big", "grown/steady", "shrunk/steady", "vanished/big", "vanished/steady")
	l.expect(ask[[]client.File](l, 0, "ls grown/big")[0].Size == size, "the opening length")
}

func TestInterruptedPutAndGetContinueWhereTheyStopped(t *testing.T) {
	l := emptyLab(t)
	b := l.bucket().proxied()
	l.configure(oneCopy, b.as("s"))
	l.run(0, "init")
	l.fill(segmented, "src/large")
	l.fill(unpacked, "src/first")
	last := client.Hash(sha256.Sum256(l.read("src/large")[16<<20:])).String()
	stallLast := func(_ http.ResponseWriter, r *http.Request) bool {
		return strings.HasSuffix(r.URL.Path, last) && stall(r)
	}

	b.meddle(stallLast)
	put := l.start("gemsctl", "put src p")
	l.eventually("the other blobs have landed", func() bool { return len(b.objects("blobs/")) == 2 })
	put.signal(syscall.SIGINT).exits(1).says("again").omits("context canceled")
	writes := b.count(http.MethodPut)
	l.run(0, "put src p")
	l.expect(writes.Load() == 1, "only the last segment to be sent", writes.Load())

	b.meddle(stallLast)
	get := l.start("gemsctl", "get p out")
	end := l.read("src/large")[16<<20-kB : 16<<20]
	l.eventually("the first segment is written", func() bool {
		for _, name := range l.files("out") {
			if data, _ := os.ReadFile(l.path(name)); bytes.Contains(data, end) {
				return true
			}
		}
		return false
	})
	get.signal(syscall.SIGKILL).exits(-1)
	l.expect(!l.exists("out/large"), "no partial file under its final name")
	reads := b.count(http.MethodGet)
	l.run(0, "get p out")
	l.same("src", "out")
	l.expect(reads.Load() <= 2, "the first segment not to be read again", reads.Load())
}
