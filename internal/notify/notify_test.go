package notify

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/internal/config"
)

var message = Message{Event: Raised, Cause: "full:a", Text: "a $(touch made); \"b\"", Since: time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC), Host: "h", Archive: "x"}

func configure(t *testing.T, block string) *config.Config {
	t.Helper()
	path := filepath.Join(t.TempDir(), "gems.yaml")
	text := "state_dir: state\nstores: [{name: c, url: 's3://bucket', secret_key: '${STORE_SECRET}'}]\nnotify:\n  " + block
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestCommandGetsTheMessageAndNoSecrets(t *testing.T) {
	for _, name := range []string{"STORE_SECRET", "AWS_SESSION_TOKEN", "HOOK"} {
		t.Setenv(name, "hunter2")
	}
	t.Setenv("ORDINARY", "kept")
	cfg := configure(t, "command: cat > stdin; env > env\n  webhook: ${HOOK}")
	sent := message
	sent.Text = strings.ReplaceAll(message.Text, " ", "\x00")
	if err := Command.Send(t.Context(), cfg, sent); err != nil {
		t.Fatal(err)
	}
	read := func(name string) []byte {
		data, _ := os.ReadFile(filepath.Join(filepath.Dir(cfg.File), name))
		return data
	}
	var got Message
	if err := json.Unmarshal(read("stdin"), &got); err != nil || got != message {
		t.Errorf("stdin had %+v (%v)", got, err)
	}
	env := string(read("env"))
	for _, want := range []string{"GEMS_TEXT=" + message.Text, "GEMS_EVENT=raised", "GEMS_SINCE=2027-01-04T12:00:00Z", "ORDINARY=kept"} {
		if !strings.Contains(env, want+"\n") {
			t.Errorf("the environment lacks %s", want)
		}
	}
	if strings.Contains(env, "hunter2") || read("made") != nil {
		t.Error("the command saw a secret, or ran the text")
	}
}

func TestCommandFailures(t *testing.T) {
	for command, want := range map[string]string{
		"echo no mail >&2; exit 3": `exit status 3, saying "no mail"`,
		"[./absent]":               "no such file",
		"['true; true']":           "not found",
	} {
		if err := Command.Send(t.Context(), configure(t, "command: "+command), message); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", command, err, want)
		}
	}
}

func TestHungChannelsAreGivenUp(t *testing.T) {
	release := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-release }))
	defer server.Close()
	defer close(release)
	cfg := configure(t, "command: sleep 1000; true\n  webhook: "+server.URL)
	for _, channel := range []Channel{Command, Webhook} {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		if err := channel.Send(ctx, cfg, message); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s: got %v", channel, err)
		}
		cancel()
	}
}

func TestWebhookDeliversOrFailsWithoutItsAddress(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("followed a redirect to another server") }))
	defer elsewhere.Close()
	mux := http.NewServeMux()
	mux.HandleFunc("POST /hunter2/ok", func(_ http.ResponseWriter, r *http.Request) {
		var got Message
		if err := json.UnmarshalRead(r.Body, &got); err != nil || got != message || r.Header.Get("Content-Type") != "application/json" {
			t.Errorf("received %+v (%v)", got, err)
		}
	})
	mux.HandleFunc("/hunter2/broken", func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.URL.Path, http.StatusBadGateway) })
	mux.Handle("/hunter2/moved", http.RedirectHandler("ok", http.StatusPermanentRedirect))
	mux.Handle("/hunter2/login", http.RedirectHandler("ok", http.StatusFound))
	mux.Handle("/hunter2/loop", http.RedirectHandler("loop", http.StatusTemporaryRedirect))
	mux.Handle("/hunter2/away", http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
	server, untrusted := httptest.NewServer(mux), httptest.NewUnstartedServer(mux)
	defer server.Close()
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()

	cfg, base := configure(t, "webhook: ${HOOK}"), server.URL+"/hunter2/"
	for address, want := range map[string]string{
		base + "ok": "<nil>", base + "moved": "<nil>",
		base + "broken": "502", base + "login": "redirects", base + "loop": "redirects", base + "away": "redirects",
		untrusted.URL + "/hunter2":                "certificate",
		strings.Replace(base, "http", "https", 1): "no valid answer",
		"hunter2": "not a web address",
		"":        "notify.webhook needs the environment variable HOOK",
	} {
		t.Setenv("HOOK", address)
		got := fmt.Sprint(Webhook.Send(t.Context(), cfg, message))
		if !strings.Contains(got, want) || strings.Contains(got, "hunter2") || strings.Contains(got, "127.0.0.1") {
			t.Errorf("%s: got %s, want %q", address, got, want)
		}
	}
}
