// Package livelog keeps live logs in JetStream: a server inside this process, or an
// outside cluster. It knows nothing of records.
package livelog

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/disk"
	"github.com/gems-archive/gems/internal/hub/bus"
	"github.com/gems-archive/gems/internal/stream"
)

// A call waits this long for its answer. The embedded server's may be behind a slow sync.
const patienceOutside, patienceEmbedded = 10 * time.Second, 2 * time.Minute

// reloadEvery is how often the embedded server is restarted for the sake of a log that it could not load.
const reloadEvery = time.Minute

var errClosed = errors.New("the live log is closed")

// Logs implements stream.Logs. It starts or dials JetStream when it is first used, and again after a failure.
type Logs struct {
	settings config.Streams
	log      zerolog.Logger

	mu     sync.Mutex
	link   *link
	closed bool
}

// New returns the logs in settings.Folder, or on the cluster that settings.NATS names.
func New(settings config.Streams, log zerolog.Logger) *Logs {
	return &Logs{settings: settings, log: log}
}

// link is one life of the connection, and of the embedded server if there is one.
type link struct {
	began  time.Time
	alive  context.Context
	fail   context.CancelCauseFunc
	server *server.Server
	conn   *nats.Conn
	js     jetstream.JetStream
}

func (l *link) onClose() nats.Option {
	return nats.ClosedHandler(func(*nats.Conn) { l.fail(errors.New("the connection to NATS ended")) })
}

// dial does not reconnect, since the next call dials anew. So nothing is sent late from a buffer.
func (l *link) dial(settings config.Streams) (err error) {
	options := append(bus.Outside(settings.NATSCredentials, settings.NATSCA), nats.NoReconnect(), l.onClose())
	if l.conn, err = nats.Connect(settings.NATS, options...); err != nil {
		return fmt.Errorf("%w; check streams.nats", err)
	}
	var major, minor int
	if _, err := fmt.Sscanf(l.conn.ConnectedServerVersion(), "%d.%d", &major, &minor); err != nil || major == 2 && minor < 11 {
		return fmt.Errorf("the NATS server is version %.20q; streams need 2.11 or later", l.conn.ConnectedServerVersion())
	}
	if l.conn.MaxPayload() < server.MAX_PAYLOAD_SIZE {
		return errors.New("the NATS server's max_payload is too small; set it to 1MB or more")
	}
	return nil
}

func (l *link) close() {
	l.fail(errClosed)
	if l.conn != nil {
		l.conn.Close()
	}
	if l.server != nil {
		l.server.Shutdown()
		l.server.WaitForShutdown()
	}
}

func (s *Logs) embedded() bool { return s.settings.NATS == "" }

func (s *Logs) connect() (_ *link, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return nil, errClosed
	case s.link != nil && s.link.alive.Err() == nil:
		return s.link, nil
	case s.link != nil:
		s.link.close()
		s.link = nil
	}
	l := &link{began: time.Now()}
	if l.alive, l.fail = context.WithCancelCause(context.Background()); s.embedded() {
		err = l.embed(s.settings.Folder, s.log)
	} else {
		err = l.dial(s.settings)
	}
	if err == nil {
		l.js, err = jetstream.New(l.conn)
	}
	if err != nil {
		l.close()
		return nil, err
	}
	s.link = l
	return l, nil
}

// call runs one exchange, which ends early if the link fails.
func (s *Logs) call(ctx context.Context, exchange func(context.Context, *link) error) error {
	l, err := s.connect()
	if err != nil {
		return err
	}
	patience := patienceOutside
	if s.embedded() {
		patience = patienceEmbedded
	}
	brief, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	defer context.AfterFunc(l.alive, cancel)()
	if err = exchange(brief, l); err == nil || ctx.Err() != nil {
		return err
	}
	if brief.Err() != nil {
		l.fail(fmt.Errorf("NATS did not answer within %s", patience))
		return context.Cause(l.alive)
	}
	return err
}

func streamName(name string) string { return "gems-" + name }
func subject(name string) string    { return "gems.log." + name }

// streamConfig has no limit at which JetStream would drop a message.
func (s *Logs) streamConfig(name string, last uint64) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: streamName(name), Subjects: []string{subject(name)}, FirstSeq: last + 1,
		Storage: jetstream.FileStorage, PersistMode: jetstream.DefaultPersistMode, Retention: jetstream.LimitsPolicy,
		Discard: jetstream.DiscardNew, DenyDelete: true, AllowDirect: true, Replicas: max(s.settings.Replicas, 1),
	}
}

// Open implements stream.Logs.
func (s *Logs) Open(ctx context.Context, name string) (_ stream.Log, extent stream.Extent, _ error) {
	log := &Log{logs: s, name: name}
	err := s.call(ctx, func(ctx context.Context, l *link) error {
		found, err := l.js.Stream(ctx, streamName(name))
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return s.missing(l, name)
		} else if err != nil {
			return err
		}
		info := found.CachedInfo()
		if c := info.Config; c.Storage != jetstream.FileStorage || c.PersistMode != jetstream.DefaultPersistMode || c.MaxAge != 0 || c.Discard != jetstream.DiscardNew {
			return fmt.Errorf("JetStream's stream %s has been set to drop messages, or not to sync them; undo that", c.Name)
		}
		extent = stream.Extent{First: max(info.State.FirstSeq, 1), Last: info.State.LastSeq}
		log.size.Store(int64(info.State.Bytes))
		log.maxMessage = maxMessage(l)
		return nil
	})
	return log, extent, err
}

// missing tells a log that is gone from one that the server could not load, as on a full disk.
func (s *Logs) missing(l *link, name string) error {
	if s.embedded() {
		folder := filepath.Join(s.streamsFolder(), streamName(name))
		if blocks, _ := filepath.Glob(filepath.Join(folder, "msgs", "*.blk")); len(blocks) > 0 {
			err := fmt.Errorf("%s cannot be loaded; make room on its disk, or if it is damaged, move it away", folder)
			if time.Since(l.began) > reloadEvery {
				l.fail(err)
			}
			return err
		}
	}
	return stream.ErrNoLog
}

func (s *Logs) streamsFolder() string {
	return filepath.Join(s.settings.Folder, server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams")
}

// Create implements stream.Logs.
func (s *Logs) Create(ctx context.Context, name string, last uint64) (stream.Log, error) {
	log := &Log{logs: s, name: name}
	return log, s.call(ctx, func(ctx context.Context, l *link) error {
		log.maxMessage = maxMessage(l)
		if _, err := l.js.CreateStream(ctx, s.streamConfig(name, last)); err != nil || !s.embedded() {
			return err
		}
		// The server syncs the files, but not the names of the folders around them.
		streams := s.streamsFolder()
		return errors.Join(syncTree(filepath.Join(streams, streamName(name))), disk.Sync(filepath.Dir(streams)), disk.Sync(filepath.Dir(filepath.Dir(streams))))
	})
}

// Delete implements stream.Logs.
func (s *Logs) Delete(ctx context.Context, name string) error {
	return s.call(ctx, func(ctx context.Context, l *link) error {
		err := l.js.DeleteStream(ctx, streamName(name))
		if !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		} else if s.embedded() {
			return os.RemoveAll(filepath.Join(s.streamsFolder(), streamName(name)))
		}
		return nil
	})
}

// Close implements stream.Logs.
func (s *Logs) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed = true; s.link != nil {
		s.link.close()
		s.link = nil
	}
}
