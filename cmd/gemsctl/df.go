package main

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

func (a *app) dfCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "df [PATH]",
		Short: "Show what takes the space, by store, rule and folder",
		Long: `Show what takes the space. Stores count every copy; rules and the folders in PATH
count each file once. Trash includes earlier versions. gc frees what is surplus or
reclaimable. Days left assume that a store keeps growing as it has lately.`,
		Example: "  gemsctl df raw",
		Args:    takes(0, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			path, err := optionalPath(args)
			if err != nil {
				return err
			}
			usage, err := call(ctx, a, reading, client.Service.Usage, client.UsageRequest{Path: path})
			if err != nil {
				return err
			}
			a.show(usage, func(p *printer) {
				printStoreUsage(p, usage.Stores)
				printUsageRows(p, "RULE", usage.Rules)
				printUsageRows(p, "FOLDER", usage.Folders)
			})
			return nil
		}),
	}
}

// tenYears is in days. A forecast beyond it means nothing.
const tenYears = 3650

func printStoreUsage(p *printer, stores []client.StoreUsage) {
	rows := [][]string{{"STORE", "USED", "LIVE", "TRASH", "SURPLUS", "RECLAIMABLE", "JOURNAL", "ROOM", "GROWTH/DAY", "DAYS LEFT"}}
	for _, s := range stores {
		daysLeft := "-"
		if s.DaysLeft != nil && *s.DaysLeft > tenYears {
			daysLeft = fmt.Sprint(">", tenYears)
		} else if s.DaysLeft != nil {
			daysLeft = fmt.Sprintf("%.0f", *s.DaysLeft)
		}
		rows = append(rows, []string{
			s.Name, size(s.UsedBytes), size(s.LiveBytes), size(s.TrashBytes), size(s.SurplusBytes),
			size(s.ReclaimableBytes), size(s.JournalBytes), room(s.RoomBytes), size(s.GrowthPerDay), daysLeft,
		})
	}
	p.table(rows)
}

func printUsageRows(p *printer, heading string, usage []client.UsageRow) {
	if len(usage) == 0 {
		return
	}
	rows := [][]string{{heading, "FILES", "LIVE", "TRASH", "SURPLUS", "RECLAIMABLE"}}
	for _, u := range usage {
		label := name(u.Name)
		if label == "" {
			label = "/"
		}
		rows = append(rows, []string{
			label, humanize.Comma(u.Files), size(u.LiveBytes), size(u.TrashBytes), size(u.SurplusBytes), size(u.ReclaimableBytes),
		})
	}
	p.blank()
	p.table(rows)
}
