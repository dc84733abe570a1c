package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

// doctorLimit is for a daemon that hangs. The checks themselves end sooner.
const doctorLimit = 90 * time.Second

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check the configuration and every store, and say how to fix what is wrong",
		Long: `Check the configuration, keys and pools, and each store's identity, rights, clock,
durability, space and speed. It works before init. It writes a probe of up to
4 MiB to each store that is new or has the right marker, and removes it again.
If gemsd runs, it makes the checks, with its own rights.
It exits 2 for a bad configuration, 1 for any other fault, and 0 for warnings.`,
		Example: "  gemsctl doctor",
		Args:    takes(0, 0),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			report, err := a.examine(ctx)
			if err != nil {
				return err
			}
			for _, f := range report.Findings {
				if f.Severity == client.SeverityFault {
					a.outcome.failed = true
					a.outcome.badUsage = a.outcome.badUsage || f.Topic == client.TopicConfiguration
				}
			}
			a.show(report, func(p *printer) { printDoctor(p, report) })
			return nil
		}),
	}
}

// examine prefers the daemon, whose rights and credentials are the ones that count.
func (a *app) examine(ctx context.Context) (client.DoctorReport, error) {
	only := func(topic client.Topic, message string) (client.DoctorReport, error) {
		return client.DoctorReport{Findings: []client.Diagnosis{client.Diagnose(client.SeverityFault, topic, "", message)}}, ctx.Err()
	}
	if a.server() != "" {
		return ask(ctx, a, reading, func(ctx context.Context, svc client.Service, _ client.ProgressFunc) (client.DoctorReport, error) {
			return svc.Doctor(ctx)
		})
	}
	cfg, err := a.loadConfig()
	if err != nil {
		return only(client.TopicConfiguration, err.Error())
	}
	limited, cancel := context.WithTimeout(client.WithCaller(ctx, userName()), doctorLimit)
	defer cancel()
	var report client.DoctorReport
	daemon, err := a.backend.dial(limited, cfg.Socket())
	if errors.Is(err, client.ErrNoDaemon) {
		return doctorAlone(ctx, cfg)
	} else if err == nil {
		report, err = daemon.Doctor(limited)
		err = errors.Join(err, daemon.Close())
	}
	switch {
	case err == nil:
		return report, nil
	case limited.Err() != nil:
		return only(client.TopicArchive, "gemsd gave no answer in "+doctorLimit.String()+"; read its log, and restart it")
	}
	return only(client.TopicArchive, err.Error())
}

func printDoctor(p *printer, report client.DoctorReport) {
	rows := [][]string{{"STORE", "PROBE", "FREE", "WRITE", "READ"}}
	for _, s := range report.Stores {
		row := []string{s.Name, "-", "-", "-", "-"}
		if s.Probed {
			row[1] = "ok"
		}
		if s.FreeBytes >= 0 {
			row[2] = size(s.FreeBytes)
		}
		if s.WriteBytesPerSecond > 0 {
			row[3], row[4] = size(s.WriteBytesPerSecond)+"/s", size(s.ReadBytesPerSecond)+"/s"
		}
		rows = append(rows, row)
	}
	if len(report.Stores) > 0 {
		p.table(rows)
		p.blank()
	}
	counts := map[client.Severity]int{}
	for _, f := range report.Findings {
		counts[f.Severity]++
		if f.Subject != "" {
			f.Problem = f.Subject + ": " + f.Problem
		}
		p.line("%s (%s): %s", f.Severity, f.Topic, f.Problem)
		p.line("  fix: %s", f.Fix)
	}
	if len(report.Findings) > 0 {
		p.blank()
	}
	p.line("%s, %s.", count(counts[client.SeverityFault], "fault"), count(counts[client.SeverityWarning], "warning"))
}
