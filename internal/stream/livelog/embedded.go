package livelog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/internal/disk"
	"github.com/gems-archive/gems/internal/hub/bus"
)

// embeddedPayload lets one sync cover several parcels.
const embeddedPayload = 4 << 20

// headroomPercent keeps the collector from doubling the caches of records. They hold no pointers, so collecting often is cheap.
const headroomPercent = 50

// serverOptions has a line for each default that is unsafe.
func serverOptions(folder string) *server.Options {
	return &server.Options{
		JetStream:  true,
		SyncAlways: true,
		DontListen: true,
		NoSigs:     true,
		StoreDir:   folder,
		// The writer keeps to the limits. Left unset, this one would shrink with the free space at each start.
		JetStreamMaxStore:      math.MaxInt64 / 2,
		JetStreamMaxMemory:     1 << 20,
		MaxPayload:             embeddedPayload,
		DisableJetStreamBanner: true,
		// A stalled process must not drop its own connection.
		WriteDeadline: time.Hour,
		MaxPingsOut:   math.MaxInt32,
	}
}

// embed starts a server in this process.
func (l *link) embed(folder string, log zerolog.Logger) (err error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(headroomPercent)
	}
	if l.server, err = server.NewServer(serverOptions(folder)); err != nil {
		return err
	}
	l.server.SetLogger(serverLog{log, l.fail}, false, false)
	l.server.Start()
	if err := context.Cause(l.alive); err != nil {
		return err
	}
	if !l.server.ReadyForConnections(bus.Setup) {
		return errors.New("the embedded NATS server did not become ready")
	}
	// A process that was killed between a write and its sync left a message that will now count as held.
	if err := syncTree(folder); err != nil {
		return err
	}
	l.conn, err = nats.Connect("", nats.InProcessServer(l.server), nats.NoReconnect(), nats.Timeout(bus.Setup), nats.FlusherTimeout(time.Hour), l.onClose(), bus.Quiet)
	return err
}

// syncTree syncs a folder, all that it holds, and its own name.
func syncTree(folder string) error {
	return errors.Join(disk.Sync(filepath.Dir(folder)), filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
		if err == nil {
			err = disk.Sync(path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // the server tidies in the background
		}
		return err
	}))
}

// serverLog stands in for the stock logger, which exits the process. After a failed write the
// server answers nobody and takes no more until it is restarted, and only its log says so.
type serverLog struct {
	log  zerolog.Logger
	fail context.CancelCauseFunc
}

func (s serverLog) Fatalf(format string, args ...any) { s.fail(fmt.Errorf(format, args...)) }

func (s serverLog) Errorf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if s.log.Error().Msg("live log: " + text); strings.Contains(text, "write error") || strings.Contains(text, "DISABLED") {
		s.fail(errors.New(text))
	}
}

func (s serverLog) Warnf(format string, args ...any) {
	s.log.Debug().Msgf("live log: "+format, args...)
}

func (serverLog) Noticef(string, ...any) {}
func (serverLog) Debugf(string, ...any)  {}
func (serverLog) Tracef(string, ...any)  {}
