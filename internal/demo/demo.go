// Package demo shows gems at work. On scratch stores, and with the real code, it
// stores a folder, does damage, repairs it and compares what comes back.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
)

// Archive is an open archive.
type Archive interface {
	client.Service
	io.Closer
}

// Options say what to store and how to reach the engine.
type Options struct {
	// Folder is only read. Its .git is left out.
	Folder string
	// Open creates the archive that the demo's own configuration describes.
	Open func(context.Context, *config.Config) (Archive, error)
	// Narrate hears of each step as it ends.
	Narrate func(Step)
}

// Step is one thing that the demo did.
type Step struct {
	Name    string  `json:"name"`
	Result  string  `json:"result"`
	Seconds float64 `json:"seconds"`
}

// Report holds the figures of a demo that succeeded.
type Report struct {
	Folder client.Path `json:"folder"`
	Files  int64       `json:"files"`
	Bytes  int64       `json:"bytes"`
	// LeftOut names what could not be stored, such as sockets and unreadable files.
	LeftOut         []client.FileError `json:"left_out,omitempty"`
	DestroyedCopies int64              `json:"destroyed_copies"`
	Corrupt         int64              `json:"corrupt"`
	CopiedBytes     int64              `json:"copied_bytes"`
	Identical       bool               `json:"identical"`
	Steps           []Step             `json:"steps"`
}

// Run plays the demo in a temporary folder, which it removes whatever happens.
// Damage that goes unnoticed or unrepaired is an error, as is any difference.
func Run(ctx context.Context, options Options) (report Report, err error) {
	source, err := survey(ctx, options.Folder)
	if err != nil {
		return Report{}, err
	}
	dir, err := os.MkdirTemp("", "gems-demo-")
	if err != nil {
		return Report{}, fmt.Errorf("make a scratch folder: %w; set TMPDIR to a folder that you can write to", err)
	}
	defer func() { err = errors.Join(err, removeAll(dir)) }()
	scratch, err := newScratch(dir)
	if err != nil {
		return Report{}, err
	}
	archive, err := options.Open(ctx, scratch.config)
	if err != nil {
		return Report{}, err
	}
	defer func() { err = errors.Join(err, archive.Close()) }()

	p := &play{source: source, scratch: scratch, archive: archive, report: Report{Folder: client.Path(source.root)}}
	for _, step := range p.steps() {
		began := time.Now()
		result, err := step.run(ctx)
		if err != nil {
			return Report{}, fmt.Errorf("the demo FAILED at %s: %w", step.name, err)
		}
		done := Step{Name: step.name, Result: result, Seconds: time.Since(began).Seconds()}
		p.report.Steps = append(p.report.Steps, done)
		options.Narrate(done)
	}
	return p.report, nil
}
