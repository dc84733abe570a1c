//go:build linux

package main

import (
	"context"
	"os/exec"
	"slices"
)

// s5cmd keeps a plain copy of the tree in each bucket. It can neither hash an
// object nor copy between servers, so it sits out verify and repair.
type s5cmd struct{ *workspace }

func (s s5cmd) command(ctx context.Context, store place, args ...string) *exec.Cmd {
	b := store.(bucket)
	return command(ctx, s.home, b.awsEnv(), "s5cmd", slices.Concat([]string{"--endpoint-url", b.url, "--numworkers=32"}, args)...)
}

func s3URL(store place, name string) string { return "s3://" + store.(bucket).name + "/" + name }

func (s s5cmd) start(context.Context) error { return nil }
func (s s5cmd) stop() error                 { return nil }
func (s s5cmd) dataFolder() string          { return "" }

func (s s5cmd) actions() map[task]action {
	upload := func(verb string) action {
		return action{run: func(ctx context.Context) error {
			return together(s.stores, func(store place) error {
				return run(s.command(ctx, store, "--log=error", verb, s.data.root+"/", s3URL(store, "")))
			})
		}}
	}
	download := func(name, to string) action {
		return action{run: func(ctx context.Context) error {
			return run(s.command(ctx, s.stores[0], "--log=error", "cp", s3URL(s.stores[0], name), to))
		}}
	}
	return map[task]action{
		taskPut:      upload("cp"),
		taskPutAgain: upload("sync"),
		taskAudit:    {run: s.audit},
		taskGet:      download("*", s.restored()+"/"),
		taskGetOne:   download(s.data.sample().path, s.fetched()),
	}
}

func (s s5cmd) audit(ctx context.Context) error {
	return together(s.stores, func(store place) error {
		return s.expectLinePerFile(s.command(ctx, store, "ls", s3URL(store, "*")))
	})
}
