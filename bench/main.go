//go:build linux

// Bench measures gems beside rclone, restic, s5cmd, chirp and a bare loop, through the
// real programs, and checks every result. It runs on Linux, from inside the
// repository, and needs root to drop the page cache:
//
//	go run ./bench [--only NAME[,NAME]] [--case SUBSTRING] [--json]
//
// It exits 1 if something could not be measured or gave a wrong result, and 2 on
// bad usage. A missed goal is only reported.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	rows                 []row
	peers                []string
	match, dir, bin      string
	workflows, archive   string
	soakFor              time.Duration
	runs, shrink         int
	json, extra, verbose bool
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("bench: ")
	if len(os.Args) > 3 && os.Args[1] == launcherFlag {
		code, err := launch(os.Args[2], os.Args[3:])
		if err != nil {
			log.Fatal(err)
		}
		os.Exit(code)
	}
	opts, err := parseOptions(os.Args[1:])
	if err != nil {
		log.Print(err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := measure(ctx, opts); err != nil {
		log.Fatal(err)
	}
}

func parseOptions(args []string) (o options, err error) {
	var names []string
	for _, r := range allRows {
		names = append(names, r.Name)
	}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	usual := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == rowSoak })
	only := flags.String("only", strings.Join(usual, ","), "the `rows` to measure; soak runs only if it is named")
	flags.DurationVar(&o.soakFor, "for", time.Hour, "how long the soak runs")
	flags.StringVar(&o.match, "case", "", "run only the cases whose name has this `substring`, such as small-dir or s3")
	flags.BoolVar(&o.extra, "extra", false, "add Go's source tree, one 10 GiB file, and S3 with a round trip of 50 ms")
	flags.IntVar(&o.runs, "runs", 3, "take the median of `N` runs")
	flags.IntVar(&o.shrink, "shrink", 1, "divide the data by `N`, for a quick trial")
	peers := flags.String("peers", strings.Join(peerNames, ","), "the `peers` to run")
	noPeers := flags.Bool("no-peers", false, "run only gems and the floor")
	flags.StringVar(&o.dir, "dir", os.TempDir(), "the `folder` for scratch space, on the disk to measure")
	flags.StringVar(&o.bin, "bin", "", "take gemsctl, gemsd and gemsnode from this `folder` and do not build them")
	flags.StringVar(&o.workflows, "workflows", "", "also plan the workflows in this `folder`, against its optima.tsv")
	flags.Func("archive", "the `folder` in which scale leaves its archive, and commands finds it", func(folder string) (err error) {
		o.archive, err = filepath.Abs(folder)
		return err
	})
	flags.BoolVar(&o.json, "json", false, "print JSON, and the tables on stderr")
	flags.BoolVar(&o.verbose, "v", false, "print each run's time on stderr")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q; choose rows with --only", flags.Arg(0))
	}
	if o.runs < 1 || o.shrink < 1 {
		return o, errors.New("--runs and --shrink must be at least 1")
	}
	if o.soakFor < time.Minute {
		return o, errors.New("--for must be at least 1m")
	}
	chosen, err := choose("row", *only, names)
	if err != nil {
		return o, err
	}
	if !*noPeers {
		if o.peers, err = choose("peer", *peers, peerNames); err != nil {
			return o, err
		}
	}
	o.rows = slices.DeleteFunc(slices.Clone(allRows), func(r row) bool { return !slices.Contains(chosen, r.Name) })
	if len((&bench{options: o}).plan()) == 0 {
		return o, fmt.Errorf("no case of these rows has %q in its name; try small-dir, large-s3, or --extra", o.match)
	}
	return o, nil
}

// choose splits a list of names, all of which must be known.
func choose(kind, list string, known []string) ([]string, error) {
	chosen := strings.Split(list, ",")
	for _, name := range chosen {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no %s %q; choose from %s", kind, name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}
