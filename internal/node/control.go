package node

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/hub/bus"
	"github.com/gems-archive/gems/internal/mesh"
)

var (
	errOtherHost = errors.New("another control host answers there; if the archive was recovered, stop gemsnode and join again with a new token")
	errUnknown   = errors.New("gemsd does not know this node's key, so it was revoked; stop gemsnode and join again with a new token")
)

// control asks things of the control host's port. It is outside the bandwidth cap,
// so that a busy node's heartbeats do not wait behind its data.
type control struct {
	config   *config.Node
	identity *mesh.Identity
	// serverName is bus.JoinServerName, or empty.
	serverName string
}

// request uses a connection of its own, and returns that too.
func (c control) request(ctx context.Context, method, path string, body []byte) (response *http.Response, conn net.Conn, err error) {
	settings := c.identity.TLS(func(key []byte) error {
		if !bytes.Equal(key, c.config.ControlKey) {
			return errOtherHost
		}
		return nil
	})
	settings.ServerName = c.serverName
	if conn, err = (&tls.Dialer{Config: settings}).DialContext(ctx, "tcp", c.config.Control); err != nil {
		return nil, nil, c.explain(err)
	}
	request, err := http.NewRequestWithContext(ctx, method, mesh.URL(mesh.Controller, path), bytes.NewReader(body))
	if err == nil {
		if path == bus.TunnelPath {
			request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"nats"}}
		}
		once := http.Transport{DisableKeepAlives: true, DialTLSContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil }}
		response, err = once.RoundTrip(request)
	}
	if err != nil {
		err = c.explain(err)
	} else if response.StatusCode >= http.StatusBadRequest {
		text, _ := io.ReadAll(io.LimitReader(response.Body, 1000))
		err = fmt.Errorf("gemsd refuses: %s", bytes.TrimSpace(text))
	}
	if err != nil {
		_ = conn.Close()
		return nil, nil, err
	}
	return response, conn, nil
}

func (c control) explain(err error) error {
	switch {
	case errors.Is(err, errOtherHost):
		return fmt.Errorf("%s: %w", c.config.Control, errOtherHost)
	// crypto/tls has no exported type for an alert that it has received.
	case strings.Contains(err.Error(), "tls: bad certificate"):
		return errUnknown
	}
	return fmt.Errorf("reach gemsd at %s: %w; check that it runs, and its nodes.listen and nodes.advertise", c.config.Control, err)
}

// greet sends a Hello and reads the answer into reply.
func (c control) greet(ctx context.Context, path string, hello bus.Hello, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, bus.Setup)
	defer cancel()
	hello.Protocol = bus.Protocol
	body, err := json.Marshal(hello)
	if err != nil {
		return err
	}
	response, _, err := c.request(ctx, http.MethodPost, path, body)
	if err != nil {
		return err
	}
	defer response.Body.Close() //nolint:errcheck // it is only read
	if err := json.UnmarshalRead(response.Body, reply); err != nil {
		return c.explain(err)
	}
	return nil
}

// tunnel is a nats.CustomDialer that leads to gemsd's embedded server.
type tunnel struct {
	control
	life context.Context
}

// Dial implements nats.CustomDialer.
func (t tunnel) Dial(_, _ string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(t.life, bus.Setup)
	defer cancel()
	response, conn, err := t.request(ctx, http.MethodGet, bus.TunnelPath, nil) //nolint:bodyclose // closing conn does
	if err != nil {
		return nil, err
	}
	return upgraded{Conn: conn, from: response.Body}, nil
}

// upgraded reads what came in with the response before it reads the connection.
type upgraded struct {
	net.Conn
	from io.Reader
}

func (u upgraded) Read(p []byte) (int, error) { return u.from.Read(p) }
