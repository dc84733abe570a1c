package web_test

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/access"
	"github.com/gems-archive/gems/internal/engine"
)

func (v visitor) requestScale(value string) {
	v.Helper()
	v.expect(303, "POST /results?offering=scale", url.Values{"value.T": {value}, "value.MODEL": {"ising"}})
}

func TestAnOfferIsRunOnlyAsItWasApproved(t *testing.T) {
	l := newLab(t, settings, nil)
	l.offerScale()
	ann, reader := l.signIn(l.token("ann", client.RightsWrite)), l.signIn(l.token("reader", client.RightsRead))
	reader.requestScale("2.5")
	reader.await("/results", "may not change anything")
	outsider := l.signIn(l.token("outsider", client.RightsWrite, "out"))
	outsider.requestScale("2.5")
	if body := outsider.await("/results", "failed"); strings.Contains(body, "scale.sh") {
		t.Errorf("the offer is shown to a token that may not read its input: %s", body)
	}
	ann.requestScale("2.5; id")
	ann.await("/results", "T must be a plain decimal number from 1.0 to 4.0")
	ann.expect(404, "GET /files?path=out", nil)

	ann.requestScale("2.5")
	ann.await("/results", "Made in")
	if got := ann.expect(200, "GET /download?path=out/ising-2.5.txt", nil).body; got != strings.Repeat("2.5 ising\n", 20000) {
		t.Errorf("the result is %.40q", got)
	}
	ann.await("/files?match=T%3D%3D2.5", "ising-2.5.txt")
	ann.requestScale("2.5")
	ann.await("/results", "had this result already")
	if body := reader.await("/results", "failed"); strings.Contains(body, "Made in") {
		t.Error("one token sees another's requests")
	}

	l.put("tools", map[string]string{"scale.sh": `echo other >"$2"`})
	ann.requestScale("3")
	ann.await("/results", "has changed since the recipe was offered")
	ann.expect(404, "GET /file?path=out/ising-3.txt", nil)
	l.offerScale()
	ann.requestScale("3")
	ann.await("/results", "out/ising-3.txt")

	_, err := l.guard.Withdraw(l.owner, client.WithdrawRequest{Name: "scale"})
	must(t, err)
	ann.requestScale("4")
	ann.await("/results", "is on offer to you; ")
}

func TestAnEvictedResultIsRebuiltOnRequest(t *testing.T) {
	l := newLab(t, settings+"prices: {compute: 0.000001}\n", nil)
	l.offerScale()
	boss, reader := l.signIn(l.token("boss", client.RightsAdmin)), l.signIn(l.token("reader", client.RightsRead))
	boss.requestScale("2")
	boss.await("/results", "Made in")
	const path = "out/ising-2.txt"
	if body := boss.await("/savings", path); !strings.Contains(body, " more (100%)") {
		t.Errorf("the saving is not given as a share: %s", body)
	}
	_, err := l.archive.Plan(t.Context(), client.PlanRequest{Apply: true}, client.NoProgress)
	must(t, err)
	reader.await(at("/file", path), "Request a rebuild")
	reader.await("/results", path)
	l.signIn(l.token("ann", client.RightsRead, "out")).await("/", "<dd>1<small>160 kB · 1 evicted")

	reader.expect(303, "POST "+at("/results", path), nil)
	reader.await("/results", "It is ready")
	if got := reader.expect(200, "GET "+at("/download", path), nil).body; got != strings.Repeat("2 ising\n", 20000) {
		t.Errorf("the result is %.40q", got)
	}
	keep := url.Values{"keep": {"yes"}}
	reader.expect(303, "POST "+at("/results", path), keep)
	reader.await("/results", "may not change anything")
	boss.expect(303, "POST "+at("/results", path), keep)
	boss.await("/results", "It is stored")
	reader.await(at("/file", path), "pinned")
}

// endless reports the beginning and the end of each Pin, which lasts until it is cancelled.
type endless struct {
	*engine.Engine
	events chan struct{}
}

func (e endless) Pin(ctx context.Context, _ client.PinRequest, _ client.ProgressFunc) (client.PinReport, error) {
	e.events <- struct{}{}
	<-ctx.Done()
	e.events <- struct{}{}
	return client.PinReport{}, ctx.Err()
}

func TestRequestsAreBoundedAndEndWithTheirToken(t *testing.T) {
	events := make(chan struct{}, 100)
	l := newLab(t, settings, func(e *engine.Engine) access.Archive { return endless{e, events} })
	ann, keep := l.signIn(l.token("ann", client.RightsWrite)), url.Values{"keep": {"yes"}}
	for _, path := range []string{"a", "b", "b", "c", "d", "a"} {
		ann.expect(303, "POST "+at("/results", path), keep)
	}
	ann.expect(429, "POST "+at("/results", "e"), keep)
	l.eventually("four to begin", func() (bool, string) { return len(events) == 4, fmt.Sprint(len(events)) })
	l.revoke("ann")
	l.eventually("all to end", func() (bool, string) { return len(events) == 8, fmt.Sprint(len(events)) })
}
