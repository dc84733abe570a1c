package access

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gems-archive/gems/client"
)

// List implements client.Service. A folder above the caller's paths seems to hold only those.
func (g *Guard) List(ctx context.Context, req client.ListRequest) (client.ListPage, error) {
	c := g.caller(ctx)
	if c.read.covers(req.Path) {
		return pass(ctx, c, nil, g.archive.List, req)
	}
	return pass(ctx, c, c.mayBrowse(req.Path), func(ctx context.Context, req client.ListRequest) (client.ListPage, error) {
		if !req.Recursive && !req.Trash && !req.Versions && req.At.IsZero() {
			return g.waysTo(ctx, c.read.within(req.Path), req.Path)
		}
		return g.listParts(ctx, c.read.within(req.Path), req)
	}, req)
}

// waysTo lists the children of a folder that are parts, or lead to one that exists.
func (g *Guard) waysTo(ctx context.Context, parts scope, folder client.Path) (client.ListPage, error) {
	rows := []client.File{}
	for _, part := range parts {
		first, exists, err := g.firstAt(ctx, part)
		if err != nil {
			return client.ListPage{}, err
		}
		rel, _ := part.Below(folder)
		name, _, _ := strings.Cut(string(rel), "/")
		child := folder.Join(client.Path(name))
		if first.Path != child {
			first = client.File{FileInfo: client.FileInfo{Path: child, Kind: client.KindFolder}, State: client.Healthy}
		}
		if exists && (len(rows) == 0 || rows[len(rows)-1].Path != child) {
			rows = append(rows, first)
		}
	}
	if len(rows) == 0 && folder != "" {
		return client.ListPage{}, notFound(folder)
	}
	slices.SortFunc(rows, func(a, b client.File) int { return cmp.Compare(a.Path, b.Path) })
	return client.ListPage{Files: rows}, nil
}

// firstAt finds the first live record at or below a path.
func (g *Guard) firstAt(ctx context.Context, path client.Path) (first client.File, exists bool, err error) {
	page, err := g.archive.List(ctx, client.ListRequest{Path: path, Recursive: true, Folders: true, Limit: 1})
	if len(page.Files) == 0 {
		return first, false, unlessNotFound(err)
	}
	return page.Files[0], true, err
}

func unlessNotFound(err error) error {
	if client.CodeOf(err) == client.CodeNotFound {
		return nil
	}
	return err
}

func (g *Guard) listParts(ctx context.Context, parts scope, req client.ListRequest) (page client.ListPage, err error) {
	list := func(part client.Path, cursor string, limit int) (client.ListPage, error) {
		narrowed := req
		narrowed.Path, narrowed.Cursor, narrowed.Limit = part, cursor, limit
		return g.archive.List(ctx, narrowed)
	}
	page.Files, page.Next, err = across(req.Path, parts, req.Cursor, func(part client.Path, cursor string) ([]client.File, string, error) {
		page, err := list(part, cursor, req.Limit)
		return page.Files, page.Next, err
	})
	for i := 0; i < len(parts) && err == nil && req.Folders && req.Cursor == ""; i++ {
		var first client.ListPage
		first, err = list(parts[i], "", 1)
		page.TotalBytes, err = page.TotalBytes+first.TotalBytes, unlessNotFound(err)
	}
	return page, err
}

// across pages through the parts of a folder, one after the other. Its cursor is
// the number of a part, a colon, and that part's own cursor.
func across(folder client.Path, parts scope, cursor string, page func(part client.Path, cursor string) ([]client.File, string, error)) (files []client.File, next string, err error) {
	number, inner, _ := strings.Cut(cmp.Or(cursor, "0"), ":")
	at, err := strconv.Atoi(number)
	if err != nil || at < 0 || at >= len(parts) {
		return nil, "", client.Errorf(client.CodeUsage, "the cursor is not one that the page before gave")
	}
	found := cursor != "" || folder == ""
	for ; at < len(parts); at, inner = at+1, "" {
		files, next, err = page(parts[at], inner)
		switch found = found || err == nil; {
		case unlessNotFound(err) != nil:
			return nil, "", err
		case next != "":
			return files, fmt.Sprint(at, ":", next), nil
		case len(files) > 0 && at+1 < len(parts):
			return files, fmt.Sprint(at+1, ":"), nil
		}
	}
	if !found {
		return nil, "", notFound(folder)
	}
	return append([]client.File{}, files...), "", nil
}

// Match implements client.Service.
func (g *Guard) Match(ctx context.Context, req client.MatchRequest) (client.MatchPage, error) {
	c := g.caller(ctx)
	if !c.limited() {
		return pass(ctx, c, nil, g.archive.Match, req)
	}
	// The notes are left out: they quote keys and values from the whole archive.
	return pass(ctx, c, c.mayBrowse(req.Path), func(ctx context.Context, req client.MatchRequest) (page client.MatchPage, err error) {
		page.Files, page.Next, err = across(req.Path, c.read.within(req.Path), req.Cursor, func(part client.Path, cursor string) ([]client.File, string, error) {
			narrowed := req
			narrowed.Path, narrowed.Cursor = part, cursor
			page, err := g.archive.Match(ctx, narrowed)
			return page.Files, page.Next, err
		})
		return page, err
	}, req)
}
