package main

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Say whether the data is safe",
		Long: `Say whether the data is safe and, if not, what is being done. The answer is what
the catalog knows; "audit" looks at the stores afresh.

` + exitCodeHelp,
		Example: "  gemsctl status",
		Args:    takes(0, 0),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			status, err := ask(ctx, a, reading, func(ctx context.Context, svc client.Service, _ client.ProgressFunc) (client.Status, error) {
				return svc.Status(ctx)
			})
			if err != nil {
				return err
			}
			a.outcome = outcomeOf(status.Health)
			a.show(status, func(p *printer) { printStatus(p, status, a.now()) })
			return nil
		}),
	}
}

// verdict answers "is my data safe?" in one line.
func verdict(h client.Health) string {
	all, unavailable, degraded := amount(h.Files, h.Bytes), humanize.Comma(h.UnavailableFiles), humanize.Comma(h.DegradedFiles)
	switch {
	case h.Incomplete != "":
		return fmt.Sprintf("NOT SAFE: %s. Of the %s that it has, %s cannot be read now, with %s more below the rule.", h.Incomplete, all, unavailable, degraded)
	case h.UnavailableFiles > 0 && h.DegradedFiles > 0:
		return fmt.Sprintf("NOT SAFE: of %s, %s cannot be read now, with %s more below the rule.", all, unavailable, degraded)
	case h.UnavailableFiles > 0:
		return fmt.Sprintf("NOT SAFE: of %s, %s cannot be read now.", all, unavailable)
	case h.DegradedFiles > 0:
		return fmt.Sprintf("AT RISK: everything can be read, but with %s of %s below the rule.", degraded, all)
	case h.Files == 0:
		return "The archive holds no files; `gemsctl put SRC PATH` adds some."
	}
	return fmt.Sprintf("Your data is safe: %s, with every copy that the rules ask for.", all)
}

func isOrAre(n int64) string {
	if n == 1 {
		return " is"
	}
	return " are"
}

// storesOnAScreen is how many rows leave the first line of status in sight.
const storesOnAScreen = 10

func printStatus(p *printer, status client.Status, now time.Time) {
	p.line("%s", verdict(status.Health))
	if status.EvictedFiles > 0 {
		p.line("Of these, %s evicted, and rebuilt when read.", amount(status.EvictedFiles, status.EvictedBytes)+isOrAre(status.EvictedFiles))
	}
	printUnsealed(p, status.Streams, now)
	printOutlook(p, status)
	p.blank()
	printStores(p, status, now)

	var worst []string
	for _, problem := range status.Worst {
		worst = append(worst, problemHeadline(problem, now)+": "+problem.Reason)
	}
	if more := status.Problems - len(status.Worst); more > 0 {
		worst = append(worst, fmt.Sprintf("`gemsctl problems` lists %s more.", number(more)))
	}
	p.list("Problems, worst first", worst)
	p.list("Notes", status.Notes)

	p.blank()
	printDaemon(p, status, now)
	if len(status.Stores) > storesOnAScreen {
		p.blank()
		p.line("%s", verdict(status.Health))
	}
}

func printDaemon(p *printer, status client.Status, now time.Time) {
	if !status.Daemon {
		p.line("gemsd is not running, so nothing is audited or repaired until you run `gemsctl audit`")
		p.line("and `gemsctl repair`. `gemsctl service install` sets it up.")
		return
	}
	if status.RepairPaused {
		p.line("gemsd is running, but only audits.")
	} else {
		p.line("gemsd is running and repairs what it finds.")
	}
	var runs [][]string
	for _, run := range status.Schedule {
		runs = append(runs, []string{"  next " + run.Job, stamp(run.Next), relative(run.Next, now)})
	}
	p.table(runs)
}

// printOutlook says when everything will be safe.
func printOutlook(p *printer, status client.Status) {
	switch {
	case status.RepairPaused:
		p.line("Repairs are PAUSED, until `gemsctl repair resume`.")
	case status.DegradedFiles+status.UnavailableFiles == 0:
	case status.SafeInSeconds == nil:
		p.line("Repairs cannot make everything safe without a person; the problems below say why.")
	case status.Daemon:
		p.line("Everything should be safe in about %s.", span(max(*status.SafeInSeconds, 1)))
	default:
		p.line("With gemsd or `gemsctl repair`, everything should be safe in about %s.", span(max(*status.SafeInSeconds, 1)))
	}
}

func printStores(p *printer, status client.Status, now time.Time) {
	rows := [][]string{{"STORE", "STATE", "USED", "ROOM", "LAST AUDIT", "OLDEST CHECK", "COST/MONTH"}}
	var reasons []string
	for _, s := range status.Stores {
		left := room(s.RoomBytes)
		if s.State == client.StoreUnreachable {
			left = "-"
		}
		rows = append(rows, []string{
			s.Name, string(s.State), size(s.UsedBytes), left,
			relative(s.LastListed, now), oldestCheck(s, now), money(s.MonthlyCost),
		})
		if s.Reason != "" {
			reasons = append(reasons, s.Name+": "+s.Reason)
		}
	}
	if status.MonthlyCost > 0 {
		rows = append(rows, []string{"total", "", "", "", "", "", money(status.MonthlyCost)})
	}
	p.table(rows)
	for _, reason := range reasons {
		p.line("  %s", reason)
	}
}

func oldestCheck(s client.StoreStatus, now time.Time) string {
	switch {
	case s.Sampled:
		return "sampled"
	case s.Overdue:
		return relative(s.OldestVerified, now) + ", overdue"
	case s.OldestVerified.IsZero():
		return "-"
	}
	return relative(s.OldestVerified, now)
}
