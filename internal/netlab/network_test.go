//go:build linux

package netlab

import (
	"context"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

const sendBytes = 1 << 20

// TestMain lets the test binary be both ends of a connection, inside a namespace.
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != "send" && os.Args[1] != "receive" {
		m.Run()
		return
	}
	if talk(os.Args[1], os.Args[2]) != nil {
		os.Exit(1)
	}
}

func talk(role, address string) error {
	if role == "receive" {
		for {
			if conn, err := net.Dial("tcp", address); err == nil {
				_, err = io.CopyN(io.Discard, conn, sendBytes)
				return err
			}
			time.Sleep(10 * time.Millisecond)
		}
	}
	listener, err := net.Listen("tcp", address)
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			_, _ = conn.Write(make([]byte, sendBytes))
		}
	}
	return err
}

func TestLinksAreShapedCountedAndCut(t *testing.T) {
	Require(t)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	n, err := NewNetwork(Layout{
		Sites: []Site{{Name: "a", Nodes: 2, Local: 4 * MB}, {Name: "b", Nodes: 1}, {Name: "c", Nodes: 1, NodeCap: 4 * MB}, {Name: "d", Nodes: 1, Uplink: 4 * MB}},
		Links: []Link{{"a", "b", 4 * MB}},
	})
	must(err)
	defer n.Close()
	must(n.Shape())
	for _, host := range []string{"a1", "d1"} {
		sender := n.Command(t.Context(), host, os.Args[0], "send", n.Address(host)+":9")
		must(sender.Start())
		defer func() { _, _ = sender.Process.Kill(), sender.Wait() }()
	}
	fetch := func(from, to string, limit time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		return n.Command(ctx, to, os.Args[0], "receive", n.Address(from)+":9").Run()
	}
	for _, pair := range [][2]string{{"a1", "a2"}, {"a1", "b1"}, {"a1", "c1"}, {"d1", "b1"}} {
		began := time.Now()
		if must(fetch(pair[0], pair[1], time.Minute)); time.Since(began) < 200*time.Millisecond {
			t.Errorf("%v is not shaped", pair)
		}
	}
	traffic, err := n.Traffic()
	must(err)
	received, err := n.Received("b1")
	if must(err); traffic["a"]["b"] < sendBytes || traffic["b"]["a"] > sendBytes/5 || traffic.Into(Control) > 0 || received < 2*sendBytes {
		t.Errorf("counted %v, and %d on b1", traffic, received)
	}
	must(n.Partition("b"))
	if fetch("a1", "b1", 700*time.Millisecond) == nil {
		t.Error("bytes crossed a partition")
	}
	must(n.Shape())
	must(fetch("a1", "b1", time.Minute))
}
