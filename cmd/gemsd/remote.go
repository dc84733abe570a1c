package main

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/api"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/metrics"
	"github.com/gems-archive/gems/internal/web"
)

// portPoll is how soon the port follows the configuration, which any user's command may have reloaded.
const portPoll = 500 * time.Millisecond

// remotePort is where the API is served over TLS.
type remotePort struct {
	listener *net.TCPListener
	cert     *api.Certificate
}

// openPort returns nil if the configuration asks for no port.
func openPort(ctx context.Context, eng archive, listen config.Listen) (*remotePort, error) {
	if listen.Address == "" {
		return nil, nil
	}
	certFile, keyFile, err := eng.CertificateFiles(ctx)
	if err != nil {
		return nil, err
	}
	cert, err := api.LoadCertificate(certFile, keyFile)
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", listen.Address)
	if err != nil {
		return nil, fmt.Errorf("%w; free the port, or change `listen` in the configuration", err)
	}
	return &remotePort{listener.(*net.TCPListener), cert}, nil
}

// portKeeper opens, moves and closes the port as `listen` changes. It is the
// archive, with a word in status and doctor while the port cannot be opened.
type portKeeper struct {
	archive
	log     zerolog.Logger
	trouble atomic.Pointer[string]
}

// keep starts with the port that was opened for listen, and returns when ctx ends.
func (k *portKeeper) keep(ctx context.Context, svc api.Guarded, port *remotePort, listen config.Listen) error {
	for {
		if err := k.serveUntilChanged(ctx, svc, port, listen); err != nil || ctx.Err() != nil {
			return err
		}
		listen = k.Config(ctx).Listen
		var err error
		if port, err = openPort(ctx, k.archive, listen); err != nil {
			text := "the port for remote use is closed: " + err.Error()
			if old := k.trouble.Swap(&text); old == nil || *old != text {
				k.log.Error().Msg(text)
			}
			continue
		}
		if k.trouble.Store(nil); port != nil {
			k.log.Info().Stringer("listen", port.listener.Addr()).Msg("opened the port for remote use")
		}
	}
}

// serveUntilChanged also returns when it is time to try a port again that could not be opened.
func (k *portKeeper) serveUntilChanged(ctx context.Context, svc api.Guarded, port *remotePort, listen config.Listen) error {
	current, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		defer stop()
		for tick := time.Tick(portPoll); ; {
			select {
			case <-current.Done():
				return
			case <-tick:
				if k.Config(ctx).Listen != listen || k.trouble.Load() != nil {
					return
				}
			}
		}
	}()
	if port == nil {
		<-current.Done()
		return nil
	}
	err := api.ServeTLS(current, port.listener, svc, port.cert, api.DefaultLimits(), k.log, metrics.Mount(k.archive, k.log), web.Mount(svc))
	k.log.Info().Msg("closed the port for remote use")
	return err
}

// Status implements client.Service.
func (k *portKeeper) Status(ctx context.Context) (client.Status, error) {
	status, err := k.archive.Status(ctx)
	if trouble := k.trouble.Load(); trouble != nil {
		status.Notes = append(status.Notes, *trouble+".")
	}
	return status, err
}

// Doctor implements client.Service.
func (k *portKeeper) Doctor(ctx context.Context) (client.DoctorReport, error) {
	report, err := k.archive.Doctor(ctx)
	if trouble := k.trouble.Load(); trouble != nil {
		report.Findings = slices.Insert(report.Findings, 0, client.Diagnose(client.SeverityFault, client.TopicConfiguration, "", *trouble))
	}
	return report, err
}
