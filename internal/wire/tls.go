package wire

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"net"
	"sync"
	"syscall"
)

// Conn is a call's connection: a Unix socket, or a Secure one.
type Conn interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
}

// Carrier is the TCP connection under a Secure one. By itself, TLS makes a
// system call for each record of 16 KiB.
type Carrier struct {
	*net.TCPConn
	// Closed, if set, is called by every Close.
	Closed func()
	// Heard, if set, is called as bytes arrive, which may be long before TLS has a whole record.
	Heard func()

	ahead     *bufio.Reader
	mu        sync.Mutex
	gathering bool
	gathered  []byte
}

// Read implements net.Conn.
func (c *Carrier) Read(p []byte) (n int, err error) {
	if c.ahead == nil {
		n, err = c.TCPConn.Read(p)
	} else {
		n, err = c.ahead.Read(p)
	}
	if n > 0 && c.Heard != nil {
		c.Heard()
	}
	return n, err
}

// Write implements net.Conn.
func (c *Carrier) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.gathering {
		return c.TCPConn.Write(p)
	}
	c.gathered = append(c.gathered, p...)
	return len(p), nil
}

// Close implements net.Conn.
func (c *Carrier) Close() error {
	if c.Closed != nil {
		c.Closed()
	}
	return c.TCPConn.Close()
}

// gather sends in one go what write writes.
func (c *Carrier) gather(write func() error) error {
	c.mu.Lock()
	c.gathering = true
	c.mu.Unlock()
	err := write()
	c.mu.Lock()
	defer c.mu.Unlock()
	_, unsent := c.TCPConn.Write(c.gathered)
	c.gathering, c.gathered = false, c.gathered[:0]
	return cmp.Or(err, unsent)
}

// Secure is a TLS connection made ready for bulk data.
type Secure struct {
	*tls.Conn
	carrier *Carrier
	writing sync.Mutex
}

// NewSecure takes over conn, which must run on a Carrier and have no read under way.
func NewSecure(conn *tls.Conn) *Secure {
	carrier := conn.NetConn().(*Carrier)
	carrier.ahead = bufio.NewReaderSize(carrier.TCPConn, readAhead)
	return &Secure{Conn: conn, carrier: carrier}
}

// Write implements net.Conn.
func (s *Secure) Write(p []byte) (sent int, err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	for sent < len(p) {
		batch := p[sent:min(sent+batchSize, len(p))]
		if err := s.carrier.gather(func() error { _, err := s.Conn.Write(batch); return err }); err != nil {
			return sent, err
		}
		sent += len(batch)
	}
	return sent, nil
}

// CloseWrite ends the sending half below TLS, where the other end sees it without
// reading. Frames say where a stream ends, so TLS's own notice is not needed.
func (s *Secure) CloseWrite() error { return s.carrier.CloseWrite() }

// Close does not wait for a peer that has stopped reading.
func (s *Secure) Close() error { return s.carrier.Close() }

// SyscallConn implements syscall.Conn.
func (s *Secure) SyscallConn() (syscall.RawConn, error) { return s.carrier.SyscallConn() }
