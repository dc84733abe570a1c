package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

func (a *app) linkCommands() []*cobra.Command {
	var probe bool
	cmd := &cobra.Command{
		Use:   "links",
		Short: "Show the speed of the hosts, and of the links between them",
		Long: `Show what gemsd has measured of each host and link, from real transfers and from
probes of idle links. It probes a link that has a price only with --probe, or if
the site that pays has "probe: true".`,
		Example: "  gemsctl links\n  gemsctl links --probe",
		Args:    takes(0, 0),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			links, err := ask(ctx, a, reading, func(ctx context.Context, svc client.Service, progress client.ProgressFunc) (client.LinkMap, error) {
				if probe {
					return svc.ProbeLinks(ctx, progress)
				}
				return svc.Links(ctx)
			})
			if err != nil {
				return err
			}
			a.show(links, func(p *printer) { printLinks(p, links, a.now()) })
			return nil
		}),
	}
	cmd.Flags().BoolVar(&probe, "probe", false, "first measure every idle link, even if that costs money")
	return []*cobra.Command{cmd}
}

func printLinks(p *printer, m client.LinkMap, now time.Time) {
	if len(m.Hosts) == 0 {
		p.line("There are no nodes, so copies go through the control host. `gemsctl node add` invites one.")
		return
	}
	rows := [][]string{{"HOST", "SITE", "STATE", "DISK", "LOAD", "FREE MEMORY", "UPLINK", "DOWNLINK"}}
	for _, h := range m.Hosts {
		load, memory := "-", "-"
		if h.Load != nil && h.FreeMemory != nil {
			load, memory = fmt.Sprintf("%.0f%%", 100*h.Load.Mean), size(int64(h.FreeMemory.Mean))
		}
		rows = append(rows, []string{h.Name, h.Site, string(h.State), measuredSpeed(h.Disk), load, memory, measuredSpeed(h.Uplink), measuredSpeed(h.Downlink)})
	}
	p.table(rows)
	printLinkTable(p, "FROM", "TO", m.Links, now)
	printLinkTable(p, "FROM SITE", "TO SITE", m.Trunks, now)
	p.blank()
	p.line("Probes have used %s of their %s a day.", size(m.ProbedBytes), size(m.ProbeBudget))
	p.list("Notes", m.Notes)
}

func printLinkTable(p *printer, from, to string, links []client.Link, now time.Time) {
	if len(links) == 0 {
		return
	}
	rows := [][]string{{from, to, "SPEED", "PER GB", "MEASURED"}}
	for _, l := range links {
		price, measured := "-", "used, but never filled"
		if l.Egress > 0 {
			price = fmt.Sprint(l.Egress)
		}
		if l.Down {
			measured = "down"
		} else if l.Speed != nil {
			measured = relative(l.Speed.Measured, now)
		}
		rows = append(rows, []string{l.From, l.To, measuredSpeed(l.Speed), price, measured})
	}
	p.blank()
	p.table(rows)
}

func measuredSpeed(m *client.Measure) string {
	if m == nil || m.Mean <= 0 {
		return "-"
	}
	return fmt.Sprintf("%s/s ±%.0f%%", size(int64(m.Mean)), 100*m.Deviation/m.Mean)
}
