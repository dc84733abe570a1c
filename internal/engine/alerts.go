package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/notify"
	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/metadb"
)

const (
	alertEvery     = 3 * time.Second
	heartbeatEvery = time.Minute
	// remindEvery is a little under a day, so that a daily cron job does not miss every second one.
	remindEvery = 24*time.Hour - 10*time.Minute
)

// alertChannels are each told separately, so one that fails neither holds up
// the other nor makes it repeat itself.
var alertChannels = []notify.Channel{notify.Command, notify.Webhook}

// CallPeople tells of what has come to need a person, still does, or has
// cleared. Whatever it cannot deliver, the next call tries again. The daemon
// does this by itself.
func (e *Engine) CallPeople(ctx context.Context) error {
	failures := make([]error, len(alertChannels))
	var calls sync.WaitGroup
	for i, channel := range alertChannels {
		calls.Go(func() { failures[i] = e.alert(ctx, channel) })
	}
	calls.Wait()
	return errors.Join(failures...)
}

func (e *Engine) keepAlerting(ctx context.Context, channel notify.Channel) {
	// Until the first probes, the catalog has the stores as they were when gemsd last ran.
	if sleep.For(ctx, alertEvery) == nil {
		e.repeat(ctx, "calling a person", alertEvery, nil, func() error { return e.alert(ctx, channel) })
	}
}

func (e *Engine) keepHeartbeat(ctx context.Context) {
	e.repeat(ctx, "the heartbeat", heartbeatEvery, nil, func() error {
		cfg := e.archive.Fleet.Config()
		if !notify.Heartbeat.Configured(cfg) {
			return nil
		}
		if err := e.Alive(ctx); err != nil {
			return err
		}
		return notify.Heartbeat.Send(ctx, cfg, notify.Message{})
	})
}

// alert brings one channel up to date. A message is recorded only once it has
// been delivered, so a crash can repeat one but never lose one.
func (e *Engine) alert(ctx context.Context, channel notify.Channel) error {
	cfg := e.archive.Fleet.Config()
	if !channel.Configured(cfg) {
		return nil
	}
	var facts metadb.Facts
	var found causes
	if err := e.archive.DB.View(ctx, func(r *metadb.Reader) { facts = r.Facts(); found = e.causesIn(r, facts) }); err != nil {
		return err
	}
	failure, prefix := e.clockPuts(ctx, cfg, facts, nil), string(channel)+" "
	told := map[string]metadb.Alert{}
	for key, alert := range facts.Alerts {
		if name, ours := strings.CutPrefix(key, prefix); ours {
			told[name] = alert
		}
	}
	for _, n := range noticesDue(found, told, e.archive.Now()) {
		err := channel.Send(ctx, cfg, n.message(facts.Archive))
		if err == nil {
			e.archive.Log.Info().Str("channel", string(channel)).Str("event", string(n.event)).Str("cause", n.cause).Msg("notified")
			err = e.archive.ChangeFacts(context.WithoutCancel(ctx), func(f *metadb.Facts) { n.record(f, prefix+n.cause) })
		}
		// One refused message must not hold back the rest, but a hung channel is not waited for twice.
		if failure = cmp.Or(failure, err); errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			break
		}
	}
	return failure
}

// notice is a message that is due, with what to remember once it has been delivered.
type notice struct {
	event notify.Event
	cause string
	metadb.Alert
}

func noticesDue(found causes, told map[string]metadb.Alert, now time.Time) (due []notice) {
	for _, key := range slices.Sorted(maps.Keys(found)) {
		switch last, known := told[key]; {
		case found[key].undecided:
		case !known:
			due = append(due, notice{notify.Raised, key, metadb.Alert{Message: found[key].text, Since: now, Sent: now}})
		case now.Sub(last.Sent).Abs() >= remindEvery:
			due = append(due, notice{notify.Reminder, key, metadb.Alert{Message: found[key].text, Since: last.Since, Sent: now}})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(told)) {
		if _, lasts := found[key]; !lasts {
			due = append(due, notice{notify.Cleared, key, told[key]})
		}
	}
	return due
}

func (n notice) message(archive string) notify.Message {
	host, _ := os.Hostname() // A message without it is still worth sending.
	text := n.Message
	switch n.event {
	case notify.Reminder:
		text = fmt.Sprintf("still so, since %s: %s", fleet.Clock(n.Since), text)
	case notify.Cleared:
		text = "cleared. It was: " + text
	}
	return notify.Message{Event: n.event, Cause: n.cause, Text: fmt.Sprintf("gems on %s: %s", host, text), Since: n.Since, Host: host, Archive: archive}
}

func (n notice) record(f *metadb.Facts, key string) {
	if f.Alerts == nil {
		f.Alerts = map[string]metadb.Alert{}
	}
	if f.Alerts[key] = n.Alert; n.event == notify.Cleared {
		delete(f.Alerts, key)
	}
}

// notePut restarts the clocks of the rules that a put has offered files under.
// Folders do not count: a source that is not mounted still has one.
func (e *Engine) notePut(ctx context.Context, files []client.FileInfo, verdicts []client.Verdict) error {
	offered := map[string]bool{}
	for i, verdict := range verdicts {
		if files[i].Kind != client.KindFolder {
			offered[verdict.Rule] = true
		}
	}
	facts, err := e.archive.Facts(ctx)
	if err != nil {
		return err
	}
	return e.clockPuts(ctx, e.archive.Fleet.Config(), facts, offered)
}

// clockPuts keeps a clock for just the rules that expect puts, and restarts those
// that were offered files. It spares the catalog a write for every batch.
func (e *Engine) clockPuts(ctx context.Context, cfg *config.Config, facts metadb.Facts, offered map[string]bool) error {
	now := e.archive.Now()
	wind := func(old map[string]time.Time) map[string]time.Time {
		clocks := map[string]time.Time{}
		for _, rule := range cfg.Rules {
			if rule.ExpectPutEvery == 0 {
				continue
			}
			last, timed := old[rule.Name]
			if !timed || offered[rule.Name] && now.Sub(last).Abs() > time.Second {
				last = now
			}
			clocks[rule.Name] = last
		}
		return clocks
	}
	if maps.EqualFunc(wind(facts.LastPut), facts.LastPut, time.Time.Equal) {
		return nil
	}
	return e.archive.ChangeFacts(ctx, func(f *metadb.Facts) { f.LastPut = wind(f.LastPut) })
}

// TestNotify implements client.Service.
func (e *Engine) TestNotify(ctx context.Context) (report client.NotifyReport, err error) {
	facts, err := e.archive.Facts(ctx)
	if err != nil {
		return report, err
	}
	cfg := e.archive.Fleet.Config()
	test := notice{notify.Test, "test", metadb.Alert{Message: "this is a test by " + client.Caller(ctx) + "; nothing needs doing", Since: e.archive.Now()}}
	for _, channel := range append(slices.Clone(alertChannels), notify.Heartbeat) {
		if !channel.Configured(cfg) {
			continue
		}
		delivery := client.Delivery{Channel: string(channel)}
		if err := channel.Send(ctx, cfg, test.message(facts.Archive)); err != nil {
			delivery.Error = err.Error()
		}
		report.Channels = append(report.Channels, delivery)
	}
	if len(report.Channels) == 0 {
		return report, client.Errorf(client.CodeUsage, "nobody can be called: set notify.command, notify.webhook or notify.heartbeat in %s, and reload gemsd if it runs", cfg.File)
	}
	return report, ctx.Err()
}
