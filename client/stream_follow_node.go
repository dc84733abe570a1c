package client

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/gems-archive/gems/internal/wire"
)

var errOtherNode = errors.New("another key answers at the node's address")

// dialNode accepts only the key that gemsd has named.
func dialNode(ctx context.Context, host StreamHost) (wire.Conn, error) {
	return dialSecure(ctx, host.Dial, &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{wire.ReaderALPN}, InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if key, ok := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey); !ok || !bytes.Equal(key, host.Key) {
				return errOtherNode
			}
			return nil
		},
	})
}

// subscribeAtNode is Subscribe on a node, which is shown each new ticket and never the caller's token.
func subscribeAtNode(ctx context.Context, host StreamHost, ticket func() []byte, req SubscribeRequest, deliver DeliverFunc) error {
	conn, err := dialNode(ctx, host)
	if err != nil {
		return err
	}
	var renewing sync.WaitGroup
	defer renewing.Wait()
	c := &remoteCall{conn: conn, in: wire.NewReader(conn), out: wire.NewWriter(conn)}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	defer c.cancel(nil)
	context.AfterFunc(c.ctx, func() { _ = conn.Close() })

	// A failure to send shows in the result, or in the lack of one.
	pass := wire.Pass{Protocol: wire.Protocol(req, StreamDelivery{}), Ticket: ticket()}
	_ = c.out.Queue(wire.KindRequest, &pass)
	_ = c.out.Send(wire.KindRequest, &req)
	renewing.Go(func() {
		for tick := time.Tick(renewEvery / 8); ; {
			select {
			case <-c.ctx.Done():
				return
			case <-tick:
			}
			if later := ticket(); later != nil && !bytes.Equal(later, pass.Ticket) {
				pass.Ticket = later
				_ = c.out.Send(wire.KindRequest, &pass)
			}
		}
	})
	return c.relayDeliveries(deliver)
}

// reportBytes has a network connection report its bytes to the call's pulse, if that has one.
func reportBytes(ctx context.Context, conn net.Conn) {
	if secure, ok := conn.(*wire.Secure); ok {
		secure.NetConn().(*wire.Carrier).Heard = pulseOf(ctx)
	}
}
