//go:build linux

// Garbler is a TCP proxy that, from SIGUSR1 on, flips a bit in what its server
// sends every now and then, and prints a line for each.
//
//	garbler LISTEN SERVER
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
)

// flipEvery is in bytes, over all connections.
const flipEvery = 500_000

var (
	garbling atomic.Bool
	passed   atomic.Int64
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: garbler LISTEN SERVER")
	}
	start := make(chan os.Signal, 1)
	signal.Notify(start, syscall.SIGUSR1)
	go func() {
		<-start
		garbling.Store(true)
	}()
	listener, err := net.Listen("tcp", os.Args[1])
	for err == nil {
		var client net.Conn
		if client, err = listener.Accept(); err == nil {
			go proxy(client, os.Args[2])
		}
	}
	log.Fatal(err)
}

func proxy(client net.Conn, address string) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer func() { _ = server.Close() }()
		_, _ = io.Copy(server, client) // either end may hang up
	}()
	_, _ = io.Copy(flipper{client}, server)
}

type flipper struct{ out io.Writer }

func (f flipper) Write(p []byte) (int, error) {
	if garbling.Load() && passed.Add(int64(len(p)))%flipEvery < int64(len(p)) {
		p[len(p)/2] ^= 1
		fmt.Println("flipped a bit")
	}
	return f.out.Write(p)
}
