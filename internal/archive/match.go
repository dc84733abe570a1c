package archive

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/query"
	"github.com/gems-archive/gems/metadb"
)

// A page of a search ends early after this many steps through the candidates, or
// this much metadata, so that it holds neither a snapshot nor memory for long.
const matchSteps, matchBytes = 256, 16 << 20

type matchCursor struct {
	metadb.Position
	// Broad says that the indexes were of no help.
	Broad bool `json:"broad,omitzero"`
}

// Match returns one page of the live files for which an expression holds.
func (a *Archive) Match(ctx context.Context, req client.MatchRequest) (page client.MatchPage, err error) {
	var cursor matchCursor
	if req.Cursor != "" && json.Unmarshal([]byte(req.Cursor), &cursor) != nil {
		return page, client.Errorf(client.CodeUsage, "the cursor is not one that a search gave")
	}
	var opts query.Options
	if req.Zone != "" {
		// Go itself takes a TZ that it does not know for UTC.
		zone, _ := time.LoadLocation(req.Zone)
		opts.Zone = cmp.Or(zone, time.UTC)
	}
	limit := min(max(cmp.Or(req.Limit, client.MaxBatch), 1), client.MaxBatch)
	var refusal error
	more := true
	err = a.DB.View(ctx, func(r *metadb.Reader) {
		advice := adviser{reader: r}
		opts.Respell = advice.respell
		var e query.Expr
		if e, refusal = query.Parse(req.Expr, opts); refusal != nil {
			return
		}
		if req.Cursor == "" {
			if page.Notes = advice.on(e); req.Path != "" && !holdsLive(r, req.Path) {
				refusal = NotFound(req.Path)
				return
			}
		}
		s := a.SurveyIn(r)
		var candidates metadb.Candidates
		if !cursor.Broad {
			candidates = r.Narrow(query.And{e, query.HasPrefix(query.Path, string(req.Path))}, s.mayHold)
		}
		cursor.Broad, page.Files = !candidates.Narrowed, []client.File{}
		for step, bytes := 0, 0; more && step < matchSteps && ctx.Err() == nil; step++ {
			var records []metadb.Record
			records, cursor.Position, more = r.NextCandidates(candidates, req.Path, cursor.Position, batchFiles)
			for i := range records {
				if records[i].Kind == client.KindFolder {
					continue
				}
				if f := s.describe(r, &records[i]); e.Holds(query.OfFile(&f)) {
					page.Files, bytes = append(page.Files, f), bytes+len(f.Meta)
				}
				if len(page.Files) == limit || bytes > matchBytes {
					cursor.Position, more = positionOf(records[i]), true
					return
				}
			}
		}
	})
	if err = cmp.Or(err, refusal, ctx.Err()); err == nil && more {
		var next []byte
		next, err = json.Marshal(cursor)
		page.Next = string(next)
	}
	return page, err
}

func holdsLive(r *metadb.Reader, path client.Path) bool {
	return len(r.Page(metadb.Selection{Path: path, Shelves: liveOnly}, metadb.Position{}, 1)) > 0
}

// mayHold is a metadb.Judge.
func (s *Survey) mayHold(test query.Test, t metadb.Total) bool {
	// A file with no bytes has as many copies as its entry, which a total does not tell.
	if len(t.Shape) == 0 && test.On() == query.Copies {
		return true
	}
	grade := s.Grade(t.Shape, t.Demand)
	return test.Holds(query.OfFile(&client.File{State: grade.State, Copies: grade.Copies, Rule: t.Demand.Rule}))
}

// adviser finds where an expression does not fit the keys and types in use.
type adviser struct {
	reader *metadb.Reader
	keys   []string
	notes  []string
}

func (a *adviser) note(format string, args ...any) {
	const maxNotes = 16
	if text := fmt.Sprintf(format, args...); len(a.notes) < maxNotes && !slices.Contains(a.notes, text) {
		a.notes = append(a.notes, text)
	}
}

func (a *adviser) allKeys() []string {
	if a.keys == nil {
		a.keys = append([]string{}, a.reader.Keys(client.MaxBatch)...)
	}
	return a.keys
}

// respell lets a key that nothing has stand for one in other letter case.
func (a *adviser) respell(key string) string {
	if len(a.reader.Samples(key)) > 0 {
		return key
	}
	known := client.SpellKey(key, a.allKeys())
	if known != key {
		a.note("no file has the key %q, so %q was searched", key, known)
	}
	return known
}

func (a *adviser) on(e query.Expr) []string {
	samplesOf := map[string][]client.Value{}
	for _, test := range query.Tests(e) {
		f := test.On()
		samples, known := samplesOf[f.Name]
		if !known {
			samples = a.reader.Samples(f.Name)
			samplesOf[f.Name] = samples
		}
		switch {
		case f.BuiltIn && len(samples) > 0:
			a.note("%s is the file's own %[1]s; for the key of that name, write meta.%[1]s", f.Name)
		case len(samples) > 0:
			a.onTypes(test, samples)
		case !f.BuiltIn && !known:
			a.note("no file has the key %q; %s", f.Name, a.suggest(f.Name))
		}
		if s, ok := test.(query.Spelled); ok && (f == query.Path || f == query.Name) && strings.Contains(s.Texts[0], "*") {
			a.note("== takes * for itself; for a pattern, write %s glob %q", f.Name, s.Texts[0])
		}
	}
	return a.notes
}

func (a *adviser) onTypes(test query.Test, samples []client.Value) {
	var wanted client.ValueType
	switch t := test.(type) {
	case query.Range:
		wanted = t.Type
	case query.Sorts:
	case query.Spelled:
		// A spelling is compared with values of every type, so only one that none of them can have is odd.
		wanted = client.ParseValue(slices.Max(t.Texts)).Type
		if samples[0].Type == client.TypeText || slices.ContainsFunc(samples, func(v client.Value) bool { return v.Type == wanted }) {
			return
		}
	default:
		return
	}
	for _, v := range samples {
		if v.Type != wanted {
			a.note("%v is compared with %v, but some files have %v there, such as %.40q, which is never less, equal or greater", test.On(), wanted, v.Type, v.Text)
		}
	}
}

func (a *adviser) suggest(key string) string {
	if slices.Contains([]string{"date", "time", "modified", "created"}, key) {
		return "a file's own times are mtime and added"
	}
	fields := slices.Clone(query.BuiltIns)
	for _, known := range a.allKeys() {
		fields = append(fields, query.Field{Name: known})
	}
	distance := func(f query.Field) int {
		return levenshtein.ComputeDistance(strings.ToLower(key), strings.ToLower(f.Name))
	}
	if own := (query.Field{Name: key, BuiltIn: true}); slices.Contains(query.BuiltIns, own) {
		return fmt.Sprintf("for the file's own %v, write just %[1]v", own)
	}
	if near := slices.MinFunc(fields, func(f, g query.Field) int { return distance(f) - distance(g) }); distance(near) <= len(key)/3 {
		return fmt.Sprintf("did you mean %v?", near)
	}
	return "`gemsctl meta keys` lists those in use"
}
