package mesh_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/mesh/meshtest"
	"github.com/gems-archive/gems/internal/store/storetest"
)

func drop(roster *mesh.Roster, name mesh.Name) {
	roster.Replace(slices.DeleteFunc(roster.Peers(), func(p mesh.Peer) bool { return p.Name == name }))
}

func TestRevocationOnEitherSideCutsAStream(t *testing.T) {
	for side, other := range map[mesh.Name]mesh.Name{"server": "client", "client": "server"} {
		hosts := meshtest.Hosts(t, "server", "client")
		hosts["server"].Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, string(mesh.Caller(r)))
			_ = http.NewResponseController(w).Flush()
			<-t.Context().Done()
		}))
		get := func() (*http.Response, error) {
			return (&http.Client{Transport: hosts["client"].Transport()}).Get(mesh.URL("server", "/"))
		}
		response, err := get()
		storetest.Must(t, err)
		drop(hosts[side].Roster, other)
		if said, err := io.ReadAll(response.Body); err == nil || string(said) != "client" {
			t.Errorf("the %s revoked, and the stream gave %q, %v", side, said, err)
		}
		if _, err := get(); err == nil { //nolint:bodyclose // there is none
			t.Errorf("the %s revoked, and a new request was answered", side)
		}
		_ = response.Body.Close()
	}
}

func TestAnIdleConnectionIsCheckedAgain(t *testing.T) {
	hosts := meshtest.Hosts(t, "a", "b")
	hosts["a"].Serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	pooled := http.Client{Transport: hosts["b"].Transport()}
	for _, allowed := range []bool{true, false} {
		response, err := pooled.Get(mesh.URL("a", "/"))
		if got := err == nil && response.StatusCode == http.StatusOK; got != allowed {
			t.Fatalf("allowed is %v: %+v, %v", allowed, response, err)
		}
		if err == nil {
			_ = response.Body.Close()
		}
		drop(hosts["a"].Roster, "b")
	}
}

func TestOneMemberCannotAnswerForAnother(t *testing.T) {
	hosts := meshtest.Hosts(t, "a", "b")
	hosts["b"].Listener = hosts["a"].Listener
	hosts["b"].Serve(t, http.NotFoundHandler())
	if _, err := hosts[mesh.Controller].Dial(t.Context(), "a"); !errors.Is(err, mesh.ErrStranger) {
		t.Error(err)
	}
}

func TestOnlyTheControlHostsCurrentJobsOpen(t *testing.T) {
	hosts := meshtest.Hosts(t, "a")
	sign := func(host mesh.Name, message mesh.Signable) mesh.Signed {
		signed, err := hosts[host].Identity.Sign(message)
		storetest.Must(t, err)
		return mesh.FromHeader(signed.Header())
	}
	job := mesh.Job{ID: "one", Expires: time.Now().Add(time.Hour)}
	good := sign(mesh.Controller, job)
	if got, err := hosts["a"].OpenJob(good); err != nil || got.ID != job.ID {
		t.Fatal(got, err)
	}
	for what, signed := range map[string]mesh.Signed{
		"a node's": sign("a", job), "a probe": sign(mesh.Controller, mesh.Probe{Expires: job.Expires}),
		"altered": mesh.Signed(strings.Replace(string(good), `"one"`, `"two"`, 1)), "empty": mesh.FromHeader("?"),
	} {
		if _, err := hosts["a"].OpenJob(signed); !errors.Is(err, mesh.ErrForged) {
			t.Errorf("%s: %v", what, err)
		}
	}
	hosts["a"].SetClock(time.Now().Add(2 * time.Hour))
	if _, err := hosts["a"].OpenJob(good); !errors.Is(err, mesh.ErrExpired) {
		t.Errorf("by the control host's clock: %v", err)
	}
}

func TestAKeyIsKeptAndNeverPrinted(t *testing.T) {
	stateDir := t.TempDir()
	made, err := mesh.EnsureIdentity(stateDir)
	storetest.Must(t, err)
	kept, err := mesh.EnsureIdentity(stateDir)
	if err != nil || !slices.Equal(made.Public(), kept.Public()) {
		t.Error(made, kept, err)
	}
	if printed := fmt.Sprintf("%#v", kept); len(printed) > 32 {
		t.Error(printed)
	}
}

func TestATokenIsWholeOrRefused(t *testing.T) {
	token := mesh.NewToken("[::1]:7444", mesh.NewIdentity().Public())
	text := token.Text()
	if got, err := mesh.ParseToken(" " + text[:50] + "\r\n" + text[50:] + "\n"); err != nil || !reflect.DeepEqual(got, token) {
		t.Fatal(got, err)
	}
	for end := range len(text) {
		if _, err := mesh.ParseToken(text[:end]); err == nil {
			t.Errorf("%d of %d characters were accepted", end, len(text))
		}
	}
}
