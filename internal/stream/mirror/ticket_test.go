package mirror

import (
	"crypto/tls"
	"math"
	"net/http"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/store/storetest"
	"github.com/gems-archive/gems/internal/wire"
)

// visit reads from a node with one ticket until the node ends the call, and counts the records.
func (g *rig) visit(host client.StreamHost, from int64, begun func()) (records int, _ *wire.Failure) {
	conn, err := tls.Dial("tcp", host.Dial, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{wire.ReaderALPN}})
	storetest.Must(g, err)
	defer conn.Close() //nolint:errcheck // it has ended
	storetest.Must(g, conn.SetDeadline(time.Now().Add(time.Minute)))
	in, out := wire.NewReader(conn), wire.NewWriter(conn)
	req := client.SubscribeRequest{Name: name, Resume: &client.Cursor{Stream: name, Position: from}}
	storetest.Must(g, out.Queue(wire.KindRequest, &wire.Pass{Protocol: wire.Protocol(req, client.StreamDelivery{}), Ticket: host.Ticket}))
	storetest.Must(g, out.Send(wire.KindRequest, &req))
	for {
		kind, err := in.Next()
		storetest.Must(g, err)
		if kind == wire.KindResult {
			var result wire.Result[wire.None]
			storetest.Must(g, in.Decode(&result, maxAsk))
			return records, result.Failure
		}
		var d client.StreamDelivery
		storetest.Must(g, in.Decode(&d, wire.MaxDelivery))
		if records += d.Batch.Count; begun != nil && records > 0 {
			begun()
			begun = nil
		}
	}
}

func TestANodeServesOnlyItsOwnTicketsWhileTheyLast(t *testing.T) {
	g := newRig(t, "far", "other")
	g.publish("a", 10)
	n := g.start("far", t.TempDir(), roomy)
	found, err := g.hostsFor(client.StreamHostsRequest{Site: "far"})
	storetest.Must(t, err)
	host, about, soon := found.Hosts[0], g.origin.Load().factsOf(g.source().Describe()), time.Now().Add(time.Hour)
	signed := func(by mesh.Name, t ticket) []byte {
		text, err := g.hosts[by].Identity.Sign(t)
		storetest.Must(g, err)
		return text
	}
	for what, text := range map[string][]byte{
		"none":             nil,
		"a node's":         signed("other", ticket{"far", about, soon, soon}),
		"for another node": signed(mesh.Controller, ticket{"other", about, soon, soon}),
		"expired":          signed(mesh.Controller, ticket{"far", about, time.Now().Add(-2 * ticketLimit), soon}),
		"past its token":   signed(mesh.Controller, ticket{"far", about, soon, time.Now().Add(-time.Second)}),
	} {
		host.Ticket = text
		if got, failure := g.visit(host, 0, nil); got > 0 || failure.Code != string(client.CodeUnauthorized) {
			t.Errorf("%s: %d records, and %v", what, got, failure)
		}
	}
	host.Ticket = signed(mesh.Controller, ticket{"far", about, time.Now().Add(time.Hour), soon.Add(time.Hour)})
	g.origin.Load().lease("far", name, soon)
	g.eventually("a ticket lapses in mid-call", func() bool {
		n.Trust.SetClock(time.Now())
		got, failure := g.visit(host, 0, func() { n.Trust.SetClock(soon.Add(time.Minute)) })
		return got == 10 && failure.Message == errLapsed.Error()
	})
}

func TestATicketOutlastsOnlyAGemsdThatWentWhileItHeld(t *testing.T) {
	issued := time.Now()
	pass := ticket{Expires: issued.Add(ticketLife), Limit: issued.Add(ticketLimit)}
	for _, c := range []struct {
		now, heard time.Duration
		admits     bool
	}{{time.Second, time.Second, true}, {time.Minute, time.Minute, false}, {time.Minute, time.Second, true}, {2 * time.Minute, time.Minute, false}, {time.Hour, 0, false}} {
		if pass.admits(issued.Add(c.now), issued.Add(c.heard)) != c.admits {
			t.Errorf("%+v", c)
		}
	}
}

func TestANodePullsOnlyWhatGemsdHasSentItAReaderFor(t *testing.T) {
	g := newRig(t, "far")
	g.publish("a", 10)
	g.src.Append(client.Record{Data: storetest.Data(client.MaxInline+1, 1)})
	link, about := &uplink{transport: g.hosts["far"].Transport()}, claim{Name: name, ID: name}
	t.Cleanup(link.transport.CloseIdleConnections)
	pull := func() error {
		return pullRoute.call(t.Context(), link, pullAsk{claim: about, Until: math.MaxInt64}, func(got pulled) error {
			if got.Batch.Count > 0 {
				g.origin.Load().mu.Lock()
				defer g.origin.Load().mu.Unlock()
				clear(g.origin.Load().leases)
			}
			return nil
		})
	}
	fetch := func(path client.Path) error {
		return fileRoute.call(t.Context(), link, fileAsk{about, client.RecordFile{Path: path}}, func([]byte) error { return nil })
	}
	denied := func(what string, call func() error) {
		t.Helper()
		g.eventually(what+" is denied", func() bool { return client.CodeOf(call()) == client.CodeDenied })
	}
	denied("a pull", pull)
	denied("a file", func() error { return fetch(name + "/10") })
	g.origin.Load().lease("far", name, time.Now().Add(time.Hour))
	denied("another's file", func() error { return fetch("lab/other/10") })
	denied("a file above", func() error { return fetch(name + "/../other") })
	if g.sent.Load()+g.loaded.Load() > 0 {
		t.Fatal("something was sent")
	}
	g.eventually("its own file comes", func() bool { return fetch(name+"/10") == nil })
	denied("a pull whose lease has ended", pull)
	if g.sent.Load() == 0 {
		t.Error("the lease was no use")
	}
}

func TestAReaderReachesNothingElseOnTheNodesPort(t *testing.T) {
	g := newRig(t, "far")
	g.start("far", t.TempDir(), roomy)
	for _, protocols := range [][]string{nil, {"http/1.1", wire.ReaderALPN}} {
		web := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true, NextProtos: protocols}}
		if resp, err := (&http.Client{Transport: web}).Get("https://" + g.hosts["far"].Listener.Addr().String()); err == nil {
			t.Errorf("%v: %s", protocols, resp.Status)
			_ = resp.Body.Close()
		}
	}
}
