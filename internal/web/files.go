package web

import (
	"cmp"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/present"
)

const filesPerPage = 100

// listing is one page of a folder, or of a search below it.
type listing struct {
	Path   client.Path
	Expr   string
	Files  []client.File
	Notes  []string
	Cursor string
	Next   string
	// Refusal says what is wrong with Expr.
	Refusal string
}

// Within is the folder for the search form. A form would mangle a name that is not plain text.
func (l listing) Within() string { return url.QueryEscape(string(l.Path)) }

// Below is a file's path from the folder.
func (l listing) Below(f client.File) client.Path {
	rel, _ := f.Path.Below(l.Path)
	return cmp.Or(rel, f.Path)
}

// trail lists the folders that lead to a path, and then the path.
func trail(path client.Path) (paths []client.Path) {
	for ; path != ""; path = path.Parent() {
		paths = append(paths, path)
	}
	slices.Reverse(paths)
	return paths
}

func (d *dashboard) files(v *visit) (page, error) {
	within, _ := url.QueryUnescape(v.query("within"))
	path, err := client.CleanPath(cmp.Or(v.query("path"), within))
	if err != nil {
		return page{}, err
	}
	l := listing{Path: path, Expr: strings.TrimSpace(v.query("match")), Cursor: v.query("cursor")}
	p := page{Name: "files", Section: "files", Title: present.Name(cmp.Or(path.Base(), "Files")), Data: &l}
	if l.Expr != "" {
		// A search may have to look at many files, so it is not repeated unasked.
		found, err := d.svc.Match(v.ctx, client.MatchRequest{Expr: l.Expr, Path: path, Cursor: l.Cursor, Limit: filesPerPage})
		if l.Files, l.Next, l.Notes = found.Files, found.Next, found.Notes; client.CodeOf(err) == client.CodeUsage {
			l.Refusal, err = err.Error(), nil
		}
		return p, err
	}
	found, err := d.svc.List(v.ctx, client.ListRequest{Path: path, Cursor: l.Cursor, Limit: filesPerPage})
	if len(found.Files) == 1 && found.Files[0].Path == path {
		p.redirect = address("/file", "path", path)
	}
	l.Files, l.Next, p.Refresh = found.Files, found.Next, steadily
	return p, err
}

// particulars is all about one file.
type particulars struct {
	client.Retrieval
	Holdings []holding
	Made     *client.Recipe
	Lineage  client.Lineage
	MayWrite bool
}

// holding is the parts of a file that one store has in one state. Verified is that of the stalest.
type holding struct {
	Store, State string
	Parts        int
	Verified     time.Time
}

func holdingsOf(extents []client.Location) (all []holding) {
	for _, extent := range extents {
		for _, c := range extent.Stores {
			at := slices.IndexFunc(all, func(h holding) bool { return h.Store == c.Store && h.State == c.State })
			if at < 0 {
				at, all = len(all), append(all, holding{Store: c.Store, State: c.State, Verified: c.Verified})
			}
			if all[at].Parts++; c.Verified.Before(all[at].Verified) {
				all[at].Verified = c.Verified
			}
		}
	}
	// They come in the order to try, which changes from one look to the next.
	slices.SortFunc(all, func(a, b holding) int { return cmp.Or(cmp.Compare(a.Store, b.Store), cmp.Compare(a.State, b.State)) })
	return all
}

// Relatives lists the other files of the lineage.
func (p particulars) Relatives() []client.LineageFile {
	return firstRows(slices.DeleteFunc(slices.Clone(p.Lineage.Files), func(f client.LineageFile) bool { return f.Asked }))
}

// MoreRelatives reports whether Relatives leaves some out.
func (p particulars) MoreRelatives() bool { return len(p.Lineage.Files) > maxRows+1 }

func (d *dashboard) file(v *visit) (page, error) {
	path, err := v.path()
	if err != nil {
		return page{}, err
	}
	f := particulars{MayWrite: v.token.Rights.Include(client.RightsWrite)}
	if f.Retrieval, err = d.svc.Where(v.ctx, client.WhereRequest{Path: path}); client.CodeOf(err) == client.CodeUsage {
		return page{redirect: address("/files", "path", path)}, nil // It is a folder.
	} else if err != nil {
		return page{}, err
	}
	f.Holdings = holdingsOf(f.Extents)
	if f.Recipe != 0 {
		recipes, err := d.svc.Recipes(v.ctx, client.RecipesRequest{ID: f.Recipe})
		if len(recipes) == 1 {
			f.Made = &recipes[0]
		} else if client.CodeOf(err) != client.CodeNotFound {
			return page{}, err
		}
	}
	f.Lineage, err = d.svc.Lineage(v.ctx, client.LineageRequest{Path: path})
	return page{Name: "file", Section: "files", Title: present.Name(path.Base()), Refresh: rarely, Data: f}, err
}

func (d *dashboard) lineageDrawing(w http.ResponseWriter, v *visit) error {
	var lineage client.Lineage
	path, err := v.path()
	if err == nil {
		err = d.as(v, func() (err error) {
			lineage, err = d.svc.Lineage(v.ctx, client.LineageRequest{Path: path})
			return err
		})
	}
	if err == nil {
		w.Header().Set("Content-Type", "image/svg+xml")
		w.Header().Set("Content-Security-Policy", inertPolicy)
		_, _ = w.Write(present.Lineage(path, lineage).SVG()) // The visitor may have gone.
	}
	return err
}

func (d *dashboard) download(w http.ResponseWriter, v *visit) error {
	path, err := v.path()
	if err != nil {
		return err
	}
	// A read may run a recipe or cost egress, so a link from elsewhere only leads to the button.
	if fromElsewhere(v.Request) {
		http.Redirect(w, v.Request, address("/file", "path", path), http.StatusSeeOther)
		return nil
	}
	header := w.Header()
	header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": present.Plain(path.Base())}))
	header.Set("Content-Security-Policy", inertPolicy)
	if err = d.port.SendFile(w, v.Request, v.who, path); err != nil {
		header.Del("Content-Disposition")
		header.Set("Content-Security-Policy", pagePolicy)
	}
	return err
}
