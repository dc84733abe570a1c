//go:build linux

package main

import (
	"bytes"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func floorEntrant(t *testing.T, s shape) *entrant {
	t.Helper()
	a := &arena{dir: t.TempDir()}
	var err error
	a.data, err = s.create(t.Context(), filepath.Join(a.dir, "source"))
	must(t, err)
	return a.enter(nameFloor, newFloor)
}

func TestChecksPassRealWorkAndCatchNone(t *testing.T) {
	for _, s := range []shape{small(40), {files: 2, size: 4 * mib}} {
		e := floorEntrant(t, s)
		for _, task := range []task{taskPut, taskRepair, taskGet} {
			check, err := e.stage(t.Context(), task)
			must(t, err)
			if check() == nil {
				t.Errorf("%s passed its check without running", task.name)
			}
			must(t, e.tool.actions()[task].run(t.Context()))
			must(t, check())
		}
	}
}

func TestCheckCopyCatchesOneFlippedBit(t *testing.T) {
	data := floorEntrant(t, small(20)).data
	must(t, data.checkCopy(t.Context(), data.root))
	path := filepath.Join(data.root, data.sample().path)
	content, err := os.ReadFile(path)
	must(t, err)
	content[0] ^= 1
	must(t, os.WriteFile(path, content, 0o600))
	if data.checkCopy(t.Context(), data.root) == nil {
		t.Error("a changed file passed")
	}
}

func TestCutBlobsCoversEveryByteOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(1, 50).Draw(t, "limit")
		var files []file
		for i, size := range rapid.SliceOf(rapid.Int64Range(0, 200)).Draw(t, "sizes") {
			files = append(files, file{path: storeName(i), size: size})
		}
		covered := map[string]int64{}
		for _, b := range cutBlobs(files, limit) {
			end := 0
			for _, e := range b.extents {
				if e.start != end || e.offset != covered[e.path] {
					t.Fatalf("gap or overlap at %+v", e)
				}
				end += e.length
				covered[e.path] += int64(e.length)
			}
			if end != b.size || end > limit {
				t.Fatalf("a blob of size %d has %d bytes", b.size, end)
			}
		}
		for _, f := range files {
			if size, ok := covered[f.path]; !ok || size != f.size {
				t.Fatalf("%s has %d of %d bytes", f.path, size, f.size)
			}
		}
	})
}

func TestReadsAnyFileTellsListingFromReading(t *testing.T) {
	data := floorEntrant(t, small(20)).data
	read, err := readsAnyFile([]string{data.root}, func() error {
		_, err := directory(data.root).list(t.Context(), "")
		return err
	})
	if read || err != nil {
		t.Errorf("a listing gave %v, %v", read, err)
	}
	read, err = readsAnyFile([]string{data.root}, func() error {
		return directory(data.root).read(t.Context(), data.sample().path, make([]byte, 1))
	})
	if !read || err != nil {
		t.Errorf("a read gave %v, %v", read, err)
	}
}

func TestSlowLinkDelaysAndKeepsBytes(t *testing.T) {
	echo, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { must(t, echo.Close()) }()
	go func() {
		if conn, err := echo.Accept(); err == nil {
			_, _ = io.Copy(conn, conn)
			_ = conn.Close()
		}
	}()
	link, err := newSlowLink(echo.Addr().String(), slowRoundTrip)
	must(t, err)
	defer func() { must(t, link.Close()) }()

	start, sent := time.Now(), bytes.Repeat([]byte("0123456789"), 50_000)
	conn, err := net.Dial("tcp", link.Addr().String())
	must(t, err)
	defer func() { must(t, conn.Close()) }()
	_, err = conn.Write(sent)
	must(t, err)
	must(t, conn.(*net.TCPConn).CloseWrite())
	got, err := io.ReadAll(conn)
	must(t, err)
	if !bytes.Equal(got, sent) {
		t.Errorf("%d bytes came back changed, of %d", len(got), len(sent))
	}
	if took := time.Since(start); took < 2*slowRoundTrip {
		t.Errorf("a handshake and an echo took only %v", took)
	}
}
