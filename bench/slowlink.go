//go:build linux

package main

import (
	"bytes"
	"net"
	"sync"
	"time"
)

// slowLink is a TCP proxy on loopback that adds delay, but no limit on bandwidth
// beyond a window of some megabytes on each connection.
type slowLink struct {
	net.Listener
	target    string
	roundTrip time.Duration
}

func newSlowLink(target string, roundTrip time.Duration) (*slowLink, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	link := &slowLink{Listener: listener, target: target, roundTrip: roundTrip}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go link.carry(near.(*net.TCPConn))
		}
	}()
	return link, nil
}

// carry serves one connection. Its ends see any failure as a closed connection.
func (l *slowLink) carry(near *net.TCPConn) {
	defer func() { _ = near.Close() }()
	time.Sleep(l.roundTrip) // the handshake
	far, err := net.Dial("tcp", l.target)
	if err != nil {
		return
	}
	defer func() { _ = far.Close() }()
	var directions sync.WaitGroup
	directions.Go(func() { l.relay(far.(*net.TCPConn), near) })
	directions.Go(func() { l.relay(near, far.(*net.TCPConn)) })
	directions.Wait()
}

func (l *slowLink) relay(to, from *net.TCPConn) {
	type packet struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan packet, 512)
	go func() {
		defer close(inFlight)
		buffer := make([]byte, 128<<10)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			inFlight <- packet{bytes.Clone(buffer[:n]), time.Now().Add(l.roundTrip / 2)}
		}
	}()
	for p := range inFlight {
		time.Sleep(time.Until(p.due))
		if _, err := to.Write(p.data); err != nil {
			_ = from.Close() // Ends the reader, and so this loop.
		}
	}
	_ = to.CloseWrite()
}
