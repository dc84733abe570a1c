package main

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
)

func (a *app) streamLsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "ls [NAME|EXPR]",
		Short: "List streams, by name or by their metadata",
		Long: `List the streams at and below NAME, or those for which EXPR holds. EXPR is as for
"match", over a stream's metadata and its path, name, size, mtime, added and rule.
Its size is that of all its records, and its mtime the time of the last. This also works
without gemsd; after a crash the figures may then be a second old.`,
		Example: `  gemsctl stream ls
  gemsctl stream ls 'instrument == "afm" && mtime >= 2027-01-01'`,
		Args: takes(0, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			streams, err := ask(ctx, a, reading, func(ctx context.Context, svc client.Service, _ client.ProgressFunc) ([]client.Stream, error) {
				return findStreams(ctx, svc, args)
			})
			if err == nil {
				a.show(streams, func(p *printer) { printStreams(p, streams, a.now()) })
			}
			return err
		}),
	}
}

// findStreams takes an argument for a name, unless it looks like an expression and no stream has that name.
func findStreams(ctx context.Context, svc client.Service, args []string) (streams []client.Stream, err error) {
	path, err := optionalPath(args)
	if err == nil {
		streams, err = svc.Streams(ctx, client.StreamsRequest{Path: path})
	}
	switch {
	case len(args) == 0 || len(streams) > 0:
	case strings.ContainsAny(args[0], `=<>"([ `):
		return svc.Streams(ctx, client.StreamsRequest{Expr: args[0], Zone: zoneName()})
	case err == nil && path != "":
		err = client.Errorf(client.CodeNotFound, "there is no stream at or below %q; `gemsctl stream ls` lists them all", path)
	}
	return streams, err
}

func printStreams(p *printer, streams []client.Stream, now time.Time) {
	if len(streams) == 0 {
		p.line("No streams; `gemsctl stream publish NAME` starts one.")
		return
	}
	rows := [][]string{{"STREAM", "FORMAT", "RECORDS", "SIZE", "UNSEALED", "LAST RECORD", "PUBLISHERS", "SUBSCRIBERS"}}
	var mirrors, troubles []string
	for _, s := range streams {
		publishers := strconv.Itoa(s.Publishers)
		if s.Closed {
			publishers = "closed"
		}
		rows = append(rows, []string{name(s.Name), string(s.Format), number(s.Records), size(s.Bytes), size(s.UnsealedBytes), relative(s.Last, now), publishers, strconv.Itoa(s.Subscribers)})
		for _, m := range s.Mirroring {
			mirrors = append(mirrors, name(s.Name)+" on "+m.Node+": "+mirrorText(m)+".")
		}
		if s.Trouble != "" {
			troubles = append(troubles, name(s.Name)+": "+s.Trouble+".")
		}
	}
	p.table(rows)
	p.list("Mirrors", mirrors)
	p.list("Trouble", troubles)
}

func mirrorText(m client.MirrorState) string {
	text := "has every unsealed record"
	if m.Behind > 0 {
		text = count(m.Behind, "record") + " behind"
	}
	if !m.Up {
		text = "down, " + text
	}
	if m.Trouble != "" {
		text += "; " + m.Trouble
	}
	return text
}

// printUnsealed is the streams' line of a status.
func printUnsealed(p *printer, totals client.StreamTotals, now time.Time) {
	switch {
	case totals.Streams == 0:
	case totals.UnsealedRecords == 0:
		p.line("%s, with every record sealed.", count(totals.Streams, "stream"))
	default:
		p.line("%s, with %s (%s) not yet sealed under the rules, the oldest of them published %s.",
			count(totals.Streams, "stream"), count(totals.UnsealedRecords, "record"), size(totals.UnsealedBytes), relative(totals.UnsealedSince, now))
	}
}

