package bus

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/mesh/meshtest"
	"github.com/gems-archive/gems/internal/store/storetest"
)

// listening is gemsd's side of a session with node a, on a NATS server that lets anyone publish.
type listening struct {
	*testing.T
	line  *Line
	hosts map[mesh.Name]*meshtest.Host
	heard chan uint64
}

func listen(t *testing.T) *listening {
	t.Parallel()
	broker, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, NoLog: true})
	storetest.Must(t, err)
	broker.Start()
	t.Cleanup(broker.Shutdown)
	conn, err := nats.Connect("", nats.InProcessServer(broker))
	storetest.Must(t, err)
	t.Cleanup(conn.Close)
	l := &listening{T: t, hosts: meshtest.Hosts(t, "a", "b"), heard: make(chan uint64, 16)}
	l.line = NewLine(t.Context(), conn, l.hosts[mesh.Controller].Trust, "a", "now")
	storetest.Must(t, l.line.Receive(func(m Message) { l.heard <- m.Call }))
	return l
}

func (l *listening) publish(signer mesh.Name, m Message) {
	if m.Sent.IsZero() {
		m.Sent = time.Now()
	}
	signed, err := l.hosts[signer].Identity.Sign(m)
	storetest.Must(l, err)
	storetest.Must(l, l.line.conn.Publish(Subject("now", "a"), signed))
}

func TestOnlyTheNodesNextMessageIsHeard(t *testing.T) {
	l := listen(t)
	first := Message{Session: "now", Number: 1, Call: 1, Sent: time.Now()}
	l.publish("a", first)
	l.publish("a", first)
	l.publish("b", Message{Session: "now", Number: 2, Call: 7})
	l.publish(mesh.Controller, Message{Session: "now", Number: 2, Call: 8})
	l.publish("a", Message{Session: "earlier", Number: 2, Call: 9})
	storetest.Must(t, l.line.conn.Publish(Subject("now", "a"), []byte("noise")))
	l.publish("a", Message{Session: "now", Number: 2, Call: 2})
	for want := uint64(1); want <= 2; want++ {
		select {
		case got := <-l.heard:
			if got != want {
				t.Fatalf("heard %d, want %d", got, want)
			}
		case <-l.line.Done():
			t.Fatal(context.Cause(l.line))
		}
	}
}

func TestALostOrLateMessageEndsTheSession(t *testing.T) {
	for want, m := range map[error]Message{
		errLost: {Session: "now", Number: 2},
		errLate: {Session: "now", Number: 1, Sent: time.Now().Add(-time.Minute)},
	} {
		t.Run(want.Error(), func(t *testing.T) {
			l := listen(t)
			l.publish("a", m)
			<-l.line.Done()
			if err := context.Cause(l.line); !errors.Is(err, want) || len(l.heard) > 0 || l.line.Send(Message{}) {
				t.Errorf("heard %d, and ended with: %v", len(l.heard), err)
			}
		})
	}
}
