package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gems-archive/gems/client"
)

// deliveryWait is how long the cluster may be out of reach.
const deliveryWait = 2 * time.Minute

// Producer publishes one stream's records to a topic.
type Producer struct {
	// Identity is the topic's, as Identify gives it.
	Identity string

	topic   *Topic
	cluster *kgo.Client
	stream  []byte
}

// Producer checks that the topic is there.
func (t *Topic) Producer(ctx context.Context, stream client.Path) (*Producer, error) {
	identity, err := t.Identify(ctx)
	if err != nil {
		return nil, err
	}
	cluster, err := t.connect(kgo.DefaultProduceTopic(t.name), kgo.RequiredAcks(kgo.AllISRAcks()), kgo.ProducerLinger(0),
		kgo.RecordDeliveryTimeout(deliveryWait), kgo.AllowIdempotentProduceCancellation())
	return &Producer{identity, t, cluster, []byte(stream)}, err
}

// Close ends the connections.
func (p *Producer) Close() { p.cluster.Close() }

// maxMessage leaves room for framing in the library's batches, which fit a broker's default limit.
const maxMessage = 990_000

// Send returns once every in-sync replica has the records. One key keeps them in one
// partition, and so in order. A large record goes as the path of its file.
func (p *Producer) Send(ctx context.Context, records []client.Record) error {
	messages := make([]*kgo.Record, len(records))
	for i, r := range records {
		message := &kgo.Record{Key: p.stream, Value: r.Data, Timestamp: r.Time}
		header := func(key, value string) {
			message.Headers = append(message.Headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
		}
		header("gems-position", strconv.FormatInt(r.Position, 10))
		if r.Name != "" {
			header("gems-name", r.Name)
		}
		if r.Reduced {
			header("gems-reduced", "true")
		}
		if r.File != nil && (r.Unloaded() || len(r.Data) > maxMessage-3*client.MaxPathLength) {
			header("gems-file", string(r.File.Path))
			header("gems-sha256", r.File.SHA256.String())
			message.Value = nil
		}
		// Under compaction, a null value would delete the key.
		if message.Value == nil {
			message.Value = []byte{}
		}
		messages[i] = message
	}
	err := p.cluster.ProduceSync(ctx, messages...).FirstErr()
	switch {
	case err == nil || ctx.Err() != nil:
		return cmp.Or(context.Cause(ctx), err)
	case errors.Is(err, kerr.MessageTooLarge):
		return fmt.Errorf("publish to topic %q: %w; its max.message.bytes must be at least 1 MB", p.topic.name, err)
	}
	return fmt.Errorf("publish to topic %q: %w; run this again to continue", p.topic.name, err)
}
