package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

func (a *app) routeCommands() []*cobra.Command {
	return []*cobra.Command{a.estimateCommand(), a.replicateCommand(), a.releaseCommand()}
}

// sitesFlag makes a command take one path, and sites as "--flag a b", "--flag a,b" or repeated.
func sitesFlag(cmd *cobra.Command, flag, usage string, required bool) func(args []string) (client.EstimateRequest, error) {
	var sites []string
	// argsBefore is how many arguments came before the flag's first use.
	argsBefore := 0
	cmd.Flags().Func(flag, usage+"; more may follow, with spaces or commas", func(text string) error {
		if sites == nil {
			argsBefore = cmd.Flags().NArg()
		}
		sites = append(sites, strings.Split(text, ",")...)
		return nil
	})
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case sites == nil && required:
			return fmt.Errorf("name a site with --%s", flag)
		case sites == nil || len(args) == 0:
			return takes(1, 1)(cmd, args)
		case argsBefore > 1:
			return takes(1, 1)(cmd, args[:argsBefore])
		}
		return nil
	}
	return func(args []string) (client.EstimateRequest, error) {
		at := 0
		if argsBefore == 0 {
			at = len(args) - 1
		}
		all := slices.Clone(sites)
		for i, arg := range args {
			if i != at {
				all = append(all, strings.Split(arg, ",")...)
			}
		}
		for i, site := range all {
			all[i] = strings.TrimSpace(site)
		}
		if all = slices.DeleteFunc(all, func(site string) bool { return site == "" }); sites != nil && len(all) == 0 {
			return client.EstimateRequest{}, usagef("--%s names no site", flag)
		}
		path, err := client.CleanPath(args[at])
		return client.EstimateRequest{Path: path, Sites: all}, err
	}
}

// duration is span for times that may be short.
func duration(seconds float64) string {
	if seconds < 20 {
		return fmt.Sprintf("%.2f seconds", seconds)
	}
	return span(seconds)
}

func expected(q client.Quote) string { return tense(q.Guessed, "", "~") + duration(q.Seconds) }

// price keeps enough digits to tell small sums apart.
func price(money float64) string {
	digits := 2
	for scaled := money; scaled > 0 && scaled < 1 && digits < 12; scaled *= 10 {
		digits++
	}
	return strconv.FormatFloat(money, 'f', digits, 64)
}

func evictedNote(files int64) string {
	return "Left out: " + count(files, "evicted file") + ", with no bytes to send; `gemsctl pin` stores such files again."
}
