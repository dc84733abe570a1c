package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gems-archive/gems/client"
)

// broker is a lab with gemsd, and a Kafka cluster that has the topic "t".
type broker struct {
	*lab
	daemon  *process
	cluster *kfake.Cluster
	address string
}

func newBroker(t *testing.T, opts ...kfake.Opt) *broker {
	b := &broker{lab: newLab(t, "", "a", "b")}
	var err error
	b.cluster, err = kfake.NewCluster(append(opts, kfake.SeedTopics(3, "t"))...)
	b.must(err)
	t.Cleanup(b.cluster.Close)
	b.daemon, b.address = b.serve(), "kafka://"+b.cluster.ListenAddrs()[0]+"/t"
	return b
}

func (b *broker) dial(opts ...kgo.Opt) *kgo.Client {
	peer, err := kgo.NewClient(append(opts, kgo.SeedBrokers(b.cluster.ListenAddrs()...), kgo.DefaultProduceTopic("t"), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	b.must(err)
	b.Cleanup(peer.Close)
	return peer
}

func (b *broker) produce(peer *kgo.Client, partition int32, values ...string) {
	var messages []*kgo.Record
	for _, value := range values {
		messages = append(messages, &kgo.Record{Partition: partition, Key: []byte{0, byte(partition)}, Value: []byte(value)})
	}
	b.must(peer.ProduceSync(b.Context(), messages...).FirstErr())
}

// committed adds up a group's offsets.
func (b *broker) committed(peer *kgo.Client, group string) (total int64) {
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group = group
	reply, err := req.RequestWith(b.Context(), peer)
	b.must(err)
	for _, topic := range reply.Topics {
		for _, partition := range topic.Partitions {
			total += max(partition.Offset, 0)
		}
	}
	return total
}

func (b *broker) length() int64 {
	if streams := ask[[]client.Stream](b.lab, 0, "stream ls"); len(streams) > 0 {
		return streams[0].Records
	}
	return 0
}

func (b *broker) held() []string {
	return strings.Fields(b.run(0, "stream subscribe s --no-follow").stdout.String())
}

func messagesOf(prefix string, from, to int) (values []string) {
	for i := from; i < to; i++ {
		values = append(values, fmt.Sprint(prefix, i))
	}
	return values
}

func TestATopicFeedsAStreamOnceThroughKills(t *testing.T) {
	b := newBroker(t)
	peer, line := b.dial(), "stream publish s --format lines --kafka "+b.address+"?group=g"
	// While no commit succeeds, only the stream's own checkpoint can prevent repeats.
	var mayCommit atomic.Bool
	b.cluster.ControlKey(int16(kmsg.OffsetCommit), func(req kmsg.Request) (kmsg.Response, error, bool) {
		b.cluster.KeepControl()
		return req.ResponseKind(), nil, !mayCommit.Load()
	})
	const rounds, each = 4, 500
	for round := range rounds {
		mayCommit.Store(round == rounds-1)
		publisher := b.start("gemsctl", line)
		for partition := range int32(3) {
			b.produce(peer, partition, messagesOf(fmt.Sprint(partition, "-"), round*each, (round+1)*each)...)
		}
		b.eventually("some of the round is in", func() bool { return b.length() > int64(3*round*each) })
		if round < rounds-1 {
			publisher.signal(syscall.SIGKILL).exits(anyExit)
			b.daemon.signal(syscall.SIGKILL).exits(anyExit)
			b.daemon = b.serve()
		}
	}
	b.eventually("the group's offsets have followed", func() bool { return b.committed(peer, "g") == 3*rounds*each })
	held := b.held()
	for partition := range 3 {
		prefix := fmt.Sprint(partition, "-")
		got := slices.DeleteFunc(slices.Clone(held), func(value string) bool { return !strings.HasPrefix(value, prefix) })
		b.expect(slices.Equal(got, messagesOf(prefix, 0, rounds*each)), "each message once and in order", partition, len(got))
	}
}

func TestOffsetsAreCommittedOnlyAfterTheStreamHasTheRecords(t *testing.T) {
	b := newBroker(t)
	peer := b.dial()
	b.produce(peer, 0, "first")
	publisher := b.start("gemsctl", "stream publish s --format lines --kafka "+b.address+"?group=g")
	b.eventually("the first is committed", func() bool { return b.committed(peer, "g") == 1 })
	b.daemon.signal(syscall.SIGKILL).exits(anyExit)
	publisher.logs("Waiting")

	var fetchedPast atomic.Bool
	b.cluster.ControlKey(int16(kmsg.Fetch), func(req kmsg.Request) (kmsg.Response, error, bool) {
		for _, topic := range req.(*kmsg.FetchRequest).Topics {
			fetchedPast.CompareAndSwap(false, slices.ContainsFunc(topic.Partitions, func(p kmsg.FetchRequestTopicPartition) bool { return p.FetchOffset == 2 }))
		}
		return nil, nil, false
	})
	b.produce(peer, 0, "second")
	b.eventually("the publisher has the second", fetchedPast.Load)
	b.expect(b.committed(peer, "g") == 1, "no commit while gemsd is away")
	b.serve()
	b.eventually("the second is committed", func() bool { return b.committed(peer, "g") == 2 })
	b.expect(slices.Equal(b.held(), []string{"first", "second"}), "both records", b.held())
}

func TestATopicsBadAbortedAndDeletedMessages(t *testing.T) {
	b := newBroker(t)
	peer, aborting, line := b.dial(), b.dial(kgo.TransactionalID("x")), "stream publish s --format json --kafka "+b.address
	b.must(aborting.BeginTransaction())
	b.produce(aborting, 1, `{"aborted":1}`)
	b.must(aborting.EndTransaction(b.Context(), kgo.TryAbort))
	b.produce(peer, 1, "{\n  \"a\": 1\n}", "not json", `{"a":2}`)
	publisher := b.start("gemsctl", line).logs("partition 1, offset 3: it is not a JSON object")
	b.eventually("the rest is in", func() bool { return b.length() == 2 })
	publisher.signal(syscall.SIGINT).exits(1)

	b.produce(peer, 1, `{"a":3}`, `{"a":4}`, `{"a":5}`)
	trim := kmsg.NewPtrDeleteRecordsRequest()
	trim.Topics = []kmsg.DeleteRecordsRequestTopic{{Topic: "t", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: 1, Offset: 7}}}}
	_, err := trim.RequestWith(b.Context(), peer)
	b.must(err)
	b.start("gemsctl", line).logs("partition 1, offsets 5 to 6: Kafka deleted them")
	b.eventually("the last is in", func() bool { return b.length() == 3 })
	b.expect(slices.Equal(b.held(), []string{`{"a":1}`, `{"a":2}`, `{"a":5}`}), "only the good messages", b.held())
}

