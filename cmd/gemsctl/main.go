// Command gemsctl is gems' command line. It parses flags, calls a client.Service
// (gemsd if it runs, otherwise an engine in this process) and prints the answer.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/term"
)

func main() {
	actAsLauncher()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal lets the command commit what it has; a second one kills it.
	context.AfterFunc(ctx, stop)
	a := &app{
		stdin:        os.Stdin,
		out:          newPrinter(os.Stdout),
		stderr:       os.Stderr,
		canAsk:       term.IsTerminal(int(os.Stdin.Fd())),
		toTerminal:   term.IsTerminal(int(os.Stdout.Fd())),
		showProgress: term.IsTerminal(int(os.Stderr.Fd())),
		now:          time.Now,
		backend:      realBackend,
	}
	os.Exit(a.run(ctx, os.Args[1:]))
}
