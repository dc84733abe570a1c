package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/gems-archive/gems/internal/wire"
)

// connectWait bounds connecting and the handshake, and then the daemon's first answer.
const connectWait = 30 * time.Second

var errOtherDaemon = errors.New("it is not the gemsd that issued this token, so the token was not sent; check the address, or ask for a new token if gemsd's certificate was replaced")

// TLSOptions say how to reach a gemsd over the network.
type TLSOptions struct {
	// Server is https://host:port, or host:port.
	Server string
	// Token is what `gemsctl token add` printed. If gemsd made its own certificate,
	// the token has its pin, and no other certificate is accepted.
	Token string
	// Roots, if set, replace the system's authorities for a token with no pin.
	Roots *x509.CertPool
}

// DialTLS returns the Service of a gemsd on another host. It only checks the
// options: each call connects by itself.
func DialTLS(opts TLSOptions) (*Remote, error) {
	server, err := parseServer(opts.Server)
	if err != nil {
		return nil, err
	}
	text := strings.TrimSpace(opts.Token)
	if wire.CutShort(text) {
		return nil, Errorf(CodeUsage, "the token is cut short; copy the whole line that `gemsctl token add` printed")
	}
	token, ok := wire.ParseToken(text)
	if !ok {
		return nil, Errorf(CodeUsage, "the token is not one that `gemsctl token add` printed; copy the whole line, which starts with gems_")
	}
	config := &tls.Config{
		ServerName: server.Hostname(), RootCAs: opts.Roots, MinVersion: tls.VersionTLS13,
		ClientSessionCache: tls.NewLRUClientSessionCache(1), DynamicRecordSizingDisabled: true,
	}
	if token.Pin != "" {
		// The pin takes the place of names and authorities.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			if wire.Pin(state.PeerCertificates[0]) != token.Pin {
				return errOtherDaemon
			}
			return nil
		}
	}
	address := net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443"))
	r := newRemote(server.Host, func(ctx context.Context) (wire.Conn, error) { return dialSecure(ctx, address, config) })
	r.bearer = token.Reveal
	return r, nil
}

// parseServer quotes nothing, as a token may have been put there.
func parseServer(text string) (*url.URL, error) {
	if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil || strings.HasPrefix(u.Host, "gems_") ||
		strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" {
		return nil, Errorf(CodeUsage, "write the server as https://host:port, with no path and no token in it")
	}
	return u, nil
}

func dialSecure(ctx context.Context, address string, config *tls.Config) (wire.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectWait)
	defer cancel()
	plain, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("reach gemsd at %s: %w; check the address, and that gemsd runs there with `listen` set", address, err)
	}
	conn := tls.Client(&wire.Carrier{TCPConn: plain.(*net.TCPConn), Heard: pulseOf(ctx)}, config)
	if err = conn.HandshakeContext(ctx); err == nil {
		return wire.NewSecure(conn), nil
	}
	_ = plain.Close()
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		err = fmt.Errorf("%w; if gemsd made its own certificate, the token is cut short at its dot; otherwise use the name on the certificate, and give a private authority in $SSL_CERT_FILE", err)
	}
	// Not wrapped: a caller must not take this for the end of a file of its own.
	return nil, fmt.Errorf("reach gemsd at %s: %v", address, err)
}
