package kafka

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/stream/source"
)

// quietWait is how long a topic may be silent before its cluster is asked whether it is still there.
const quietWait = 10 * time.Second

// Source is a topic that feeds a stream. The offsets that count are those in the stream's
// checkpoint, which are stored with the records. The group's only ever follow them.
type Source struct {
	topic    *Topic
	identity string
	stream   client.Path
}

// Source checks that the topic is there.
func (t *Topic) Source(ctx context.Context, stream client.Path) (Source, error) {
	identity, err := t.Identify(ctx)
	return Source{t, identity, stream}, err
}

// Identity implements source.Source.
func (s Source) Identity() (kind, digest string) { return "kafka", source.Digest(s.identity) }

// consumer is one run of a Source.
type consumer struct {
	Source
	out     *source.Output
	cluster *kgo.Client
	trouble source.Outage

	// mu guards next against the group's goroutine.
	mu sync.Mutex
	// next has the first offset of each partition that has not been sent.
	next map[int32]int64
}

// Run implements source.Source.
func (s Source) Run(ctx context.Context, out *source.Output) (err error) {
	c := &consumer{Source: s, out: out, next: map[int32]int64{}}
	if err := source.DecodeCheckpoint(out.Resumed().Checkpoint, &c.next); err != nil {
		return err
	}
	own := "gems-" + source.Digest(string(s.stream))
	c.cluster, err = s.topic.connect(
		kgo.ConsumeTopics(s.topic.name), kgo.ConsumerGroup(cmp.Or(s.topic.group, own+"-"+s.topic.name)),
		// A fixed member takes its place back at once after a kill.
		kgo.InstanceID(own), kgo.AdjustFetchOffsetsFn(c.resume), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxBytes(8<<20), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()))
	if err != nil {
		return err
	}
	defer c.cluster.CloseAllowingRebalance()
	for err == nil {
		err = c.poll(ctx)
	}
	return err
}

// resume leaves a partition that the stream has nothing of to the group, if the user chose that.
func (c *consumer) resume(_ context.Context, assigned map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for partition := range assigned[c.topic.name] {
		if next, begun := c.next[partition]; begun {
			assigned[c.topic.name][partition] = kgo.NewOffset().At(next)
		} else if c.topic.group == "" {
			assigned[c.topic.name][partition] = kgo.NewOffset().AtStart()
		}
	}
	return assigned, nil
}

func (c *consumer) poll(ctx context.Context) error {
	defer c.cluster.AllowRebalance()
	quiet, cancel := context.WithTimeout(ctx, quietWait)
	defer cancel()
	fetches := c.cluster.PollFetches(quiet)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	var trouble, failure error
	for _, fetch := range fetches.Errors() {
		switch {
		case errors.Is(fetch.Err, kerr.FencedInstanceID):
			return client.Errorf(client.CodeReplaced, "another publisher has taken over topic %q for this stream", c.topic.name)
		case errors.Is(fetch.Err, kerr.TopicAuthorizationFailed), errors.Is(fetch.Err, kerr.GroupAuthorizationFailed):
			return fmt.Errorf("read topic %q: %w; grant the login the topic and a group, and name that with ?group=NAME", c.topic.name, fetch.Err)
		case !errors.Is(fetch.Err, context.DeadlineExceeded):
			trouble = fetch.Err
		}
	}
	if fetches.NumRecords() == 0 {
		// The library retries in silence, whether the cluster or the topic has gone.
		identity, err := c.topic.Identify(ctx)
		if err == nil && identity != c.identity {
			return fmt.Errorf("topic %q was deleted and made again; run this again to publish the new one from its start", c.topic.name)
		}
		c.trouble.Report(c.out, "Kafka", cmp.Or(err, trouble))
		return context.Cause(ctx)
	}
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if failure == nil && len(p.Records) > 0 {
			failure = c.send(p)
		}
	})
	if failure == nil {
		failure = c.out.Flush(c.out.Sending)
	}
	if failure != nil {
		return failure
	}
	commit, cancel := context.WithTimeout(c.out.Sending, answerWait)
	defer cancel()
	c.trouble.Report(c.out, "Kafka", cmp.Or(c.cluster.CommitUncommittedOffsets(commit), trouble))
	return nil
}

// send publishes one partition's messages, each parcel with the offsets after it.
func (c *consumer) send(p kgo.FetchTopicPartition) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if next, begun := c.next[p.Partition]; begun && p.LogStartOffset > next && p.Records[0].Offset > next {
		c.out.Refuse(source.Refusal{Offset: next, Reason: fmt.Sprintf("partition %d, offsets %d to %d: Kafka deleted them before they were read; raise the topic's retention",
			p.Partition, next, min(p.LogStartOffset, p.Records[0].Offset)-1)})
	}
	var records []client.Record
	size := 0
	flush := func() error {
		err := c.out.SendAt(c.out.Sending, source.EncodeCheckpoint(c.next), records...)
		records, size = records[:0], 0
		return err
	}
	for _, message := range p.Records {
		if record, wanted := c.convert(message); wanted {
			if size+record.PackedSize() > client.MaxParcel {
				if err := flush(); err != nil {
					return err
				}
			}
			records, size = append(records, record), size+record.PackedSize()
		}
		c.next[p.Partition] = message.Offset + 1
	}
	return flush()
}

// convert refuses here what the stream would, since only here is the offset known.
func (c *consumer) convert(message *kgo.Record) (client.Record, bool) {
	if message.Attrs.IsControl() {
		return client.Record{}, false
	}
	record, reason := client.Record{Data: message.Value, Name: string(message.Key)}, ""
	if !utf8.Valid(message.Key) || bytes.IndexByte(message.Key, 0) >= 0 {
		record.Name = fmt.Sprintf("%#x", message.Key)
	}
	switch format := c.out.Format; {
	case len(record.Data) > c.out.MaxRecord:
		reason = fmt.Sprintf("it is over the limit of %d bytes; raise --max-record", c.out.MaxRecord)
	case len(record.Name) > client.MaxPathLength:
		reason = fmt.Sprintf("its key is over the limit of %d bytes", client.MaxPathLength)
	case format == client.FormatBytes:
		record.Landmark = true
	case format == client.FormatJSON:
		value := jsontext.Value(bytes.TrimPrefix(record.Data, []byte("\ufeff"))).Clone()
		if value.Compact(jsontext.AllowInvalidUTF8(false)) != nil || value.Kind() != '{' {
			reason = "it is not a JSON object"
		}
		record.Data = value
	default:
		if record.Data = bytes.TrimSuffix(bytes.TrimSuffix(record.Data, []byte("\n")), []byte("\r")); bytes.IndexByte(record.Data, '\n') >= 0 {
			reason = "it has more than one line; such a topic needs a stream of --format json or bytes"
		}
	}
	if reason != "" {
		c.out.Refuse(source.Refusal{Offset: message.Offset, Reason: fmt.Sprintf("partition %d, offset %d: %s", message.Partition, message.Offset, reason)})
	}
	return record, reason == ""
}
