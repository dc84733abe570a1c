// Package logging makes the log of gemsd and gemsnode.
package logging

import (
	"io"
	"os"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/term"
)

// New logs JSON to stderr, or plain lines if that is a terminal.
func New(stderr io.Writer) zerolog.Logger {
	out := stderr
	if file, ok := stderr.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		out = zerolog.ConsoleWriter{Out: stderr, TimeFormat: time.DateTime}
	}
	return zerolog.New(zerolog.SyncWriter(out)).Level(zerolog.InfoLevel).With().Timestamp().Logger()
}
