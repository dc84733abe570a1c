package main

import "github.com/gems-archive/gems/client"

// The exit codes that scripts rely on.
const (
	exitOK          = 0
	exitFailed      = 1
	exitUsage       = 2
	exitDegraded    = 3
	exitUnavailable = 4
)

const exitCodeHelp = `Exit codes, where several apply in the order 2, 1, 4, 3:
  0  done; for status, audit and repair, every file meets its rule
  1  failed, wholly or for the files that are named
  2  bad usage or configuration
  3  all data is readable, but some is below its rule
  4  some data cannot be read or rebuilt now`

// outcome holds everything that a command found wrong.
type outcome struct {
	badUsage, failed, unavailable, degraded bool
}

func outcomeOf(health client.Health) outcome {
	return outcome{unavailable: health.UnavailableFiles > 0 || health.Incomplete != "", degraded: health.DegradedFiles > 0}
}

func (o outcome) exitCode() int {
	switch {
	case o.badUsage:
		return exitUsage
	case o.failed:
		return exitFailed
	case o.unavailable:
		return exitUnavailable
	case o.degraded:
		return exitDegraded
	}
	return exitOK
}
