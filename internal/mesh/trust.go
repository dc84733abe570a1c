package mesh

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/base32"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

// dialTimeout bounds a connection and its handshake.
const dialTimeout = 10 * time.Second

// Trust is one host's standing among the others: who it is, and whom it believes.
type Trust struct {
	Self     Name
	Identity *Identity
	Roster   *Roster
	// Wrap, if set, is put round each connection that Dial makes, below TLS.
	Wrap func(net.Conn) net.Conn
	// skew is how far the control host's clock is ahead of this one.
	skew atomic.Int64
}

// Now is the time on the control host, by which jobs expire.
func (t *Trust) Now() time.Time { return time.Now().Add(time.Duration(t.skew.Load())) }

// SetClock records what the control host's clock has just read.
func (t *Trust) SetClock(now time.Time) { t.skew.Store(int64(time.Until(now))) }

// KeyOf returns the key that the far end of a connection has proved that it holds, or nil.
func KeyOf(state *tls.ConnectionState) []byte {
	if state == nil || len(state.PeerCertificates) == 0 {
		return nil
	}
	key, _ := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
	return key
}

// TLS returns a configuration, for either end, that talks to the keys that accept allows.
func (i *Identity) TLS(accept func(key []byte) error) *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{i.certificate},
		ClientAuth:   tls.RequireAnyClientCert,
		// Keys are pinned below, so no authority or host name has a say.
		InsecureSkipVerify:          true,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
		VerifyConnection:            func(state tls.ConnectionState) error { return accept(KeyOf(&state)) },
	}
}

// ServerTLS accepts exactly the keys that are on the roster at each handshake.
func (t *Trust) ServerTLS() *tls.Config {
	return t.Identity.TLS(func(key []byte) error {
		if _, ok := t.Roster.holder(key); !ok {
			return ErrStranger
		}
		return nil
	})
}

// ClientTLS accepts only the key that the roster has for peer.
func (t *Trust) ClientTLS(peer Name) *tls.Config {
	return t.Identity.TLS(func(key []byte) error {
		if p, ok := t.Roster.Peer(peer); !ok || len(key) == 0 || !bytes.Equal(p.Key, key) {
			return fmt.Errorf("another key answers at the address of %s: %w", peer, ErrStranger)
		}
		return nil
	})
}

// Dial connects to a peer. The connection closes by itself if the peer leaves the roster.
func (t *Trust) Dial(ctx context.Context, peer Name) (net.Conn, error) {
	s, ok := t.Roster.named(peer)
	if !ok {
		return nil, fmt.Errorf("%s is %w", peer, ErrStranger)
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", s.Address)
	if err != nil {
		return nil, err
	}
	if t.Wrap != nil {
		raw = t.Wrap(raw)
	}
	conn := tls.Client(s.hold(raw), t.ClientTLS(peer))
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// hold ties a connection to the seat's tenure.
func (s seat) hold(conn net.Conn) net.Conn {
	return &heldConn{Conn: conn, release: context.AfterFunc(s.tenure, func() { _ = conn.Close() })}
}

type heldConn struct {
	net.Conn
	release func() bool
}

func (c *heldConn) Close() error {
	c.release()
	return c.Conn.Close()
}

// Transport returns a pool of HTTP/1.1 connections, for the addresses that URL makes.
func (t *Trust) Transport() *http.Transport {
	return &http.Transport{
		DialTLSContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			host, _, _ := strings.Cut(address, ".")
			name, err := hostCode.DecodeString(strings.ToUpper(host))
			if err != nil {
				return nil, err
			}
			return t.Dial(ctx, Name(name))
		},
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     time.Minute,
		DisableCompression:  true,
	}
}

// URL addresses a path on a peer, by the peer's name. Only Transport understands it.
func URL(peer Name, path string) string {
	return "https://" + hostCode.EncodeToString([]byte(peer)) + ".invalid" + path
}

// hostCode keeps a name in any script from being taken for a domain and rewritten.
var hostCode = base32.StdEncoding.WithPadding(base32.NoPadding)

type (
	connKey   struct{}
	callerKey struct{}
)

// Server returns a server for a listener that uses ServerTLS. Its handler should be guarded.
func Server(handler http.Handler) *http.Server {
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: dialTimeout,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    256 << 10,
		// A stranger's failed handshakes must not be able to fill the log.
		ErrorLog: log.New(io.Discard, "", 0),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
	}
}

// Guard lets through the requests of hosts that are on the roster now. If the caller
// leaves it meanwhile, the request's context ends and, under Server, its connection closes.
func (t *Trust) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s, ok := t.Roster.holder(KeyOf(r.TLS))
		if !ok {
			w.Header().Set("Connection", "close")
			http.Error(w, ErrStranger.Error(), http.StatusForbidden)
			return
		}
		ctx, cancel := context.WithCancel(context.WithValue(r.Context(), callerKey{}, s.Name))
		defer cancel()
		defer context.AfterFunc(s.tenure, func() {
			cancel()
			if conn, ok := ctx.Value(connKey{}).(*tls.Conn); ok {
				_ = conn.NetConn().Close()
			}
		})()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// Caller names the host that made a request which Guard let through, and is empty for any other.
func Caller(r *http.Request) Name {
	name, _ := r.Context().Value(callerKey{}).(Name)
	return name
}
