//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"os"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// The server drops what exceeds 10,000 queued messages of a stream, unless it is told otherwise.
	jetStreamPending = 8192
	jetStreamWait    = time.Minute
)

// jetStreamPeer has one message for each record. It is spared a process's start, and runs beside its server.
type jetStreamPeer struct{ js jetstream.JetStream }

// withJetStream runs a server on loopback that has an empty stream.
func withJetStream(ctx context.Context, folder string, syncing bool, use func(lineTool) error) (err error) {
	s, err := natsserver.NewServer(&natsserver.Options{
		Host: "127.0.0.1", Port: natsserver.RANDOM_PORT, JetStream: true, StoreDir: folder, SyncAlways: syncing, NoSigs: true, NoLog: true,
	})
	if err != nil {
		return err
	}
	s.Start()
	defer func() {
		s.Shutdown()
		s.WaitForShutdown()
		err = errors.Join(err, os.RemoveAll(folder))
	}()
	if !s.ReadyForConnections(jetStreamWait) {
		return errors.New("the NATS server did not start")
	}
	conn, err := nats.Connect(s.ClientURL())
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn, jetstream.WithPublishAsyncMaxPending(jetStreamPending))
	if err == nil {
		_, err = js.CreateStream(ctx, jetstream.StreamConfig{Name: archivePath, Storage: jetstream.FileStorage})
	}
	if err != nil {
		return err
	}
	return use(jetStreamPeer{js})
}

func (p jetStreamPeer) publish(ctx context.Context, stream, from string, count int) error {
	lines, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	for line := range bytes.Lines(lines) {
		if _, err := p.js.PublishAsync(stream, line[:streamRecord], jetstream.WithStallWait(jetStreamWait)); err != nil {
			return err
		}
	}
	select {
	case <-p.js.PublishAsyncComplete():
	case <-ctx.Done():
	}
	held, err := p.js.Stream(ctx, stream)
	if err != nil {
		return err
	}
	return expect("the count of JetStream's messages", int(held.CachedInfo().State.Msgs), count)
}

// subscribe uses an ordered consumer, which has no acknowledgements to send or store.
func (p jetStreamPeer) subscribe(ctx context.Context, stream, to string, count int) error {
	consumer, err := p.js.OrderedConsumer(ctx, stream, jetstream.OrderedConsumerConfig{})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(jetStreamPending))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	file, err := os.Create(to)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(file, mib)
	for ; count > 0 && err == nil; count-- {
		var m jetstream.Msg
		if m, err = messages.Next(); err == nil {
			_, _ = out.Write(m.Data()) // Flush has the error
			_ = out.WriteByte('\n')
		}
	}
	return errors.Join(err, out.Flush(), file.Close())
}
