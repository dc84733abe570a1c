package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/stream/source"
)

// flushPatience is how long an interrupted publisher waits for an acknowledgement.
const flushPatience = 15 * time.Second

// publishReport counts what one run added to a stream.
type publishReport struct {
	Stream client.Path `json:"stream"`
	source.Counts
	// EarlierRecords came from the same source or publisher before this run.
	EarlierRecords int64 `json:"earlier_records"`
	// UnacknowledgedRecords were read, and may or may not be in the stream.
	UnacknowledgedRecords int64       `json:"unacknowledged_records"`
	Interrupted           bool        `json:"interrupted,omitzero"`
	Error                 string      `json:"error,omitzero"`
	Code                  client.Code `json:"code,omitzero"`
}

func (a *app) streamPublishCommand() *cobra.Command {
	var flags publishFlags
	cmd := &cobra.Command{
		Use:   "publish NAME",
		Short: "Add records to a stream",
		Long: `Add records to the stream NAME, which is created if there is none. They come from
standard input, or from a file, folder or URL that is followed until Ctrl-C. Run again,
those continue where they stopped and add nothing twice; so does standard input with --publisher.
A malformed or oversized record is named and left out, and the exit code is then 1.`,
		Example: `  gemsctl stream publish raw/weather --file weather.jsonl --format json
  gemsctl stream publish raw/scope --watch /data/scope
  instrument | gemsctl stream publish raw/probe --meta room=b12
  camera | gemsctl stream publish raw/frames --format bytes --landmark-size 2MiB`,
		Args: takes(1, 1),
	}
	cmd.RunE = a.action(func(ctx context.Context, args []string) error {
		req, err := flags.request(args[0])
		if err != nil {
			return err
		}
		return a.withService(ctx, reading, func(ctx context.Context, svc client.Service) error {
			flags.presumed = req.Format == "" && !streamExists(ctx, svc, req.Name)
			kind, src, err := flags.source(ctx, a, cmd)
			if err != nil {
				return err
			}
			req.Publisher = publisherName(src, flags.publisher)
			if flags.presumed {
				req.Format = kind.format
			}
			run := &publishRun{app: a, flags: &flags, report: publishReport{Stream: req.Name}}
			if err := run.publish(ctx, svc, req, src); err != nil {
				return err
			}
			if errors.Is(run.failure, source.ErrNotText) && run.report.End == 0 {
				// The stream was made for this input, and would keep the wrong format.
				_, err := svc.ChangeStream(ctx, client.StreamRequest{Name: req.Name, Action: client.StreamRemove})
				return errors.Join(run.failure, err)
			}
			run.conclude(kind.flag != "" && !flags.once)
			return nil
		})
	})
	flags.define(cmd)
	return cmd
}

// publisherName is the same for all who read one source, so that only the latest of them goes on.
func publisherName(src source.Source, given string) string {
	kind, digest := src.Identity()
	if name := cmp.Or(given, digest); name != "" {
		return kind + ":" + name
	}
	return ""
}

func streamExists(ctx context.Context, svc client.Service, name client.Path) bool {
	// Publishing meets any error again, and says more about it.
	streams, _ := svc.Streams(ctx, client.StreamsRequest{Path: name})
	return len(streams) > 0 && streams[0].Name == name
}

// publishRun is one source feeding one stream.
type publishRun struct {
	app   *app
	flags *publishFlags
	// mu keeps the source and the connection from reporting at once.
	mu      sync.Mutex
	report  publishReport
	failure error
}

// publish returns an error only if nothing was begun.
func (r *publishRun) publish(ctx context.Context, svc client.Service, req client.PublishRequest, src source.Source) error {
	sending, abandon := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abandon(nil)
	connecting := context.AfterFunc(ctx, func() { abandon(nil) })
	tally := source.Tally{Tell: r.refused}
	p, err := client.NewPublisher(sending, svc, req, client.PublisherOptions{
		GiveUp: r.flags.giveUp, Acknowledged: tally.Acknowledged, Waiting: r.waiting,
	})
	if connecting(); err != nil {
		return err
	}
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	go func() {
		defer stopReading()
		select {
		case <-p.Done():
		case <-ctx.Done():
			abandonIfStalled(p, abandon)
		}
	}()

	out := &source.Output{Publisher: p, Framing: r.flags.framing, Archive: svc, Sending: sending, Refuse: tally.Refuse, Notice: r.notice}
	out.Format = p.Resumed().Format
	if err = src.Run(reading, out); reading.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(reading))) {
		err, r.report.Interrupted = nil, ctx.Err() != nil
	}
	r.failure = cmp.Or(err, p.Close(sending), p.Err())

	r.report.Counts, r.report.EarlierRecords = tally.Counts(p), p.Resumed().Sequence
	r.report.UnacknowledgedRecords = p.Sequence() - p.Acknowledged().Sequence
	return nil
}

func abandonIfStalled(p *client.Publisher, abandon context.CancelCauseFunc) {
	for before := int64(-1); before != p.Acknowledged().Sequence; {
		before = p.Acknowledged().Sequence
		select {
		case <-p.Done():
			return
		case <-time.After(flushPatience):
		}
	}
	abandon(fmt.Errorf("interrupted, and gemsd acknowledged nothing more within %v", flushPatience))
}

func (r *publishRun) notice(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.app.warn(format, args...)
}

func (r *publishRun) waiting(reason string) {
	if reason == "" {
		r.notice("Publishing again.")
	} else {
		r.notice("Waiting: %s.", reason)
	}
}

func (r *publishRun) refused(refusal source.Refusal) {
	where := ""
	if refusal.File != "" {
		where = name(refusal.File) + ": "
	}
	if refusal.Line > 0 {
		where += fmt.Sprintf("line %d (offset %d): ", refusal.Line, refusal.Offset)
	}
	r.notice("refused: %s%s", where, refusal.Reason)
}

// conclude prints the report. An interrupt is the normal end of a source that is followed.
func (r *publishRun) conclude(followed bool) {
	a, report := r.app, &r.report
	if r.failure == nil && report.Interrupted && !followed {
		r.failure = errors.New("interrupted before the end of the input")
	}
	if r.failure != nil {
		report.Error, report.Code = r.failure.Error(), client.CodeOf(r.failure)
	}
	a.outcome.failed = report.RefusedRecords > 0
	a.show(report, func(p *printer) {
		p.line("Acknowledged %s in %s, which now has %s.", count(report.Records, "record"), name(report.Stream), count(report.End, "record"))
		if report.EarlierRecords > 0 {
			p.line("Earlier runs published %s.", count(report.EarlierRecords, "record"))
		}
	})
	if report.RefusedRecords > 0 {
		a.warn("Left out %s, named above.", count(report.RefusedRecords, "record"))
	}
	if report.UnacknowledgedRecords > 0 {
		a.warn("Read but not acknowledged: %s after those.", count(report.UnacknowledgedRecords, "record"))
	}
	if r.failure != nil {
		a.fail(r.failure)
	}
	if report.Code == client.CodeReplaced {
		a.warn("The later one carries on. If they read different sources, give each its own --publisher.")
	}
}
