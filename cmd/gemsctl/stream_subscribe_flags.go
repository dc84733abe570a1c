package main

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

func (a *app) parseStart(text string) (client.Start, error) {
	switch strings.ToLower(text) {
	case "now":
		return client.Start{}, nil
	case "start":
		return client.Start{Kind: client.FromStart}, nil
	}
	if position, err := strconv.ParseInt(text, 10, 64); err == nil && position >= 0 {
		return client.Start{Kind: client.FromPosition, Position: position}, nil
	}
	at, err := parseTime(text, a.now(), ago)
	if err != nil {
		return client.Start{}, fmt.Errorf("it is not start, now or a position from 0, and as a time: %w", err)
	}
	return client.Start{Kind: client.FromTime, Time: at}, nil
}

// parseShare takes 0.3 and 30%. A bare 30 is refused, since 1 would then have two meanings.
func parseShare(text string) (float64, error) {
	number, percent := strings.CutSuffix(strings.TrimSpace(text), "%")
	share, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if percent {
		share /= 100
	}
	if err == nil && 0 <= share && share <= 1 {
		return share, nil
	}
	return 0, errors.New("write a share from 0 to 1, such as 0.3 or 30%")
}

func viewFlags(cmd *cobra.Command, v *client.View) {
	list := func(into *[]string, flag, usage string) {
		cmd.Flags().Func(flag, usage, func(text string) error {
			for part := range strings.SplitSeq(text, ",") {
				*into = append(*into, strings.TrimSpace(part))
			}
			return nil
		})
	}
	expression := func(into *string, flag, usage string) {
		cmd.Flags().Func(flag, usage, func(text string) error {
			if *into != "" {
				return errors.New("give it once, and join the tests with && or ||")
			}
			if *into = text; strings.TrimSpace(text) == "" {
				return errors.New("it is empty; write a test such as 'T > 300', or leave it out")
			}
			return nil
		})
	}
	expression(&v.Where, "where", "take only the records for which `EXPR` holds, in the language of match")
	list(&v.Fields, "fields", "keep only these `FIELDS`, such as time,T,sensor.id")
	parsedFlag(cmd, (*time.Duration)(&v.Every), "every", "take only the first record of each `DURATION`", parsePeriod)
	parsedFlag(cmd, (*time.Duration)(&v.Window), "window", "replace the records of each `DURATION` by their count and aggregates", parsePeriod)
	list(&v.Aggregates, "aggregate", "a window's `LIST` such as 'mean(T),max(T)', of count, sum, mean, min, max, stddev, first and last")
	expression(&v.Having, "having", "take only the windows for which `EXPR` holds, such as 'mean_T > 300'")
}

// checkNotEmpty catches a shell variable that was never set.
func checkNotEmpty(cmd *cobra.Command, flags ...string) error {
	for _, flag := range flags {
		if f := cmd.Flags().Lookup(flag); f.Changed && f.Value.String() == "" {
			return usagef("--%s is empty; give it a value, or leave it out", flag)
		}
	}
	return nil
}

// qualityFlags is a client.Quality as subscribe takes it.
type qualityFlags struct {
	cmd *cobra.Command
	client.Quality
	detector, reducer, tools string
}

func (f *qualityFlags) define(cmd *cobra.Command) {
	f.cmd = cmd
	parsedFlag(cmd, (*time.Duration)(&f.Latency), "latency", "have each record within `DURATION` of when the stream took it, or be told", parsePeriod)
	parsedFlag(cmd, &f.MinArriving, "min-arriving", "the least `SHARE` of the records that must arrive (default 100%, or 0 with a detector)", parseShare)
	parsedFlag(cmd, &f.MinWhole, "min-whole", "the least `SHARE` of those that must arrive whole (default 0)", parseShare)
	cmd.Flags().StringVar(&f.detector, "detector", "", "a shell `COMMAND` that reads a record, and prints 1 if it is interesting and 0 if not")
	cmd.Flags().StringVar(&f.reducer, "reducer", "", "a shell `COMMAND` that reads a record, and prints a smaller one")
	cmd.Flags().StringVar((*string)(&f.Mode), "mode", "", "the `MODE`: drop the uninteresting, reduce when late, or mixed (default: by the commands given)")
	cmd.Flags().StringVar(&f.tools, "tools", "", "the commands' program, unpacked environment or image at `PATH` in the archive")
}

// take returns nil if no quality was asked for.
func (f *qualityFlags) take() (_ *client.Quality, err error) {
	if f.Latency == 0 {
		for _, flag := range []string{"min-arriving", "min-whole", "detector", "reducer", "mode", "tools"} {
			if f.cmd.Flags().Changed(flag) {
				return nil, usagef("--%s goes with a latency bound; add one, as in --latency 2s", flag)
			}
		}
		return nil, nil
	}
	if f.detector != "" {
		f.Detector = []string{"sh", "-c", f.detector}
	}
	if f.reducer != "" {
		f.Reducer = []string{"sh", "-c", f.reducer}
	}
	if f.detector == "" && !f.cmd.Flags().Changed("min-arriving") {
		f.MinArriving = 1
	}
	f.Tools, err = client.CleanPath(f.tools)
	return &f.Quality, cmp.Or(err, checkNotEmpty(f.cmd, "detector", "reducer"), f.Validate())
}
