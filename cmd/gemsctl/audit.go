package main

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

func (a *app) auditCommand() *cobra.Command {
	var req client.AuditRequest
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Look for missing and damaged copies",
		Long: `Compare every store's listing with the catalog. --verify also rereads every copy,
which finds damage that leaves the size unchanged. A store with an egress price is
only sampled, unless --store names it or --priced is given. Exits as status would.`,
		Example: `  gemsctl audit
  gemsctl audit --verify --store nas`,
		Args: takes(0, 0),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			report, err := callAndAlert(ctx, a, client.Service.Audit, req)
			if err != nil {
				return err
			}
			a.outcome = outcomeOf(report.Health)
			a.show(report, func(p *printer) { printAudit(p, report) })
			return nil
		}),
	}
	cmd.Flags().BoolVar(&req.Verify, "verify", false, "reread every copy and check its hash")
	cmd.Flags().StringVar(&req.Store, "store", "", "audit only the store called `NAME`")
	cmd.Flags().BoolVar(&req.Priced, "priced", false, "with --verify, reread in full the stores that charge for it")
	return cmd
}

func printAudit(p *printer, report client.AuditReport) {
	rows := [][]string{{"STORE", "CHECKED", "REREAD", "MISSING", "CORRUPT", "UNREACHABLE", "UNKNOWN"}}
	var notes []string
	for _, s := range report.Stores {
		rows = append(rows, []string{
			s.Name, humanize.Comma(s.Checked), size(s.VerifiedBytes - s.RemoteBytes), humanize.Comma(s.Missing),
			humanize.Comma(s.Corrupt), humanize.Comma(s.Unreachable), humanize.Comma(s.Unknown),
		})
		if s.Error != "" {
			notes = append(notes, s.Name+": "+s.Error)
		}
		if s.RemoteBytes > 0 {
			notes = append(notes, s.Name+": hashed another "+size(s.RemoteBytes)+" itself, which did not cross the network")
		}
		if s.FalseHashes {
			notes = append(notes, s.Name+": once gave a false hash, so all its copies are reread")
		}
		if s.Cold > 0 {
			notes = append(notes, fmt.Sprintf("%s: %s in cold storage, which count, but cannot be verified until restored", s.Name, count(s.Cold, "copy")))
		}
		if s.Sampled {
			notes = append(notes, s.Name+": only sampled, as reading it costs money; --priced rereads it all")
		}
		for _, unknown := range s.UnknownNames {
			notes = append(notes, fmt.Sprintf("%s: %s is unknown and is left alone", s.Name, name(unknown)))
		}
	}
	if report.RestoredFiles > 0 {
		notes = append(notes, "Stored "+count(report.RestoredFiles, "evicted file")+" again, because a host program that makes them has changed.")
	}
	for _, f := range report.Stranded {
		notes = append(notes, name(f.Path)+" is evicted, and "+f.Reason)
	}
	p.table(rows)
	p.list("Notes", notes)
	p.blank()
	p.line("%s", verdict(report.Health))
	if report.Missing+report.Corrupt+report.DegradedFiles+report.UnavailableFiles > 0 {
		p.line("`gemsctl problems` has the details; `gemsctl repair` mends what it can, as gemsd does by itself.")
	}
}

func copiesMade(report client.RepairReport) string {
	data := fmt.Sprintf("%s (%s of data)", count(report.Copies-report.JournalCopies, "copy"), size(report.CopiedBytes))
	entries := count(report.JournalCopies, "copy") + " of journal entries"
	switch report.JournalCopies {
	case 0:
		return data
	case report.Copies:
		return entries
	}
	return data + ", and " + entries
}

func (a *app) repairCommand() *cobra.Command {
	var req client.RepairRequest
	cmd := &cobra.Command{
		Use:   "repair",
		Short: "Make the copies that are lacking",
		Long: `Work through the known problems, worst first, and return when nothing more can be
done now. "audit" finds new ones, and so does --audit. Exits as status would.`,
		Example: `  gemsctl repair
  gemsctl repair --audit
  gemsctl repair --now --limit 500GB
  gemsctl repair pause`,
		Args: knownSubcommand,
		RunE: a.action(func(ctx context.Context, _ []string) error {
			report, err := callAndAlert(ctx, a, client.Service.Repair, req)
			if err != nil {
				return err
			}
			a.outcome = outcomeOf(report.Health)
			a.show(report, func(p *printer) {
				p.line("Made %s.", copiesMade(report))
				if report.RebuiltFiles > 0 {
					p.line("Rebuilt %s from recipes.", count(report.RebuiltFiles, "file"))
				}
				for _, f := range report.NotRebuilt {
					p.line("%s: %s", name(f.Path), f.Reason)
				}
				if report.Failures > 0 {
					p.line("%s failed.", count(report.Failures, "attempt"))
				}
				p.line("%s", verdict(report.Health))
				if len(report.Remaining) > 0 {
					p.blank()
					printProblems(p, report.Remaining, a.now())
				}
			})
			return nil
		}),
	}
	cmd.Flags().BoolVar(&req.Now, "now", false, "do not wait for unreachable stores to return, a window to open or repair.gems.threshold")
	cmd.Flags().BoolVar(&req.Audit, "audit", false, "first look for missing copies, as audit does")
	parsedFlag(cmd, &req.Limit, "limit", "start copies until `SIZE` is under way, and finish those", parseLimit)
	cmd.AddCommand(
		a.steerCommand(client.PauseRepairs, &cobra.Command{
			Use:   "pause",
			Short: "Stop all repairs until they are resumed",
			Long: `Stop all repairs, even those that are running, until "repair resume". The pause
outlasts a restart. Audits, put and get go on.`,
			Example: "  gemsctl repair pause",
			Args:    takes(0, 0),
		}),
		a.steerCommand(client.ResumeRepairs, &cobra.Command{
			Use:     "resume",
			Short:   "Let repairs run again",
			Example: "  gemsctl repair resume",
			Args:    takes(0, 0),
		}))
	return cmd
}
