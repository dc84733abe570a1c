package sftp

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	dialTimeout = 30 * time.Second
	// From this round trip on, a channel's window limits a transfer.
	distantFrom = 15 * time.Millisecond
)

// client is a login by the built-in SSH client.
type client struct {
	conn ssh.Conn
	far  bool
}

func (o Options) dialAddress() string {
	return net.JoinHostPort(strings.ToLower(o.host), cmp.Or(o.port, "22"))
}

func (o Options) dial(ctx context.Context) (login, error) {
	hosts, err := o.readKnownHosts()
	if err != nil {
		return nil, err
	}
	keys, err := o.findKeys()
	if err != nil {
		return nil, err
	}
	defer keys.close()
	socket, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", o.dialAddress())
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %v; check the url, the network and that the server runs", o.Address, steady(err))
	}
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	began := time.Now()
	defer time.AfterFunc(dialTimeout, func() { _ = socket.Close() }).Stop()
	var verified time.Time
	var roundTrip time.Duration
	// The library's first choice of cipher is AES-GCM, the fastest where the processor has AES.
	conn, channels, requests, err := ssh.NewClientConn(buffered{socket, bufio.NewReaderSize(&prompt{socket: socket.(*net.TCPConn)}, maxPacket)}, o.dialAddress(), &ssh.ClientConfig{
		User: o.User, HostKeyAlgorithms: hosts.algorithms(),
		HostKeyCallback: func(address string, remote net.Addr, key ssh.PublicKey) error {
			verified = time.Now()
			return hosts.verify(address, remote, key)
		},
		// Two round trips with little work in them lie between these two calls.
		Auth: []ssh.AuthMethod{ssh.PublicKeysCallback(func() ([]ssh.Signer, error) {
			roundTrip = time.Since(verified) / 2
			return keys.signers, nil
		})},
	})
	if denied, ok := errors.AsType[denial](err); ok {
		return nil, denied
	}
	switch {
	case err == nil:
		return client{conn: ssh.NewClient(conn, channels, requests), far: roundTrip > distantFrom}, nil
	case mentions(err.Error(), "unable to authenticate", "too many authentication failures", "agent:"):
		return nil, denial{fmt.Errorf("%s refused the login of %s with %s; check the user name and add the public key to ~/.ssh/authorized_keys there, "+
			"or set ssh_command if the login needs a second factor%s", o.Address, o.User, strings.Join(keys.names, ", "), keys.remark())}
	case time.Since(began) >= dialTimeout:
		return nil, fmt.Errorf("log in to %s: no answer in %s; check that an SSH server listens there", o.Address, dialTimeout)
	}
	return nil, fmt.Errorf("log in to %s: %v; check that an SSH server listens there, and has not banned this host", o.Address, steady(err))
}

func mentions(text string, phrases ...string) bool {
	text = strings.ToLower(text)
	for _, phrase := range phrases {
		if strings.Contains(text, phrase) {
			return true
		}
	}
	return false
}

// steady drops the local port from an error, so that it reads the same at every try.
func steady(err error) error {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && !lookup.IsNotFound {
		return errors.New("its name could not be looked up")
	}
	if operation, ok := errors.AsType[*net.OpError](err); ok {
		return operation.Err
	}
	return err
}

// buffered saves system calls: the SSH library reads each packet in two.
type buffered struct {
	net.Conn
	reader *bufio.Reader
}

func (b buffered) Read(p []byte) (int, error) { return b.reader.Read(p) }

// prompt acknowledges a connection's first packets at once. During a login sshd
// holds a packet back until the last is acknowledged, which the kernel would
// put off for 40 ms.
type prompt struct {
	socket *net.TCPConn
	reads  int
}

func (p *prompt) Read(into []byte) (int, error) {
	const loginReads = 32
	if p.reads < loginReads {
		p.reads++
		acknowledge(p.socket)
	}
	return p.socket.Read(into)
}

func (c client) distant() bool { return c.far }

func (c client) start(_ context.Context, command string) (stream, error) {
	channel, requests, err := c.conn.OpenChannel("session", nil)
	if err != nil {
		return nil, fmt.Errorf("start a session: %q; check the server's MaxSessions", steady(err))
	}
	go ssh.DiscardRequests(requests)
	go func() { _, _ = io.Copy(io.Discard, channel.Stderr()) }()
	kind, argument := "exec", command
	if command == "" {
		kind, argument = "subsystem", "sftp"
	}
	running := sshStream{channel}
	started, err := channel.SendRequest(kind, true, packet(nil).text(argument))
	switch {
	case err != nil:
		err = running.explain(err)
	case !started:
		err = errNotStarted
	default:
		return running, nil
	}
	_ = channel.Close() // it has failed already
	return nil, err
}

var (
	errNotStarted = errors.New("the server does not offer SFTP; ask for `Subsystem sftp` in its sshd_config")
	errLost       = errors.New("the connection was lost; check the network, the server, and that `sftp` works for this account")
)

type sshStream struct{ ssh.Channel }

func (sshStream) explain(cause error) error {
	if errors.Is(cause, errGarbled) {
		return cause
	}
	return errLost
}

// Close does not wait for a network that may be stalled.
func (s sshStream) Close() error {
	go func() { _ = s.Channel.Close() }()
	return nil
}
