package livelog

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/stream"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, settings config.Streams) *Logs {
	logs := New(settings, zerolog.Nop())
	t.Cleanup(logs.Close)
	return logs
}

func embedded(t *testing.T) *Logs {
	return open(t, config.Streams{Folder: filepath.Join(t.TempDir(), "streams")})
}

func serve(t *testing.T, folder string) *server.Server {
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: folder, NoSigs: true, NoLog: true})
	must(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	return s
}

func TestUnsafeDefaultsAreOverridden(t *testing.T) {
	logs := embedded(t)
	if _, err := os.Stat(logs.settings.Folder); err == nil || logs.link != nil {
		t.Error("JetStream started before there was a log")
	}
	_, err := logs.Create(t.Context(), "a", 0)
	must(t, err)
	s := logs.link.server
	if c := s.JetStreamConfig(); !c.SyncAlways || !strings.HasPrefix(c.StoreDir, logs.settings.Folder) || c.MaxMemory > 1<<20 || c.MaxStore < 1<<60 {
		t.Errorf("JetStream runs with %+v", c)
	}
	if s.Addr() != nil || s.MonitorAddr() != nil || s.ClusterAddr() != nil || !serverOptions("").NoSigs {
		t.Error("the server listens, or takes signals")
	}
	found, err := logs.link.js.Stream(t.Context(), streamName("a"))
	must(t, err)
	if c := found.CachedInfo().Config; c.Storage != jetstream.FileStorage || c.PersistMode != jetstream.DefaultPersistMode || c.Discard != jetstream.DiscardNew || c.MaxAge != 0 || c.MaxBytes > 0 || c.MaxMsgs > 0 {
		t.Errorf("the stream has %+v", c)
	}
	loosened := logs.streamConfig("a", 0)
	loosened.MaxAge = time.Hour
	_, err = logs.link.js.UpdateStream(t.Context(), loosened)
	must(t, err)
	if _, _, err := logs.Open(t.Context(), "a"); err == nil || !strings.Contains(err.Error(), "drop messages") {
		t.Errorf("a stream that drops messages: got %v", err)
	}
}

func TestAFatalStartIsAnErrorAndTheNextCallTriesAgain(t *testing.T) {
	logs := embedded(t)
	obstacle := filepath.Join(logs.settings.Folder, server.JetStreamStoreDir)
	must(t, os.MkdirAll(logs.settings.Folder, 0o700))
	must(t, os.WriteFile(obstacle, nil, 0o600))
	if _, _, err := logs.Open(t.Context(), "a"); err == nil || errors.Is(err, stream.ErrNoLog) {
		t.Fatalf("got %v", err)
	}
	must(t, os.Remove(obstacle))
	if _, _, err := logs.Open(t.Context(), "a"); !errors.Is(err, stream.ErrNoLog) {
		t.Fatalf("got %v", err)
	}
}

func TestALogThatCannotBeLoadedIsNotTakenForLost(t *testing.T) {
	logs := embedded(t)
	log, err := logs.Create(t.Context(), "a", 0)
	must(t, err)
	must(t, log.Append(t.Context(), 1, []byte("kept")))
	logs.Close()
	must(t, os.WriteFile(filepath.Join(logs.streamsFolder(), streamName("a"), server.JetStreamMetaFile), []byte("damaged"), 0o600))
	if _, _, err := open(t, logs.settings).Open(t.Context(), "a"); err == nil || !strings.Contains(err.Error(), "cannot be loaded") {
		t.Fatalf("got %v", err)
	}
}

func TestLogsKeepNumberedMessagesOnceThroughARestart(t *testing.T) {
	for name, start := range map[string]func(*testing.T) (*Logs, func()){
		"embedded": func(t *testing.T) (*Logs, func()) {
			logs := embedded(t)
			return logs, func() { serverLog{zerolog.Nop(), logs.link.fail}.Errorf("critical write error") }
		},
		"outside": func(t *testing.T) (*Logs, func()) {
			folder := t.TempDir()
			s := serve(t, folder)
			logs := open(t, config.Streams{NATS: s.ClientURL()})
			return logs, func() {
				s.Shutdown()
				s.WaitForShutdown()
				<-logs.link.alive.Done()
				logs.settings.NATS = serve(t, folder).ClientURL()
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			logs, restart := start(t)
			ctx := t.Context()
			log, err := logs.Create(ctx, "a", 10)
			must(t, err)
			if _, extent, err := logs.Open(ctx, "a"); err != nil || extent != (stream.Extent{First: 11, Last: 10}) {
				t.Fatalf("an empty log: %v, %v", extent, err)
			}
			message := func(n uint64) []byte { return fmt.Appendf(make([]byte, log.MaxMessage()-2), "%d", n) }
			for n := uint64(11); n <= 14; n++ {
				must(t, log.Append(ctx, n, message(n)))
			}
			before := logs.link
			restart()
			must(t, log.Append(ctx, 14, message(14)))
			if logs.link == before {
				t.Fatal("it did not start again")
			}
			for n, text := range map[uint64][]byte{14: []byte("other"), 17: message(17)} {
				if err := log.Append(ctx, n, text); !errors.Is(err, stream.ErrLogChanged) {
					t.Errorf("appending %d out of turn: got %v", n, err)
				}
			}
			must(t, log.Trim(ctx, 12))
			if _, err := log.Read(ctx, 12); !errors.Is(err, stream.ErrLogChanged) {
				t.Errorf("reading what was trimmed: got %v", err)
			}
			if got, err := log.Read(ctx, 13); err != nil || !bytes.Equal(got[0], message(13)) || log.Size()/int64(log.MaxMessage()) != 2 {
				t.Errorf("after trimming: %d messages, %d bytes, %v", len(got), log.Size(), err)
			}
			must(t, log.Trim(ctx, 14))
			if _, extent, err := logs.Open(ctx, "a"); err != nil || extent != (stream.Extent{First: 15, Last: 14}) || log.Size() != 0 {
				t.Errorf("a log that was trimmed whole: %v, %v", extent, err)
			}
			must(t, logs.Delete(ctx, "a"))
			if err := log.Append(ctx, 15, []byte("late")); !errors.Is(err, stream.ErrLogChanged) {
				t.Errorf("appending to a log that is gone: got %v", err)
			}
		})
	}
}
