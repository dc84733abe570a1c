package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

// app is one run of gemsctl: its surroundings, its global flags and how it went.
type app struct {
	stdin        io.Reader
	out          *printer
	stderr       io.Writer
	canAsk       bool
	toTerminal   bool
	showProgress bool
	now          func() time.Time
	backend      backend

	configFlag string
	serverFlag string
	tokenFile  string
	json       bool

	// ownFolders are the state folder and the directory stores, once the archive is open.
	ownFolders []string

	// started is set once the command line is accepted; any error before is bad usage.
	started bool
	// answered is set once stdout holds the JSON document, so that no second one follows.
	answered bool
	outcome  outcome
}

// errorDocument is what --json prints for a command that fails outright.
type errorDocument struct {
	Error string      `json:"error"`
	Code  client.Code `json:"code"`
}

func describeError(err error) errorDocument {
	return errorDocument{Error: err.Error(), Code: client.CodeOf(err)}
}

// run executes one command line and returns the exit code.
func (a *app) run(ctx context.Context, args []string) int {
	root := a.rootCommand()
	root.SetOut(a.out.w)                      // for the answers to a shell that completes a word
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean os.Args
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err != nil && !a.started:
		// Parsing stops at the first bad flag, which may come before --json.
		a.json = a.json || asksForJSON(args)
		a.fail(usagef("%v; see `%s --help`", err, cmd.CommandPath()))
	case err != nil && ctx.Err() != nil:
		a.fail(errors.New("interrupted; run the same command again to continue"))
	case err != nil:
		a.fail(err)
	}
	if err := a.out.flush(); err != nil {
		a.answered = true
		a.fail(fmt.Errorf("write the output: %w", err))
	}
	return a.outcome.exitCode()
}

func asksForJSON(args []string) bool {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	return slices.Contains(args, "--json") || slices.Contains(args, "--json=true")
}

func (a *app) fail(err error) {
	a.outcome.failed = true
	a.outcome.badUsage = a.outcome.badUsage || client.CodeOf(err) == client.CodeUsage
	if a.json && !a.answered {
		a.out.document(describeError(err))
	}
	a.warnError(err)
}

func (a *app) warnError(err error) {
	prefix := "gemsctl: "
	for line := range strings.SplitSeq(strings.TrimSpace(err.Error()), "\n") {
		a.warn("%s%s", prefix, line)
		prefix = "  "
	}
}

// warn writes a line to stderr, after whatever stdout has been given so far.
func (a *app) warn(format string, args ...any) {
	_ = a.out.flush() // the printer keeps the error for run to report
	_, _ = fmt.Fprintln(a.stderr, plain(fmt.Sprintf(format, args...)))
}

// warnFiles names files on stderr, each with its reason, and counts the more
// that the report had no room for.
func (a *app) warnFiles(label string, files []client.FileError, more int64) {
	for _, f := range files {
		a.warn("%s: %s: %s", label, name(f.Path), f.Reason)
	}
	if more > 0 {
		a.warn("%s: %s more", label, number(more))
	}
}

// show prints a command's result: the document under --json, otherwise what text writes.
func (a *app) show(document any, text func(*printer)) {
	if !a.json {
		text(a.out)
		return
	}
	a.answered = true
	a.out.document(document)
}

// confirm asks on the terminal. Anything but yes is no.
func (a *app) confirm(ctx context.Context, question string) bool {
	_, _ = fmt.Fprintf(a.stderr, "%s [y/N] ", question)
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(a.stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}

// action adapts a command's body to cobra.
func (a *app) action(body func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		a.started = true
		return body(cmd.Context(), args)
	}
}

func usagef(format string, args ...any) error {
	return client.Errorf(client.CodeUsage, format, args...)
}

// asUsage gives err the exit code of bad usage or configuration.
func asUsage(err error) error {
	if err == nil {
		return nil
	}
	return usagef("%v", err)
}
