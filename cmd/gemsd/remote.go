package main

import (
	"context"
	"fmt"
	"net"

	"github.com/gems-archive/gems/internal/api"
)

// remotePort is where the API is served over TLS.
type remotePort struct {
	listener *net.TCPListener
	cert     *api.Certificate
}

// openPort returns nil if the configuration asks for no port.
func openPort(ctx context.Context, eng archive) (*remotePort, error) {
	address := eng.Config(ctx).Listen.Address
	if address == "" {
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
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; free the port, or change `listen` in the configuration", err)
	}
	return &remotePort{listener.(*net.TCPListener), cert}, nil
}