func (a *app) streamCreateCommand() *cobra.Command {
	var (
		req                 = client.StreamRequest{Action: client.StreamSet}
		pairs, mirrors      []string
		sealSize            int64
		sealAfter           time.Duration
		landmarks, noMirror bool
	)
	cmd := &cobra.Command{
		Use:     "create NAME",
		Aliases: []string{"set"},
		Short:   "Create a stream, or change its settings",
		Long: `Create a stream, or change the settings that are given. NAME is the folder that
it is sealed into. "publish" also creates one, with the default settings.`,
		Example: `  gemsctl stream create raw/afm --format json --meta instrument=afm
  gemsctl stream set raw/afm --seal-after 1m`,
		Args: takes(1, 1),
	}
	cmd.RunE = a.action(func(ctx context.Context, args []string) (err error) {
		if req.Name, err = client.CleanPath(args[0]); err != nil {
			return err
		}
		if req.Meta, err = client.ParseMeta(pairs); err != nil {
			return err
		}
		if noMirror || len(mirrors) > 0 {
			req.Mirrors = new(append([]string{}, mirrors...))
		}
		s, err := ask(ctx, a, reading, func(ctx context.Context, svc client.Service, _ client.ProgressFunc) (client.Stream, error) {
			old, err := svc.ChangeStream(ctx, client.StreamRequest{Name: req.Name, Action: client.StreamSet, DryRun: true})
			if err != nil {
				return old, err
			}
			if req.Sealing = &old.Sealing; sealSize != 0 {
				req.Sealing.Size = sealSize
			}
			if sealAfter != 0 {
				req.Sealing.Seconds = sealAfter.Seconds()
			}
			if cmd.Flags().Changed("seal-at-landmarks") {
				req.Sealing.AtLandmarks = landmarks
			}
			return svc.ChangeStream(ctx, req)
		})
		if err == nil {
			a.show(s, func(p *printer) { printStreams(p, []client.Stream{s}, a.now()) })
		}
		return err
	})
	cmd.Flags().StringVar((*string)(&req.Format), "format", "", "the records' `FORMAT`: lines, json or bytes (default lines)")
	cmd.Flags().StringArrayVar(&pairs, "meta", nil, "set `KEY=VALUE` on the stream and on the files that it seals; may be repeated")
	parsedFlag(cmd, &sealSize, "seal-size", "seal a file when it reaches `SIZE` (default: streams.seal_size)", config.ParseSealSize)
	parsedFlag(cmd, &sealAfter, "seal-after", "seal a record at the latest after `DURATION` (default: streams.seal_after)", config.ParseSealAfter)
	cmd.Flags().BoolVar(&landmarks, "seal-at-landmarks", false, "also end a file at every landmark")
	cmd.Flags().StringArrayVar(&mirrors, "mirror", nil, "keep a copy of the live log on `NODE`; may be repeated, and replaces the earlier ones")
	cmd.Flags().BoolVar(&noMirror, "no-mirror", false, "keep no such copy")
	cmd.MarkFlagsMutuallyExclusive("mirror", "no-mirror")
	return cmd
}

func (a *app) streamSealCommand() *cobra.Command {
	return a.streamChangeCommand(client.StreamSeal, "seal", "Seal all that a stream has acknowledged into files, now", "Sealed", "Would seal")
}

func (a *app) streamCloseCommand() *cobra.Command {
	return a.streamChangeCommand(client.StreamClose, "close", "Seal a stream and end it for good; it can still be read", "Closed", "Would close")
}

func (a *app) streamRmCommand() *cobra.Command {
	cmd := a.streamChangeCommand(client.StreamRemove, "rm", "Seal a stream and forget it; its files stay", "Removed", "Would remove")
	cmd.Long = `Seal a stream, and forget it once its files meet their rule. They stay, and its name
is free when they have been moved or removed.`
	return cmd
}

func (a *app) streamChangeCommand(action client.StreamAction, verb, short, done, would string) *cobra.Command {
	req := client.StreamRequest{Action: action}
	cmd := &cobra.Command{
		Use:     verb + " NAME",
		Short:   short,
		Example: "  gemsctl stream " + verb + " raw/afm",
		Args:    takes(1, 1),
		RunE: a.action(func(ctx context.Context, args []string) (err error) {
			if req.Name, err = client.CleanPath(args[0]); err != nil {
				return err
			}
			s, err := call(ctx, a, reading, client.Service.ChangeStream, req)
			if err != nil {
				return err
			}
			a.show(s, func(p *printer) {
				p.line("%s stream %s: %s (%s), as files in that folder.", tense(req.DryRun, done, would), name(s.Name), count(s.Records, "record"), size(s.Bytes))
			})
			if !req.DryRun && s.UnsealedRecords > 0 && s.Trouble != "" {
				a.outcome = outcomeOf(client.Health{DegradedFiles: 1})
				a.note(s.Trouble + ".")
			}
			return nil
		}),
	}
	dryRunFlag(cmd, &req.DryRun)
	return cmd
}
