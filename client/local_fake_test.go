package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gems-archive/gems/internal/blob"
)

const (
	memoryExtent = 2 << 20
	largeSize    = 2*memoryExtent + 12345
)

// memoryArchive is the part of a Service that local files meet.
type memoryArchive struct {
	Service
	mu       sync.Mutex
	files    map[Path]File
	data     map[FileID][]byte
	pageSize int

	puts         int
	sent         []Path
	fetchedBytes int64
	fit          FitRequest
	// afterRead runs between the reading of a file and its Finish; a reason stops the put.
	afterRead func(FileInfo) (stop string)
	// onPiece may change a piece, or end the fetch.
	onPiece func(Path, *Piece) error
	onOffer func() error
}

func newMemoryArchive() *memoryArchive {
	return &memoryArchive{files: map[Path]File{}, data: map[FileID][]byte{}, pageSize: MaxBatch}
}

func (a *memoryArchive) keep(info FileInfo, data []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	id := FileID(len(a.data) + 1)
	if info.Kind == KindFile {
		info.Size, info.SHA256 = int64(len(data)), blob.Sum(data)
	}
	a.files[info.Path], a.data[id] = File{FileInfo: info, ID: id, State: Healthy}, data
}

func (a *memoryArchive) paths() []Path { return slices.Sorted(maps.Keys(a.files)) }

func (a *memoryArchive) Offer(_ context.Context, req OfferRequest) (reply OfferReply, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.onOffer != nil {
		err = a.onOffer()
	}
	for _, f := range req.Files {
		held, known := a.files[f.Path]
		v := Verdict{Action: Send, Rule: filepath.Ext(string(f.Path))}
		alike := known && held.Kind == f.Kind && held.Size == f.Size && held.Target == f.Target
		trusted := held.MTime.Equal(f.MTime) && !req.Checksum && req.Purpose != ToCheck
		switch {
		case alike && (trusted || held.SHA256 == f.SHA256):
			v.Action, v.State = Held, held.State
		case alike && f.SHA256.IsZero():
			v.Action = NeedHash
		case known && !req.Replace:
			v.Action, v.Reason = Refused, "holds other content"
		}
		reply.Verdicts = append(reply.Verdicts, v)
	}
	return reply, err
}

func (a *memoryArchive) Fit(_ context.Context, req FitRequest) (FitReport, error) {
	a.fit = req
	return FitReport{Fits: true}, nil
}

func (a *memoryArchive) Put(_ context.Context, _ PutOptions, src Source, _ ProgressFunc) (reply PutReply, err error) {
	a.puts++
	for reply.Stopped == "" {
		info, err := src.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return reply, err
		}
		a.sent = append(a.sent, info.Path)
		buffer := blob.NewBuffer(int(info.Size))
		n, _ := io.ReadFull(src, buffer.Data)
		data := slices.Clone(buffer.Data[:n])
		buffer.Release()
		if a.afterRead != nil {
			reply.Stopped = a.afterRead(info)
		}
		trailer, err := src.Finish()
		switch {
		case err != nil:
			return reply, err
		case trailer.Abandon:
		case int64(n) != info.Size:
			return reply, errors.New("a short file was not abandoned")
		case !trailer.Reread.IsZero() && trailer.Reread != blob.Sum(data):
			reply.Failed = append(reply.Failed, FileError{Path: info.Path, Reason: "changed"})
		default:
			a.keep(info, data)
			if info.Kind != KindFolder {
				reply.Files++
				reply.Bytes += info.Size
			}
		}
	}
	return reply, nil
}

func (a *memoryArchive) List(_ context.Context, req ListRequest) (page ListPage, err error) {
	for _, path := range a.paths() {
		if _, below := path.Below(req.Path); !below || string(path) < req.Cursor {
			continue
		}
		if len(page.Files) == a.pageSize && page.Next == "" {
			page.Next = string(path)
		}
		if page.Next == "" {
			page.Files = append(page.Files, a.files[path])
		}
		page.TotalBytes += a.files[path].Size
	}
	if len(page.Files) == 0 && req.Path != "" {
		err = Errorf(CodeNotFound, "nothing at %q", req.Path)
	}
	return page, err
}

func (a *memoryArchive) Where(_ context.Context, req WhereRequest) (plan Retrieval, err error) {
	for extent := range slices.Chunk(a.data[req.ID], memoryExtent) {
		plan.Extents = append(plan.Extents, Location{Blob: blob.Sum(extent), Length: int64(len(extent))})
	}
	return plan, nil
}

// Fetch sends each file's extents last first.
func (a *memoryArchive) Fetch(_ context.Context, req FetchRequest, sink Sink) error {
	paths := map[FileID]Path{}
	for path, f := range a.files {
		paths[f.ID] = path
	}
	for _, want := range req.Files {
		for i, extent := range slices.Backward(slices.Collect(slices.Chunk(a.data[want.ID], memoryExtent))) {
			piece := Piece{ID: want.ID, Offset: int64(i) * memoryExtent}
			if slices.Contains(want.Have, piece.Offset) {
				continue
			}
			buffer := blob.NewBuffer(len(extent))
			piece.Data = append(buffer.Data[:0], extent...)
			a.fetchedBytes += int64(len(extent))
			var err error
			if a.onPiece != nil {
				err = a.onPiece(paths[want.ID], &piece)
			}
			if err == nil {
				err = sink([]Piece{piece})
			}
			buffer.Release()
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantNamed(t *testing.T, what string, got []FileError, want ...Path) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(e FileError, p Path) bool { return e.Path == p && e.Reason != "" }) {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func seededBytes(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return string(data)
}

// writeTree makes folders of names that end in a slash, and links of contents that start with "->".
func writeTree(t *testing.T, tree map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, content := range tree {
		succeed(t, os.MkdirAll(filepath.Dir(root+"/"+name), 0o755))
		if target, isLink := strings.CutPrefix(content, "->"); isLink {
			succeed(t, os.Symlink(target, root+"/"+name))
		} else if !strings.HasSuffix(name, "/") {
			succeed(t, os.WriteFile(root+"/"+name, []byte(content), 0o644))
		}
	}
	return root
}

// describeTree returns all that gems keeps of each thing under root.
func describeTree(t *testing.T, root string) map[string]string {
	t.Helper()
	tree := map[string]string{}
	succeed(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		content, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			var data []byte
			data, err = os.ReadFile(path)
			content = blob.Sum(data).String()
		}
		st := info.Sys().(*syscall.Stat_t)
		tree[strings.TrimPrefix(path, root)] = fmt.Sprint(info.Mode(), st.Uid, st.Gid, info.ModTime().Format(time.RFC3339Nano), content)
		return err
	}))
	return tree
}

func wantSameTree(t *testing.T, got, want string) {
	t.Helper()
	gotTree, wantTree := describeTree(t, got), describeTree(t, want)
	wantEqual(t, "entries", len(gotTree), len(wantTree))
	for name, details := range wantTree {
		wantEqual(t, fmt.Sprintf("%q", name), gotTree[name], details)
	}
}

func (a *memoryArchive) upload(t *testing.T, src string, opts UploadOptions) UploadReport {
	t.Helper()
	opts.Root = "p"
	report, err := Upload(t.Context(), a, src, opts)
	succeed(t, err)
	return report
}

func (a *memoryArchive) download(t *testing.T, dest string, opts DownloadOptions) DownloadReport {
	t.Helper()
	report, err := Download(t.Context(), a, "p", dest, opts)
	succeed(t, err)
	return report
}