func TestAStreamGoesToATopicAndContinuesAfterAFailure(t *testing.T) {
	b := newBroker(t)
	publish := func(values ...string) {
		p := b.prepare("gemsctl", "stream publish s")
		p.cmd.Stdin = strings.NewReader(strings.Join(values, "\n"))
		p.launch().exits(0)
	}
	line := "stream subscribe s --no-follow --kafka " + b.address
	publish(messagesOf("r", 0, 1000)...)
	b.run(0, line+" --count 400")
	b.cluster.ControlKey(int16(kmsg.Produce), func(req kmsg.Request) (kmsg.Response, error, bool) {
		asked, reply := req.(*kmsg.ProduceRequest).Topics[0], req.ResponseKind().(*kmsg.ProduceResponse)
		reply.Topics = []kmsg.ProduceResponseTopic{{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: []kmsg.ProduceResponseTopicPartition{
			{Partition: asked.Partitions[0].Partition, ErrorCode: kerr.TopicAuthorizationFailed.Code}}}}
		return reply, nil, true
	})
	b.run(1, line).says("TOPIC_AUTHORIZATION_FAILED", "run this again")
	publish(strings.Repeat("x", 2<<20))
	b.run(0, line)

	var got []*kgo.Record
	for peer := b.dial(kgo.ConsumeTopics("t")); len(got) < 1001; {
		fetches := peer.PollFetches(b.Context())
		b.must(fetches.Err())
		got = append(got, fetches.Records()...)
	}
	for i, message := range got[:1000] {
		b.expect(string(message.Value) == fmt.Sprint("r", i) && string(message.Headers[0].Value) == fmt.Sprint(i), "the records in order", i, message)
	}
	b.expect(len(got) == 1001 && got[1000].Headers[1].Key == "gems-file", "the large record by reference", len(got))
	b.run(0, "ls", string(got[1000].Headers[1].Value))
}

func TestKafkaLoginsAndBadAddresses(t *testing.T) {
	const password = "s3cr3t-pass"
	b := newBroker(t, kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "lab", password))
	b.run(2, "stream publish s --kafka", "kafka://lab:"+password+"@127.0.0.1/t").says("GEMS_KAFKA_PASSWORD").omits(password)
	b.run(2, "stream publish s --kafka 127.0.0.1:9092").says("kafka://HOST:PORT/TOPIC")
	b.run(2, "stream publish s --kafka "+b.address+"?grupo=g").says("only the options")
	b.run(2, "stream publish s --kafka "+b.address+"?sasl=scram-sha-512").says("GEMS_KAFKA_USER")
	b.env = append(b.env, "GEMS_KAFKA_USER=lab", "GEMS_KAFKA_PASSWORD="+password)
	b.run(2, "stream publish s --kafka "+b.address+"?sasl=plain").says("in the clear")
	b.run(1, "stream publish s --kafka "+b.address+"x?sasl=scram-sha-512").says(`no topic "tx"`).omits(password)
	b.expect(len(ask[[]client.Stream](b.lab, 0, "stream ls")) == 0, "no stream to be made")
}
