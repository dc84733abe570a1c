package view

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/gems-archive/gems/client"
)

var functions = []string{"count", "sum", "mean", "min", "max", "stddev", "first", "last"}

// aggregate is one function of one field over the records of a window.
type aggregate struct {
	function string
	field    *slot
	// key is its name in the result, quoted.
	key []byte
	tally
}

type tally struct {
	count int64
	// squares is the sum of the squared distances from the mean, kept by Welford's method.
	sum, mean, squares, extreme float64
	// kept is a value as the record spelled it.
	kept jsontext.Value
}

func parseAggregate(text string, fields *Fields) (*aggregate, error) {
	function, field, opened := strings.Cut(strings.TrimSpace(text), "(")
	field, closed := strings.CutSuffix(field, ")")
	function, field = strings.ToLower(strings.TrimSpace(function)), strings.TrimSpace(field)
	if function == "avg" {
		function = "mean"
	}
	a := &aggregate{function: function}
	switch {
	case function == "count" && opened == closed && (field == "" || field == "*"):
		a.key = []byte(`"count"`)
	case !slices.Contains(functions, function) || !closed || field == "":
		return nil, client.Errorf(client.CodeUsage, "%.60q is not an aggregate; write one like mean(T), with %s", text, strings.Join(functions, ", "))
	default:
		a.field, a.key = fields.want(field), appendIfSet(nil, function+"_"+field)
	}
	return a, nil
}

// add skips a value that is missing or, where a number is needed, is none.
func (a *aggregate) add(fields *Fields) {
	if a.field == nil {
		a.count++
		return
	}
	value := fields.json(a.field)
	d, ok := datumOf(value)
	if numeric := a.function != "count" && a.function != "first" && a.function != "last"; !ok || numeric && d.Type != client.TypeNumber {
		return
	}
	a.count++
	n, before := d.Magnitude, a.mean
	a.sum, a.mean = a.sum+n, before+(n-before)/float64(a.count)
	// The conversion forbids a fused multiply-add, so that every host gets the same digits.
	a.squares += float64((n - before) * (n - a.mean))
	if a.count == 1 || a.function == "last" || a.function == "min" && n < a.extreme || a.function == "max" && n > a.extreme {
		a.extreme, a.kept = n, append(a.kept[:0], value...)
	}
}

func (a *aggregate) result() jsontext.Value {
	switch {
	case a.function == "count":
		return strconv.AppendInt(nil, a.count, 10)
	case a.count == 0:
		return number(math.NaN())
	case a.function == "sum":
		return number(a.sum)
	case a.function == "mean":
		return number(a.sum / float64(a.count))
	case a.function == "stddev":
		return number(math.Sqrt(a.squares / float64(a.count-1)))
	}
	return a.kept
}

func number(n float64) jsontext.Value {
	if math.IsNaN(n) || math.IsInf(n, 0) {
		return jsontext.Value("null")
	}
	return jsontext.Value(jsontext.Float(n).String())
}

// window gathers the records of one period.
type window struct {
	length     client.Duration
	aggregates []*aggregate
	// having looks at the results.
	having  condition
	results *Fields

	open bool
	end  time.Time
	// last is the position of its last record, and of its result.
	last int64
}

func newWindow(v client.View, fields *Fields) (w *window, err error) {
	w = &window{length: v.Window, results: NewFields(client.FormatJSON)}
	keys := []string{"start", "end"}
	for _, text := range slices.Concat([]string{"count"}, v.Aggregates) {
		a, err := parseAggregate(text, fields)
		if err != nil {
			return nil, err
		}
		if key := string(unquote(a.key)); !slices.Contains(keys, key) {
			keys, w.aggregates = append(keys, key), append(w.aggregates, a)
		}
	}
	if w.having, err = w.results.condition(v.Having); err != nil {
		return nil, err
	}
	for _, s := range w.results.slots {
		if !slices.Contains(keys, s.name) {
			return nil, client.Errorf(client.CodeUsage, "a window has no %.60q; it has %s", s.name, strings.Join(keys, ", "))
		}
	}
	return w, nil
}

func (w *window) isOverAt(t time.Time) bool { return w.open && !t.Before(w.end) }

func (w *window) add(r *client.Record, fields *Fields) {
	if !w.open {
		w.open, w.end = true, periodEnd(r.Time, w.length)
	}
	w.last = r.Position
	for _, a := range w.aggregates {
		a.add(fields)
	}
}

// close returns the window's record, and whether it is wanted.
func (w *window) close() (client.Record, bool) {
	object := appendMember([]byte("{"), []byte(`"start"`), appendTime(nil, w.end.Add(-time.Duration(w.length))))
	object = appendMember(object, []byte(`"end"`), appendTime(nil, w.end))
	for _, a := range w.aggregates {
		object, a.tally = appendMember(object, a.key, a.result()), tally{}
	}
	w.open = false
	r := client.Record{Position: w.last, Time: w.end, Data: append(object, '}')}
	w.results.Of(r)
	return r, w.having.holds()
}

// periodEnd is when the period that holds a time ends.
func periodEnd(t time.Time, length client.Duration) time.Time {
	return time.Unix(0, t.UnixNano()-t.UnixNano()%int64(length)).Add(time.Duration(length))
}
