package stage

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/internal/executor"
)

// keepKits is how long a node keeps tools and inputs that nothing has used.
const keepKits = 24 * time.Hour

// Server is a node's end of a Remote.
type Server struct {
	executor *executor.Executor
	dir      string
	open     func(signed []byte) (Order, error)
	slots    chan struct{}
}

// NewServer clears dir, and runs up to limit orders at once there. open returns the order that a message holds, if it is to be obeyed.
func NewServer(e *executor.Executor, dir string, limit int, open func(signed []byte) (Order, error)) (*Server, error) {
	return &Server{executor: e, dir: dir, open: open, slots: make(chan struct{}, limit)}, cmp.Or(executor.Remove(dir), os.MkdirAll(filepath.Join(dir, "kits"), 0o700))
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case s.slots <- struct{}{}:
	default:
		http.Error(w, "it runs as many stages as its owner allows", http.StatusServiceUnavailable)
		return
	}
	free := sync.OnceFunc(func() { <-s.slots })
	defer free()
	conn, buffers, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	ctx, stop := context.WithCancel(r.Context())
	defer stop()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	l := &link{scratch: Scratch(s.dir), r: buffers.Reader, w: buffers.Writer}
	_, _ = l.w.WriteString("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: stage\r\n\r\n") // the first pulse finds out
	go func() {
		defer stop()
		for l.send(framePulse) == nil {
			time.Sleep(pulse)
		}
	}()
	var ended result
	if err := s.obey(ctx, l); errors.As(err, &ended.Failure) {
		ended.Failure.Reason = strings.ToValidUTF8(ended.Failure.Reason, "?")
	} else if err != nil {
		ended.Error = []byte(err.Error())
	}
	free()
	// Closing with input unread could discard output that is on its way, so that is left to gemsd.
	if data, err := json.Marshal(ended); err == nil && l.send(frameResult, Item{Data: data}) == nil {
		<-ctx.Done()
	}
}

func (s *Server) obey(ctx context.Context, l *link) error {
	_, items, err := l.receive()
	if err != nil || len(items) != 1 {
		return cmp.Or(err, errMalformed)
	}
	order, err := s.open(items[0].Data)
	if err != nil || len(order.Chain) == 0 || order.Kit != plainName(order.Kit) {
		return cmp.Or(err, errMalformed)
	}
	kit := filepath.Join(s.dir, "kits", order.Kit)
	if os.Chtimes(kit, time.Now(), time.Now()) != nil {
		if err := s.takeKit(ctx, l, kit); err != nil {
			return err
		}
	}
	if err := l.send(frameReady); err != nil {
		return err
	}
	runner := Runner{Executor: s.executor, Scratch: l.scratch, Kit: kit}
	return runner.Run(ctx, order.Chain, l.input, func(items []Item) error { return l.send(frameItems, items...) }, func(stage string, text []byte) {
		_ = l.send(frameLog, Item{Name: stage, Data: text}) // the pulse finds out
	})
}

// input is receiveAll, but ends with ctx even while a read waits.
func (l *link) input(ctx context.Context, yield Sink) error {
	arrived, ended := make(chan []Item), make(chan error, 1)
	go func() {
		ended <- l.receiveAll(ctx, func(items []Item) error {
			select {
			case arrived <- items:
			case <-ctx.Done():
			}
			return ctx.Err()
		})
	}()
	for {
		select {
		case items := <-arrived:
			if err := yield(items); err != nil {
				return err
			}
		case err := <-ended:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *Server) takeKit(ctx context.Context, l *link, kit string) error {
	old, _ := filepath.Glob(filepath.Join(s.dir, "kits", "*"))
	for _, folder := range old {
		if info, err := os.Stat(folder); err == nil && time.Since(info.ModTime()) > keepKits {
			_ = executor.Remove(folder) // or the next start does
		}
	}
	draft, err := os.MkdirTemp(s.dir, "kit")
	if err != nil {
		return err
	}
	defer executor.Remove(draft) //nolint:errcheck // or the next start does
	root, err := os.OpenRoot(draft)
	if err != nil {
		return err
	}
	defer root.Close() //nolint:errcheck // its files are closed one by one
	err = cmp.Or(l.send(frameWantKit), l.receiveAll(ctx, func(items []Item) error {
		if len(items) != 1 || len(items[0].Name) < 2 {
			return errMalformed
		}
		return unpack(root, items[0].Name[:1], items[0].Name[1:], items[0])
	}))
	if err == nil {
		if err = os.Rename(draft, kit); errors.Is(err, fs.ErrExist) { // another run has brought it
			return nil
		}
	}
	return err
}

func unpack(root *os.Root, kind, name string, item Item) error {
	mode := fs.FileMode(0o644)
	switch kind {
	case kitFolder:
		return root.MkdirAll(name, 0o755)
	case kitLink:
		return root.Symlink(string(item.Data), name)
	case kitProgram:
		mode = 0o755
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = item.WriteTo(file)
	return errors.Join(err, file.Close())
}
