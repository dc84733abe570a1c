package livelog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/gems-archive/gems/internal/stream"
)

const (
	// headerRoom is left in a payload for NATS's headers.
	headerRoom = 4 << 10
	// A Read ends after this many messages or bytes.
	readMessages, readBytes = 1024, 2 << 20
)

// Log implements stream.Log.
type Log struct {
	logs       *Logs
	name       string
	maxMessage int
	size       atomic.Int64
}

func maxMessage(l *link) int { return min(int(l.conn.MaxPayload()), embeddedPayload) - headerRoom }

// MaxMessage implements stream.Log.
func (g *Log) MaxMessage() int { return g.maxMessage }

// Size implements stream.Log.
func (g *Log) Size() int64 { return g.size.Load() }

// Append implements stream.Log. It names the number before, which unlike a message id
// keeps out a repeat however late that comes.
func (g *Log) Append(ctx context.Context, number uint64, message []byte) error {
	err := g.logs.call(ctx, func(ctx context.Context, l *link) error {
		_, err := l.js.Publish(ctx, subject(g.name), message, jetstream.WithExpectLastSequence(number-1), jetstream.WithRetryAttempts(0))
		if err != nil && ctx.Err() == nil && l.server != nil && !outOfTurn(err) {
			l.fail(err) // only a restart makes it take messages again
		}
		return err
	})
	switch {
	case outOfTurn(err):
		held, err := g.Read(ctx, number)
		if err != nil {
			return err
		} else if !bytes.Equal(held[0], message) {
			return stream.ErrLogChanged
		}
	case errors.Is(err, jetstream.ErrNoStreamResponse):
		if _, _, missing := g.logs.Open(ctx, g.name); errors.Is(missing, stream.ErrNoLog) {
			return stream.ErrLogChanged
		}
		return err
	case err != nil:
		return err
	}
	g.size.Add(int64(len(message)))
	return nil
}

func outOfTurn(err error) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence
}

// Read implements stream.Log. It asks for a batch directly, which leaves no consumer on the server.
func (g *Log) Read(ctx context.Context, from uint64) (messages [][]byte, _ error) {
	err := g.logs.call(ctx, func(ctx context.Context, l *link) error {
		answers, err := l.conn.SubscribeSync(l.conn.NewInbox())
		if err != nil {
			return err
		}
		defer answers.Unsubscribe() //nolint:errcheck // it ends with the connection anyway
		request := fmt.Appendf(nil, `{"seq":%d,"next_by_subj":%q,"batch":%d,"max_bytes":%d}`, from, subject(g.name), readMessages, readBytes)
		if err := l.conn.PublishRequest(fmt.Sprintf(server.JSDirectMsgGetT, streamName(g.name)), answers.Subject, request); err != nil {
			return err
		}
		for {
			answer, err := answers.NextMsgWithContext(ctx)
			if err != nil && !errors.Is(err, nats.ErrNoResponders) {
				return err
			}
			if err != nil || answer.Header.Get(jetstream.SequenceHeader) != strconv.FormatUint(from+uint64(len(messages)), 10) {
				break
			}
			messages = append(messages, answer.Data)
		}
		if len(messages) == 0 {
			// Any replica may have answered, and only the leader knows that a message is missing.
			messages, err = g.readFromLeader(ctx, l, from)
		}
		return err
	})
	return messages, err
}

func (g *Log) readFromLeader(ctx context.Context, l *link, number uint64) ([][]byte, error) {
	// The jetstream package would ask directly again.
	api, err := l.conn.JetStream()
	if err != nil {
		return nil, err
	}
	found, err := api.GetMsg(streamName(g.name), number, nats.Context(ctx))
	if errors.Is(err, nats.ErrMsgNotFound) || errors.Is(err, nats.ErrStreamNotFound) {
		return nil, stream.ErrLogChanged
	} else if err != nil {
		return nil, err
	}
	return [][]byte{found.Data}, nil
}

// Trim implements stream.Log.
func (g *Log) Trim(ctx context.Context, through uint64) error {
	return g.logs.call(ctx, func(ctx context.Context, l *link) error {
		found, err := l.js.Stream(ctx, streamName(g.name))
		if err != nil {
			return err
		}
		// To JetStream, a purge below 1 is a purge of everything.
		if through > 0 {
			if err := found.Purge(ctx, jetstream.WithPurgeSequence(through+1)); err != nil {
				return err
			}
		}
		before := g.size.Load()
		info, err := found.Info(ctx)
		if err == nil {
			g.size.Add(int64(info.State.Bytes) - before)
		}
		return err
	})
}
