package api

import (
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/gems-archive/gems/internal/wire"
)

// Limits bound what remote callers may ask. None applies to the socket.
type Limits struct {
	// Request is the most bytes of one request, apart from the contents of files.
	Request int
	// CallsPerSecond holds for each token, with bursts of twice as many.
	CallsPerSecond int
	// InFlight bounds a token's transfers, and apart from those its other calls,
	// so that puts cannot starve the offers that they wait for.
	InFlight int
	// An address may fail to log in FailedLogins times, and then once in LoginPause.
	FailedLogins int
	LoginPause   time.Duration

	Connections, ConnectionsPerAddress int
	// Greeting bounds the handshake, and the headers. Idle bounds the time between
	// requests, and Stall a wait for the client within one.
	Greeting, Idle, Stall time.Duration
}

// DefaultLimits are those that docs/remote.md states.
func DefaultLimits() Limits {
	return Limits{
		Request: 32 << 20, CallsPerSecond: 500, InFlight: 64, FailedLogins: 10, LoginPause: 6 * time.Second,
		Connections: 4096, ConnectionsPerAddress: 512, Greeting: 10 * time.Second, Idle: time.Minute, Stall: 2 * time.Minute,
	}
}

// origin is what counts as one address. An IPv6 host has a whole /64 to choose from.
func origin(address string) netip.Prefix {
	parsed, _ := netip.ParseAddrPort(address)
	ip := parsed.Addr().Unmap()
	prefix, _ := ip.Prefix(min(ip.BitLen(), 64))
	return prefix
}

// allowance is what one token may still ask.
type allowance struct {
	calls             *rate.Limiter
	transfers, others chan struct{}
}

func newAllowance(l Limits) *allowance {
	return &allowance{rate.NewLimiter(rate.Limit(l.CallsPerSecond), 2*l.CallsPerSecond), make(chan struct{}, l.InFlight), make(chan struct{}, l.InFlight)}
}

// take returns nil if the token is over a limit.
func (a *allowance) take(transfer bool) (release func()) {
	slots := a.others
	if transfer {
		slots = a.transfers
	}
	if !a.calls.Allow() {
		return nil
	}
	select {
	case slots <- struct{}{}:
		return func() { <-slots }
	default:
		return nil
	}
}

// failures counts the failed logins of each address.
type failures struct {
	limits Limits
	mu     sync.Mutex
	left   map[netip.Prefix]*rate.Limiter
}

const maxFailingAddresses = 1 << 16

func (f *failures) exhausted(from netip.Prefix) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.left[from] != nil && f.left[from].Tokens() < 1
}

func (f *failures) count(from netip.Prefix) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.left) >= maxFailingAddresses {
		maps.DeleteFunc(f.left, func(netip.Prefix, *rate.Limiter) bool { return len(f.left) > maxFailingAddresses/2 })
	}
	if f.left[from] == nil {
		f.left[from] = rate.NewLimiter(rate.Every(f.limits.LoginPause), f.limits.FailedLogins)
	}
	f.left[from].Allow()
}

// countingListener drops the connections that are over a limit.
type countingListener struct {
	*net.TCPListener
	limits Limits
	mu     sync.Mutex
	total  int
	open   map[netip.Prefix]int
}

func (l *countingListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		from := origin(conn.RemoteAddr().String())
		carrier := &wire.Carrier{TCPConn: conn, Closed: sync.OnceFunc(func() { l.add(from, -1) })}
		if l.add(from, 1) {
			return carrier, nil
		}
		_ = carrier.Close()
	}
}

// add reports whether the counts are within their limits.
func (l *countingListener) add(from netip.Prefix, n int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.total += n
	if l.open[from] += n; l.open[from] == 0 {
		delete(l.open, from)
	}
	return l.total <= l.limits.Connections && l.open[from] <= l.limits.ConnectionsPerAddress
}

var errStalled = errors.New("gemsd ended the call, because the client stalled; run the command again")

// impatient cancels a call whose client keeps one read or write waiting.
type impatient struct {
	in     io.Reader
	out    io.Writer
	stall  time.Duration
	cancel context.CancelCauseFunc
}

func (s impatient) alarm() *time.Timer {
	return time.AfterFunc(s.stall, func() { s.cancel(errStalled) })
}

func (s impatient) Read(p []byte) (int, error) {
	defer s.alarm().Stop()
	return s.in.Read(p)
}

func (s impatient) Write(p []byte) (sent int, err error) {
	const step = 256 << 10
	for sent < len(p) && err == nil {
		alarm, n := s.alarm(), 0
		n, err = s.out.Write(p[sent:min(sent+step, len(p))])
		alarm.Stop()
		sent += n
	}
	return sent, err
}
