package web

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/present"
)

// How many seconds a page waits before it brings itself up to date.
const soon, steadily, rarely = 2, 5, 30

// page is what a handler has to show.
type page struct {
	// Name is that of its template, and Section that of its place in the menu.
	Name, Section, Title string
	// Refresh is zero for a page that stays as it is.
	Refresh int
	Data    any
	Token   client.Token
	// redirect, if set, replaces all the rest.
	redirect string
}

type menuItem struct{ Section, Label, Address string }

// Menu leaves out the pages that the token would be refused.
func (p page) Menu() []menuItem {
	menu := []menuItem{{"overview", "Overview", "/"}}
	add := func(allowed bool, labels ...string) {
		for i := 0; allowed && i < len(labels); i++ {
			section := strings.ToLower(labels[i])
			menu = append(menu, menuItem{section, labels[i], "/" + section})
		}
	}
	add(true, "Stores", "Problems")
	add(len(p.Token.Paths) == 0, "History")
	add(true, "Files", "Results", "Streams")
	add(p.Token.Rights == client.RightsAdmin, "Savings", "Links")
	return menu
}

func (p page) send(w http.ResponseWriter, status int) {
	var b bytes.Buffer
	if err := templates()[p.Name].Execute(&b, p); err != nil {
		http.Error(w, "The page could not be made: "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = b.WriteTo(w) // The visitor may have gone.
}

// templates has each page inside the layout, by name.
var templates = sync.OnceValue(func() map[string]*template.Template {
	layout := template.Must(template.New("layout.html").Funcs(wording).ParseFS(embedded, "templates/layout.html", "templates/parts.html"))
	pages := map[string]*template.Template{}
	files, _ := fs.Glob(embedded, "templates/pages/*.html")
	for _, file := range files {
		pages[strings.TrimSuffix(path.Base(file), ".html")] = template.Must(template.Must(layout.Clone()).ParseFS(embedded, file))
	}
	return pages
})

// assetVersion changes with the style sheet and the script, so that browsers may keep them.
var assetVersion = sync.OnceValue(func() string {
	sum := sha256.New()
	files, _ := fs.Glob(embedded, "assets/*")
	for _, file := range files {
		text, _ := embedded.ReadFile(file)
		sum.Write(text)
	}
	return fmt.Sprintf("%.6x", sum.Sum(nil))
})

// wording gives only plain strings, so the templates escape all of it.
var wording = template.FuncMap{
	"asset":   func(name string) string { return "/assets/" + name + "?" + assetVersion() },
	"address": address,
	"name":    func(text any) string { return present.Name(fmt.Sprint(text)) },
	"plain":   present.Plain,
	"prose":   prose,
	"brief":   brief,
	"lines":   lines,
	"command": func(words []string) string { return present.Plain(present.CommandLine(words)) },
	"size":    present.Size,
	"speed":   speed,
	"number":  humanize.Comma,
	"count":   present.Count[int64],
	"several": present.Count[int],
	"money":   present.Money,
	"span":    span,
	"cost":    func(n float64) string { return present.Digits(n, 3) },
	"detail":  present.FileDetail,
	"runTime": present.RunTime,
	"ago":     func(t time.Time) string { return present.Relative(t, time.Now()) },
	"stamp":   stamp,
	"tone":    tone,
	"trail":   trail,
}

// address joins a page and pairs of names and values, which may hold any bytes. Empty values are left out.
func address(page string, pairs ...any) string {
	query := url.Values{}
	for i := 0; i+1 < len(pairs); i += 2 {
		if value := fmt.Sprint(pairs[i+1]); value != "" {
			query.Set(fmt.Sprint(pairs[i]), value)
		}
	}
	return (&url.URL{Path: page, RawQuery: query.Encode()}).String()
}

type phrase struct {
	Text string
	Code bool
}

// prose splits a message at the backticks around its commands.
func prose(text string) (phrases []phrase) {
	// A quoted name may have backticks of its own, and must not lose them.
	for text = present.Plain(text); ; {
		before, rest, _ := strings.Cut(text, "`gemsctl ")
		command, after, closed := strings.Cut(rest, "`")
		if !closed {
			return append(phrases, phrase{Text: text})
		}
		phrases, text = append(phrases, phrase{Text: before}, phrase{"gemsctl " + command, true}), after
	}
}

// brief is as much of some metadata as fits a row.
func brief(meta client.Meta) (tags []string) {
	const most, longest = 6, 48
	for key, value := range meta.Pairs() {
		if len(tags) == most {
			return append(tags, "…")
		}
		tags = append(tags, clip(key+"="+value, longest))
	}
	return tags
}

func clip(text string, most int) string {
	runes := []rune(present.Plain(text))
	if len(runes) > most {
		runes = append(runes[:most-1], '…')
	}
	return string(runes)
}

// lines is present.Plain for text whose line breaks matter.
func lines(text string) string {
	all := strings.Split(strings.TrimSpace(text), "\n")
	for i, line := range all {
		all[i] = present.Plain(strings.ReplaceAll(strings.TrimRight(line, "\r"), "\t", "    "))
	}
	return strings.Join(all, "\n")
}

// span takes seconds as a number of any type, which a template cannot convert.
func span(seconds any) string {
	return present.Span(max(reflect.Indirect(reflect.ValueOf(seconds)).Convert(reflect.TypeFor[float64]()).Float(), 1))
}

func speed(bytesPerSecond float64) string { return present.Size(int64(bytesPerSecond)) + "/s" }

func stamp(t time.Time) string { return t.Local().Format("2006-01-02 15:04 MST") }

// tone is the colour for the state of a file, a copy, a store, a node, a pipeline or a request.
func tone(state any) string {
	switch fmt.Sprint(state) {
	case "healthy", "good", "ok", "up", "running", "done":
		return "good"
	case "unavailable", "unreachable", "corrupt", "unreadable", "down", "failed":
		return "bad"
	case "evicted", "drained", "invited", "working", "waiting":
		return "calm"
	}
	return "warn"
}
