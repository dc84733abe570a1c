package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/access"
	"github.com/gems-archive/gems/internal/api"
	"github.com/gems-archive/gems/internal/metrics"
	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/internal/version"
)

const (
	lockRetry = 250 * time.Millisecond
	// notifyStillStarting keeps systemd from timing out behind a long gemsctl run.
	notifyStillStarting = "EXTEND_TIMEOUT_USEC=90000000"
)

// archive is what the daemon needs of the engine.
type archive interface {
	access.Archive
	CertificateFiles(ctx context.Context) (certFile, keyFile string, err error)
	Run(ctx context.Context) error
	Reload(ctx context.Context) error
	metrics.Archive
	Close() error
}

// daemon is the life of one gemsd process.
type daemon struct {
	socket string
	log    zerolog.Logger
	open   func(context.Context) (archive, error)
	// locked reports whether open failed only because the state lock is taken.
	locked func(error) bool
}

// run serves until ctx ends, which is not an error.
func (d *daemon) run(ctx context.Context, reloads <-chan os.Signal) error {
	eng, err := d.openWhenFree(ctx)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	if err := errors.Join(d.serve(ctx, eng, reloads), eng.Close()); err != nil {
		return err
	}
	d.log.Info().Msg("stopped")
	return nil
}

// openWhenFree waits for a gemsctl that holds the state lock, but not for a daemon.
func (d *daemon) openWhenFree(ctx context.Context) (archive, error) {
	for first := true; ; first = false {
		other, err := client.Dial(ctx, d.socket)
		if err == nil {
			_ = other.Close()
			return nil, fmt.Errorf("another gemsd is already running on %q; stop it first, or choose another state_dir", d.socket)
		}
		if !errors.Is(err, client.ErrNoDaemon) {
			return nil, err
		}
		eng, err := d.open(ctx)
		if !d.locked(err) {
			return eng, err
		}
		if first {
			d.log.Info().Msg("another process holds the state lock; waiting for it to finish")
		}
		d.notify(notifyStillStarting)
		if err := sleep.For(ctx, lockRetry); err != nil {
			return nil, err
		}
	}
}

func (d *daemon) serve(ctx context.Context, eng archive, reloads <-chan os.Signal) error {
	listener, err := api.Listen(d.socket)
	if err != nil {
		return err
	}
	listen := eng.Config(ctx).Listen
	port, err := openPort(ctx, eng, listen)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	ready := d.log.Info().Str("socket", d.socket).Str("version", version.String())
	if port != nil {
		ready.Stringer("listen", port.listener.Addr())
	}
	ready.Msg("ready")
	d.notify(systemd.SdNotifyReady)

	parts, ctx := errgroup.WithContext(ctx)
	keeper := &portKeeper{archive: eng, log: d.log}
	guard := access.New(keeper)
	parts.Go(func() error { return api.Serve(ctx, listener, guard, d.log) })
	parts.Go(func() error { return keeper.keep(ctx, guard, port, listen) })
	parts.Go(func() error {
		err := eng.Run(ctx)
		if ctx.Err() != nil {
			return unlessStopped(ctx, err)
		}
		return cmp.Or(err, errors.New("audits and repairs ended unasked; start gemsd again"))
	})
	parts.Go(func() error {
		d.feedWatchdog(ctx, eng)
		return nil
	})
	for {
		select {
		case <-reloads:
			d.reload(ctx, eng)
		case <-ctx.Done():
			d.log.Info().Msg("stopping")
			d.notify(systemd.SdNotifyStopping)
			return parts.Wait()
		}
	}
}

func (d *daemon) reload(ctx context.Context, eng archive) {
	d.notify(systemd.SdNotifyReloading + "\n" + systemd.SdNotifyMonotonicUsec())
	if err := eng.Reload(ctx); err != nil {
		d.log.Error().Err(err).Msg("could not reload; keeping the old configuration")
	} else {
		d.log.Info().Msg("reloaded the configuration")
	}
	d.notify(systemd.SdNotifyReady)
}

// feedWatchdog pings systemd for as long as the engine responds, so that a
// daemon that hangs is restarted.
func (d *daemon) feedWatchdog(ctx context.Context, eng archive) {
	limit, err := systemd.SdWatchdogEnabled(false)
	if err != nil {
		d.log.Warn().Err(err).Msg("ignoring systemd's watchdog")
	}
	if limit == 0 {
		return
	}
	// One slow check must not cost a restart.
	every := limit / 4
	tick := time.NewTicker(every)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		check, cancel := context.WithTimeout(ctx, every)
		err := eng.Alive(check)
		cancel()
		if err == nil {
			d.notify(systemd.SdNotifyWatchdog)
		} else if ctx.Err() == nil {
			d.log.Error().Err(err).Msg("not responding; systemd will restart gemsd if this lasts")
		}
	}
}

// notify tells systemd about a change of state. Elsewhere it does nothing.
func (d *daemon) notify(state string) {
	if _, err := systemd.SdNotify(false, state); err != nil {
		d.log.Warn().Err(err).Msg("could not notify systemd")
	}
}

// unlessStopped drops an error that only says that ctx has ended.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))) {
		return nil
	}
	return err
}
