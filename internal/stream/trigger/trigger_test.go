package trigger

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/stream/streamtest"
	"github.com/gems-archive/gems/internal/stream/view"
)

// rig is a host with one stream. It notes each run's output and each notification.
type rig struct {
	*streamtest.Source
	mu      sync.Mutex
	trigger client.Trigger
	acts    []string
	outage  error
}

func (r *rig) Streams(context.Context, client.StreamsRequest) ([]client.Stream, error) {
	return []client.Stream{r.Describe()}, nil
}

func (r *rig) Subscribe(ctx context.Context, req client.SubscribeRequest, deliver client.DeliverFunc) error {
	return view.New(view.Options{}).Serve(ctx, r.Source, req, deliver)
}

func (r *rig) Make(ctx context.Context, req client.RunRequest, _ client.ProgressFunc) ([]client.RunResult, error) {
	out := string(req.Steps[0].Outputs[0])
	if strings.Contains(out, "bad") {
		return []client.RunResult{{Error: "it exited with 1"}}, nil
	}
	return []client.RunResult{{}}, r.act(ctx, out)
}

func (r *rig) act(_ context.Context, text string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.outage == nil {
		r.acts = append(r.acts, text)
	}
	return r.outage
}

// serve runs the trigger for a while of simulated time, from what was last saved.
func (r *rig) serve(d time.Duration) {
	ctx, stop := context.WithTimeout(context.Background(), d)
	defer stop()
	Run(ctx, r.trigger, Host{
		Archive: r, Notify: r.act,
		AsOwner: func(ctx context.Context) (context.Context, error) { return ctx, nil },
		Save:    func(_ context.Context, p client.TriggerProgress) error { r.trigger.TriggerProgress = p; return nil },
	})
}

func newRig(rule client.TriggerRule) *rig {
	rule.View.Where = "hot"
	return &rig{Source: streamtest.New("probe", client.FormatJSON), trigger: client.Trigger{Follower: client.Follower{Stream: "probe", Name: "alarm"}, TriggerRule: rule}}
}

func TestEachMatchIsRunOnceThroughOutagesAndRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(client.TriggerRule{Run: &client.Step{Command: []string{"true"}, Outputs: []client.Path{"out/{id}"}}, Params: []string{"id"}})
		r.Lines(`{"hot":true,"id":"a"}`, `{"id":"cold"}`, `{"hot":true,"id":"bad"}`, `{"hot":true,"id":"../up"}`)
		r.serve(time.Minute)
		r.Lines(`{"hot":true,"id":"b"}`)
		r.outage = errors.New("no store is in reach")
		r.serve(time.Minute)
		if r.trigger.Trouble != r.outage.Error() {
			t.Errorf("the trouble is %q", r.trigger.Trouble)
		}
		r.outage = nil
		r.serve(time.Minute)
		r.serve(time.Minute)
		if p := r.trigger.TriggerProgress; !slices.Equal(r.acts, []string{"out/a", "out/b"}) || p.Matches != 4 || p.Failures != 2 || p.Trouble != "" {
			t.Errorf("it made %q, with %+v", r.acts, p)
		}
	})
}

func TestNotificationsAreRateLimitedAndCountEveryMatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(client.TriggerRule{Message: "too hot"})
		r.Lines(`{"hot":true}`)
		r.serve(10 * time.Second)
		r.Lines(`{"hot":true,"n":1}`, `{}`, `{"hot":true}`)
		r.serve(10 * time.Second)
		r.Lines(`{"hot":true}`)
		r.Close()
		r.serve(10 * time.Second)
		if len(r.acts) != 1 {
			t.Errorf("within the quiet time it sent %q", r.acts)
		}
		r.outage = errors.New("the webhook is down")
		r.serve(time.Minute)
		r.outage = nil
		r.serve(5 * time.Minute)
		if want := []string{`too hot: probe, record 0: {"hot":true}`, `too hot: probe, record 1: {"hot":true,"n":1} (and 2 more)`}; !slices.Equal(r.acts, want) {
			t.Errorf("it sent %q, want %q", r.acts, want)
		}
	})
}

func TestARecordsValuesNeverBecomeCode(t *testing.T) {
	rule := func(command ...string) client.TriggerRule {
		return client.TriggerRule{Run: &client.Step{Command: command, Outputs: []client.Path{"out/{v}"}}, Params: []string{"v=p.v", "note"}}
	}
	for _, command := range [][]string{{"sh", "-c", "echo {note}"}, {"echo", "{note}"}, {"out/{v}"}, {"bash", "-lc", "out/{v}"}} {
		if err := Check(rule(command...)); client.CodeOf(err) != client.CodeUsage {
			t.Errorf("%q gave %v", command, err)
		}
	}
	template, err := newTemplate(rule("sh", "-c", `echo "${note}" {position} | awk '{print}' > "$1"`, "sh", "out/{v}"))
	if err != nil {
		t.Fatal(err)
	}
	stepFor := func(v string) (client.Step, error) {
		return template.step("probe", client.FormatJSON, client.Record{Position: 7, Data: []byte(`{"note":"$(x); {v}","p":{"v":` + v + `}}`)})
	}
	step, err := stepFor("-1.5")
	if want := []string{"sh", "-c", `echo "${note}" 7 | awk '{print}' > "$1"`, "sh", "out/-1.5"}; err != nil || !slices.Equal(step.Command, want) ||
		step.Meta != `{"note":"$(x); {v}","position":7,"stream":"probe","v":-1.5}` {
		t.Errorf("got %+v, %v", step, err)
	}
	for _, v := range []string{`".."`, `"a/b"`, `"-rf"`, `"a b"`, `"$(x)"`, `""`, `null`} {
		if step, err := stepFor(v); err == nil {
			t.Errorf("%s gave %+v", v, step)
		}
	}
}
