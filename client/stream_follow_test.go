package client

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// scripted is a gemsd whose Subscribe does what the test says, with a node that refuses connections.
type scripted struct {
	Service
	calls     atomic.Int64
	subscribe func(ctx context.Context, at int64, deliver DeliverFunc) error
}

func (s *scripted) StreamHosts(context.Context, StreamHostsRequest) (StreamHosts, error) {
	return StreamHosts{Hosts: []StreamHost{{Node: "gone", Dial: "127.0.0.1:0"}, {}}, Records: 3}, nil
}

func (s *scripted) Subscribe(ctx context.Context, req SubscribeRequest, deliver DeliverFunc) error {
	at := int64(0)
	if req.Resume != nil {
		at = req.Resume.Position
	}
	if err := deliver(StreamDelivery{Next: Cursor{Position: at}}); err != nil {
		return err
	}
	s.calls.Add(1)
	return s.subscribe(ctx, at, deliver)
}

func recordAt(position int64) (d StreamDelivery) {
	d.Batch.Append(Record{Position: position})
	d.Next.Position = position + 1
	return d
}

func (s *scripted) follow(t *testing.T, opts FollowOptions) (positions []int64, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err = Follow(ctx, s, SubscribeRequest{Name: "s"}, opts, func(d StreamDelivery) error {
		for r := range d.Batch.Records() {
			positions = append(positions, r.Position)
		}
		return nil
	})
	return positions, err
}

func TestFollowResumesAndSaysWhenItIsStuck(t *testing.T) {
	t.Parallel()
	var notices []string
	var told atomic.Bool
	s := &scripted{subscribe: func(_ context.Context, at int64, deliver DeliverFunc) error {
		switch {
		case at == 4:
			return nil
		case at != 2 || told.Load():
			_ = deliver(recordAt(at))
		}
		return errors.New("the connection broke")
	}}
	got, err := s.follow(t, FollowOptions{Notice: func(text string) { notices = append(notices, text); told.Store(true) }})
	if all := strings.Join(notices, "\n"); err != nil || !slices.Equal(got, []int64{0, 1, 2, 3}) || !strings.Contains(all, "still trying") || !strings.Contains(all, "again") {
		t.Errorf("got %v, %v, and was told %q", got, err, notices)
	}
}

func TestFollowEndsWithGemsdsRefusalOrItsLastingFailure(t *testing.T) {
	t.Parallel()
	for code, calls := range map[Code]int64{CodeDenied: 1, CodeNotFound: 1, CodeFailed: followFailures} {
		s := &scripted{subscribe: func(context.Context, int64, DeliverFunc) error { return Errorf(code, "no") }}
		if _, err := s.follow(t, FollowOptions{}); err == nil || err.Error() != "no" || s.calls.Load() != calls {
			t.Errorf("%s: %v after %d calls", code, err, s.calls.Load())
		}
	}
}

// listener returns a follower with one call under way, and another host to turn to.
func listener(t *testing.T) (*follower, *attempt) {
	f := &follower{failed: map[string]time.Time{}, events: make(chan attemptEvent), deliver: func(StreamDelivery) error { return nil }}
	f.hosts.Store(&[]StreamHost{{}, {Node: "gone", Dial: "127.0.0.1:0"}})
	t.Cleanup(f.running.Wait)
	a := &attempt{cancel: func() {}, deliveries: 2}
	f.attempts = []*attempt{a}
	return f, a
}

func TestOnlySilenceWhileListeningBringsInAnotherHost(t *testing.T) {
	// A time to come is fresh however slowly the test runs.
	long, fresh := time.Now().Add(-2*followPatience), time.Now().Add(time.Hour)
	for what, c := range map[string]struct {
		heard, listening time.Time
		asks             bool
	}{"bytes trickle in": {fresh, long, false}, "the reader was busy": {long, fresh, false}, "silence": {long, long, true}} {
		f, a := listener(t)
		a.heard.last.Store(&c.heard)
		f.listening = c.listening
		if f.review(t.Context()); (f.attempts[len(f.attempts)-1] != a) != c.asks {
			t.Errorf("%s: %d hosts are being asked", what, len(f.attempts))
		}
	}
}

func TestAHostThatSpeaksAgainKeepsItsReader(t *testing.T) {
	f, a := listener(t)
	f.start(t.Context(), (*f.hosts.Load())[1])
	if err := f.accept(t.Context(), a, recordAt(7)); err != nil || !slices.Equal(f.attempts, []*attempt{a}) || f.req.Resume.Position != 8 {
		t.Errorf("%v, with %d hosts, at %v", err, len(f.attempts), f.req.Resume)
	}
}

func TestAPartOfATLSRecordCountsAsBeingHeard(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = conn.(*tls.Conn).NetConn().Write([]byte{23, 3, 3, 16, 0, 1})
			_, _ = conn.Read(make([]byte, 1))
			_ = conn.Close()
		}
	}))
	server.StartTLS()
	defer server.Close()
	conn, err := dialSecure(t.Context(), server.Listener.Addr().String(), &tls.Config{InsecureSkipVerify: true})
	if err != nil {
		t.Fatal(err)
	}
	heard := false
	reportBytes(context.WithValue(t.Context(), pulseKey{}, func() { heard = true; _ = conn.Close() }), conn)
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	_, _ = conn.Write([]byte("GET / HTTP/1.1\r\nHost: x\r\n\r\n"))
	if n, _ := conn.Read(make([]byte, 1)); n > 0 || !heard {
		t.Errorf("read %d bytes; heard: %v", n, heard)
	}
}

func TestTheNearestSiteIsOneThatAnswers(t *testing.T) {
	t.Parallel()
	near, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer near.Close() //nolint:errcheck // nothing was accepted
	answers, refuses := near.Addr().String(), "127.0.0.1:0"
	if site := nearestSite(t.Context(), []StreamHost{{Site: "home", Dial: answers}, {Site: "gone", Dial: refuses}}); site != "" {
		t.Errorf("chose %q over the control host", site)
	}
	beacons := []StreamHost{{Site: "home", Dial: refuses}, {Site: "gone", Dial: refuses}, {Site: "near", Dial: answers}}
	for try := 0; nearestSite(t.Context(), beacons) != "near"; try++ {
		if try == 10 {
			t.Fatal("the one site that answers is never chosen")
		}
	}
}
