// Package kafka feeds a stream from a Kafka topic, and a topic from a stream.
package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/lazy"
)

// The environment variables that hold a login, which a command line would show to other users.
const (
	userVariable     = "GEMS_KAFKA_USER"
	passwordVariable = "GEMS_KAFKA_PASSWORD"
)

const (
	defaultPort = "9092"
	answerWait  = 15 * time.Second
)

var addressForm = lazy.Regexp(`^(?i:kafka(s?))://([^/?@]+)/([A-Za-z0-9._-]+)/?(?:\?(.*))?$`)

// Topic is a topic, and the way to its cluster.
type Topic struct {
	name    string
	brokers []string
	// group is empty unless the address names one.
	group string
	opts  []kgo.Opt
}

func refuse(format string, args ...any) error {
	return client.Errorf(client.CodeUsage, format, args...)
}

// Parse reads kafka://HOST:PORT,…/TOPIC, or kafkas:// for TLS.
func Parse(address string) (*Topic, error) {
	if strings.Contains(address, "@") {
		return nil, refuse("a Kafka address takes no login; put that in $%s and $%s", userVariable, passwordVariable)
	}
	parts := addressForm().FindStringSubmatch(strings.TrimSpace(address))
	if parts == nil {
		return nil, refuse("the Kafka address is not valid; write kafka://HOST:PORT/TOPIC, or kafkas:// for TLS")
	}
	t, secure := &Topic{name: parts[3]}, parts[1] != ""
	for broker := range strings.SplitSeq(parts[2], ",") {
		host := url.URL{Host: strings.TrimSpace(broker)}
		if host.Hostname() == "" {
			return nil, refuse("the Kafka address has a broker with no host; write HOST:PORT between the commas")
		}
		t.brokers = append(t.brokers, net.JoinHostPort(host.Hostname(), cmp.Or(host.Port(), defaultPort)))
	}
	t.opts = []kgo.Opt{kgo.SeedBrokers(t.brokers...), kgo.ClientID("gems"), kgo.DisableClientMetrics()}
	if secure {
		t.opts = append(t.opts, kgo.DialTLSConfig(&tls.Config{MinVersion: tls.VersionTLS12}))
	}
	options, err := url.ParseQuery(parts[4])
	for option := range options {
		if option != "group" && option != "sasl" {
			err = errors.ErrUnsupported
		}
	}
	if err != nil {
		return nil, refuse("a Kafka address takes only the options group and sasl, as in ?group=NAME&sasl=scram-sha-512")
	}
	t.group = options.Get("group")
	login, err := mechanism(strings.ToLower(options.Get("sasl")), secure)
	if login != nil {
		t.opts = append(t.opts, kgo.SASL(login))
	}
	return t, err
}

func mechanism(name string, secure bool) (sasl.Mechanism, error) {
	user, password := os.Getenv(userVariable), os.Getenv(passwordVariable)
	switch {
	case name == "":
		return nil, nil
	case user == "" || password == "":
		return nil, refuse("sasl needs $%s and $%s; export both", userVariable, passwordVariable)
	case name == "scram-sha-256":
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism(), nil
	case name == "scram-sha-512":
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism(), nil
	case name == "plain" && secure:
		return plain.Auth{User: user, Pass: password}.AsMechanism(), nil
	case name == "plain":
		return nil, refuse("sasl=plain would send the password in the clear; use kafkas://, or a scram mechanism")
	}
	return nil, refuse("there is no sasl mechanism %.40q; choose scram-sha-256, scram-sha-512 or plain", name)
}

func (t *Topic) connect(opts ...kgo.Opt) (*kgo.Client, error) {
	cluster, err := kgo.NewClient(append(opts, t.opts...)...)
	if err != nil {
		return nil, refuse("the Kafka address is not valid: %v", err)
	}
	return cluster, nil
}

// Identify asks the cluster for the topic, and returns a text that tells it from every
// other, whichever brokers are named. From Kafka 2.8, a topic that is made again gets another.
func (t *Topic) Identify(ctx context.Context) (string, error) {
	cluster, err := t.connect(kgo.RequestRetries(2))
	if err != nil {
		return "", err
	}
	defer cluster.Close()
	brief, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &t.name}}
	reply, err := req.RequestWith(brief, cluster)
	if err == nil && len(reply.Topics) != 1 {
		err = kerr.UnknownTopicOrPartition
	} else if err == nil {
		err = kerr.ErrorForCode(reply.Topics[0].ErrorCode)
	}
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return "", client.Errorf(client.CodeNotFound, "Kafka at %s has no topic %q; check the name, or create it first", t.brokers[0], t.name)
	case err != nil:
		return "", fmt.Errorf("ask Kafka at %s for topic %q: %w; check the address, whether it needs kafkas:// or sasl, and the login's rights", t.brokers[0], t.name, err)
	}
	return fmt.Sprintf("%s/%s/%x", *cmp.Or(reply.ClusterID, &t.brokers[0]), t.name, reply.Topics[0].TopicID), nil
}
