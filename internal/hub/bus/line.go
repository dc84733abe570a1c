package bus

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/gems-archive/gems/internal/mesh"
)

const (
	// Silence is how long the far side may say nothing before it counts as gone.
	Silence = 3 * time.Second
	// Setup is how long each step of opening a session may take.
	Setup = 10 * time.Second
	// maxDelay keeps a NATS server from hiding a revocation by falling ever further behind.
	maxDelay = 10 * time.Second
)

var (
	errSilent = fmt.Errorf("nothing was heard for %s", Silence)
	errLost   = errors.New("a message was lost")
	errLate   = errors.New("messages are arriving late, or a clock was set")
)

// Line is one side of a session. As a context, it ends with the session.
type Line struct {
	context.Context
	// End ends the session for a reason.
	End context.CancelCauseFunc

	conn    *nats.Conn
	trust   *mesh.Trust
	far     mesh.Name
	session string

	mu   sync.Mutex
	sent uint64
}

// NewLine returns a line to far, which ends with ctx at the latest.
func NewLine(ctx context.Context, conn *nats.Conn, trust *mesh.Trust, far mesh.Name, session string) *Line {
	l := &Line{conn: conn, trust: trust, far: far, session: session}
	l.Context, l.End = context.WithCancelCause(ctx)
	return l
}

// Receive has handle, which must not block, called with each of the far side's messages in turn.
func (l *Line) Receive(handle func(Message)) error {
	silence := time.AfterFunc(Setup, func() { l.End(errSilent) })
	var received uint64
	subscription, err := l.conn.Subscribe(Subject(l.session, l.far), func(raw *nats.Msg) {
		m, err := mesh.Open[Message](l.trust.Roster, l.far, raw.Data)
		switch {
		case err != nil || m.Session != l.session || m.Number <= received || l.Err() != nil:
			// Ending the session would let anyone who can publish do so.
		case m.Number != received+1:
			l.End(errLost)
		case l.trust.Now().Sub(m.Sent).Abs() > maxDelay:
			l.End(errLate)
		default:
			received++
			silence.Reset(Silence)
			handle(m)
		}
	})
	if err == nil {
		context.AfterFunc(l, func() { _ = subscription.Unsubscribe() }) // fails only if the connection has gone
		err = l.conn.FlushTimeout(Setup)
	}
	if err != nil {
		l.End(err)
	}
	return err
}

// Send publishes a message. If it cannot, it ends the session and reports false.
func (l *Line) Send(m Message) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.Err() != nil {
		return false
	}
	l.sent++
	m.Session, m.Number, m.Sent = l.session, l.sent, l.trust.Now()
	signed, err := l.trust.Identity.Sign(m)
	if err == nil {
		err = l.conn.Publish(Subject(l.session, l.trust.Self), signed)
	}
	if err != nil {
		l.End(err)
	}
	return err == nil
}

// Outside returns the options for an outside cluster. Both files may be empty.
func Outside(credentials, ca string) []nats.Option {
	// Servers that the cluster mentions are hosts that nobody named.
	options := []nats.Option{nats.Timeout(Setup), nats.FlusherTimeout(Silence), nats.IgnoreDiscoveredServers(), Quiet}
	if credentials != "" {
		options = append(options, nats.UserCredentials(credentials))
	}
	if ca != "" {
		options = append(options, nats.RootCAs(ca))
	}
	return options
}

// Quiet keeps the client from printing errors by itself. They end the session, which is logged.
var Quiet = nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})
