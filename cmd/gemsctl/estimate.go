package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

const guessNote = "A time with ~ is a guess, since a link on its way has not been measured yet."

func (a *app) estimateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "estimate PATH --to SITE...",
		Short: "Say what copying files to other sites would take",
		Long: `Print the time and money of the cheapest plan, the fastest and those between, and
whether compression and deduplication pay. Nothing is copied or recorded.`,
		Example: "  gemsctl estimate raw/run42 --to paris oslo",
	}
	target := sitesFlag(cmd, "to", "the `SITE` that should have a copy", true)
	cmd.RunE = a.action(func(ctx context.Context, args []string) error {
		req, err := target(args)
		if err != nil {
			return err
		}
		estimate, err := call(ctx, a, reading, client.Service.Estimate, req)
		if err == nil {
			a.show(estimate, func(p *printer) { printEstimate(p, estimate) })
			a.outcome.failed = blockedBytes(estimate) > 0
		}
		return err
	})
	return cmd
}

func blockedBytes(e client.Estimate) (bytes int64) {
	for _, s := range e.Sites {
		bytes += s.BlockedBytes
	}
	return bytes
}

func printEstimate(p *printer, e client.Estimate) {
	if blocked := blockedBytes(e); blocked > 0 {
		p.line("%s; %s cannot be sent now, and %s can.", amount(e.Files, e.Bytes), size(blocked), size(e.SendBytes))
	} else {
		p.line("%s; %s to send.", amount(e.Files, e.Bytes), size(e.SendBytes))
	}
	for _, s := range e.Sites {
		p.line("  %s holds %s and lacks %s.", s.Site, size(s.HeldBytes), size(s.SendBytes+s.BlockedBytes))
		if s.BlockedBytes > 0 {
			p.line("    %s cannot go there now: %s", size(s.BlockedBytes), s.Reason)
		}
	}
	if e.EvictedFiles > 0 {
		p.line("  %s", evictedNote(e.EvictedFiles))
	}
	if e.SendBytes == 0 {
		return
	}
	rows, guessed := [][]string{{"PLAN", "TRADEOFF", "TIME", "MONEY", "HOSTS", "ROUTES", "COMPRESSED"}}, false
	for i, q := range e.Plans {
		// A long list is thinned to its ends and three between.
		if last := len(e.Plans) - 1; i > 0 && 4*i/last == 4*(i-1)/last {
			continue
		}
		var titles []string
		if i == 0 {
			titles = append(titles, "cheapest")
		}
		if i == len(e.Plans)-1 {
			titles = append(titles, "fastest")
		}
		rows = append(rows, []string{
			strings.Join(titles, " and "), fmt.Sprint(q.Tradeoff), expected(q), price(q.Money),
			fmt.Sprint(q.Nodes), fmt.Sprint(len(q.Routes)), tense(q.Compressed, "no", "yes"),
		})
		guessed = guessed || q.Guessed
	}
	p.blank()
	p.table(rows)
	p.blank()
	if c := e.Compression; c.SampledBytes == 0 {
		p.line("Compression is not judged, as no sample could be read for free.")
	} else {
		p.line("Compression %s: a sample of %s shrank %.1f times, at %s/s.", worth(c.Saving), size(c.SampledBytes), c.Ratio, size(int64(c.Speed)))
	}
	if !e.Compression.Pays && e.Compression.Ratio >= 1.5 && e.Plans[len(e.Plans)-1].Nodes == 1 {
		p.line("  Only routes between nodes compress, and none is used here.")
	}
	d := e.Deduplication
	p.line("Deduplication %s: %s are there already, and %s are repeats.", worth(d.Saving), size(d.HeldBytes), size(d.RepeatedBytes))
	if guessed {
		p.line(guessNote)
	}
}

func worth(s client.Saving) string {
	switch {
	case !s.Pays:
		return "does not pay"
	case s.SavedMoney == 0:
		return "pays, saving " + duration(s.SavedSeconds)
	}
	return fmt.Sprintf("pays, saving %s and %s in money", duration(s.SavedSeconds), price(s.SavedMoney))
}
