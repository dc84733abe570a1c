package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

func (a *app) lsCommand() *cobra.Command {
	var req client.ListRequest
	cmd := &cobra.Command{
		Use:   "ls [PATH]",
		Short: "List files",
		Long: `List a file, or what a folder holds: state, copies, size, time and full path.
The time is when the file was modified; with --versions, when it was stored; with
--trash, when it was removed. --trash, --versions and --at list everything below PATH.`,
		Example: `  gemsctl ls raw
  gemsctl ls -r --json raw
  gemsctl ls --versions notes.txt`,
		Args: takes(0, 1),
		RunE: a.action(func(ctx context.Context, args []string) (err error) {
			if req.Path, err = optionalPath(args); err != nil {
				return err
			}
			return a.withService(ctx, reading, func(ctx context.Context, svc client.Service) error {
				return a.printFiles(req.Versions, func(cursor string) ([]client.File, string, error) {
					req.Cursor = cursor
					page, err := svc.List(ctx, req)
					return page.Files, page.Next, err
				})
			})
		}),
	}
	cmd.Flags().BoolVarP(&req.Recursive, "recursive", "r", false, "list every file below PATH, with no rows for folders")
	cmd.Flags().BoolVar(&req.Trash, "trash", false, "list what rm removed")
	cmd.Flags().BoolVar(&req.Versions, "versions", false, "list earlier versions too")
	a.timeFlag(cmd, &req.At, "at", "list the archive as it was at `TIME`", ago)
	cmd.MarkFlagsMutuallyExclusive("trash", "versions", "at")
	return cmd
}

// pager returns the page of files at a cursor, and the cursor of the next.
type pager func(cursor string) (files []client.File, next string, err error)

// eachFile holds one page at a time, and stops once nobody reads the output.
func (a *app) eachFile(pages pager, visit func(*client.File)) error {
	for cursor := ""; ; {
		files, next, err := pages(cursor)
		if err != nil {
			return err
		}
		for i := range files {
			visit(&files[i])
		}
		if cursor = next; next == "" || a.out.flush() != nil {
			return nil // run reports a failed write
		}
	}
}

// printFiles ends a JSON listing that breaks off with the error as its last element,
// so that the output is still one document and cannot pass for a whole listing.
func (a *app) printFiles(versions bool, pages pager) error {
	if !a.json {
		return a.eachFile(pages, func(f *client.File) { printFile(a.out, f, versions) })
	}
	list := jsonList{p: a.out}
	err := a.eachFile(pages, func(f *client.File) { list.add(f) })
	if err != nil {
		if !list.begun {
			return err
		}
		list.add(describeError(err))
	}
	list.end()
	a.answered = true
	return err
}

func printFile(p *printer, f *client.File, versions bool) {
	state, copies, bytes, when, path := string(f.State), fmt.Sprintf("%d×", f.Copies), size(f.Size), f.MTime, name(f.Path)
	switch f.Kind {
	case client.KindFolder:
		state, copies, bytes, path = "folder", "-", "-", path+"/"
	case client.KindLink:
		bytes, path = "link", path+" -> "+name(f.Target)
	}
	if versions && !f.Added.IsZero() {
		// Rounded up, so that `get --at` with the time shown finds this version.
		when = f.Added.Add(time.Second - 1).Truncate(time.Second)
	}
	if f.Pinned {
		path += "  (pinned)"
	}
	switch f.Shelf {
	case client.Trash:
		when, path = f.Retired, fmt.Sprintf("%s  (in the trash until %s)", path, stamp(f.Expires))
	case client.Version:
		path = fmt.Sprintf("%s  (replaced; kept until %s)", path, stamp(f.Expires))
	}
	p.line("%-11s %3s %8s  %-19s  %s", state, copies, bytes, stamp(when), path)
}

func (a *app) whereCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "where PATH",
		Short: "Show the blobs and stores that hold a file",
		Long: `Show how a file is read: the ranges of blobs that make it up, in order, and for
each blob the stores in the order in which they are tried. For a file that has a
recipe, the steps that rebuild it follow.`,
		Example: "  gemsctl where raw/run42/frames.h5",
		Args:    takes(1, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			path, err := client.CleanPath(args[0])
			if err != nil {
				return err
			}
			plan, err := call(ctx, a, reading, client.Service.Where, client.WhereRequest{Path: path})
			if err != nil {
				return err
			}
			a.show(plan, func(p *printer) { printRetrieval(p, plan, a.now()) })
			return nil
		}),
	}
}

func printRetrieval(p *printer, plan client.Retrieval, now time.Time) {
	p.line("%s: %s, %s, rule %s", name(plan.Path), size(plan.Size), plan.State, plan.Rule)
	if len(plan.Extents) == 0 && plan.Size == 0 {
		p.line("This %s has no bytes in any blob; the journal on the stores records it.", plan.Kind)
		return
	}
	p.line("sha256 %s", plan.SHA256)
	none := "no store holds a copy"
	if plan.Unread != "" {
		none = "no copy has been found yet"
		p.line("%s", plan.Unread)
	}
	for _, extent := range plan.Extents {
		p.blank()
		p.line("blob %s, offset %d, length %d", extent.Blob, extent.Offset, extent.Length)
		var rows [][]string
		for _, c := range extent.Stores {
			rows = append(rows, []string{"  " + c.Store, c.State, "verified " + relative(c.Verified, now), c.URL})
		}
		if len(rows) == 0 {
			p.line("  %s", none)
		}
		p.table(rows)
	}
	if plan.Rebuild != nil {
		printRebuild(p, plan.Rebuild)
	}
}

func printRebuild(p *printer, rebuild *client.Rebuild) {
	p.blank()
	p.line("rebuild in %s; the expected wait is %s", count(len(rebuild.Recipes), "step"), wait(rebuild.WaitSeconds))
	for i, r := range rebuild.Recipes {
		p.line("  %d. %s", i+1, commandLine(r.Command))
		for key, value := range r.Meta.Pairs() {
			p.line("     with   %s", commandLine([]string{key + "=" + value}))
		}
		for _, pin := range r.Pins {
			p.line("     reads  %s", name(pin.Path))
		}
		for _, output := range r.Outputs {
			p.line("     writes %s", name(output))
		}
		if !r.Approved {
			p.line("     waits for `gemsctl approve`")
		}
	}
	p.line("  the file is then at %s", name(rebuild.Output))
}
