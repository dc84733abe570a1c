package view

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/query"
)

// propertyPrefix names a property whatever fields the record has.
const propertyPrefix = "record."

// properties are what every record has besides its content. Each appends its value as JSON, or nothing.
var properties = map[string]func([]byte, *client.Record) []byte{
	"position": func(b []byte, r *client.Record) []byte { return strconv.AppendInt(b, r.Position, 10) },
	"time":     func(b []byte, r *client.Record) []byte { return appendTime(b, r.Time) },
	"name":     func(b []byte, r *client.Record) []byte { return appendIfSet(b, r.Name) },
	"text":     func(b []byte, r *client.Record) []byte { return appendLine(b, r.Data) },
	"size": func(b []byte, r *client.Record) []byte {
		if r.File != nil {
			return strconv.AppendInt(b, r.File.Size, 10)
		}
		return strconv.AppendInt(b, int64(len(r.Data)), 10)
	},
	"file": func(b []byte, r *client.Record) []byte {
		if r.File == nil {
			return b
		}
		return appendIfSet(b, string(r.File.Path))
	},
}

func appendTime(b []byte, t time.Time) []byte {
	return append(t.UTC().AppendFormat(append(b, '"'), time.RFC3339Nano), '"')
}

func appendIfSet(b []byte, text string) []byte {
	if text != "" {
		b, _ = jsontext.AppendQuote(b, text) // invalid UTF-8 is replaced
	}
	return b
}

// appendLine makes a number of a line that is one.
func appendLine(b, line []byte) []byte {
	if number := jsontext.Value(bytes.TrimSpace(line)); number.Kind() == '0' && number.IsValid() {
		return append(b, number...)
	}
	b, _ = jsontext.AppendQuote(b, line)
	return b
}

// Fields finds the values of some names in one record after another, in one pass over each.
// A name is a JSON field, with dots for what is nested, or else a property.
type Fields struct {
	format client.StreamFormat
	slots  []*slot
	// inner has the slots that are looked for in the content, and outer the paths that lead to them.
	inner map[string]*slot
	outer map[string]bool
	// needsData is false if a large record can be left where it is.
	needsData bool

	record  client.Record
	scanned bool
	input   bytes.Buffer
	decoder jsontext.Decoder
	path    []byte
}

type slot struct {
	name     string
	property func([]byte, *client.Record) []byte
	inner    bool
	found    jsontext.Value
	scratch  []byte
}

// NewFields prepares to find names in records of a format.
func NewFields(format client.StreamFormat, names ...string) *Fields {
	f := &Fields{format: format, inner: map[string]*slot{}, outer: map[string]bool{}}
	for _, name := range names {
		f.want(name)
	}
	return f
}

func (f *Fields) slot(name string) *slot {
	if i := slices.IndexFunc(f.slots, func(s *slot) bool { return s.name == name }); i >= 0 {
		return f.slots[i]
	}
	return nil
}

func (f *Fields) want(name string) *slot {
	if s := f.slot(name); s != nil {
		return s
	}
	bare, prefixed := strings.CutPrefix(name, propertyPrefix)
	s := &slot{name: name, property: properties[bare]}
	s.inner = s.property == nil || !prefixed && f.format != client.FormatBytes
	f.slots, f.needsData = append(f.slots, s), f.needsData || s.inner || bare == "text"
	if s.inner {
		f.inner[name] = s
		for i, char := range name {
			if char == '.' {
				f.outer[name[:i]] = true
			}
		}
	}
	return s
}

// Of turns to another record.
func (f *Fields) Of(r client.Record) { f.record, f.scanned = r, false }

// Value returns the value of one of the names, if the record has it.
func (f *Fields) Value(name string) (client.Value, bool) {
	d, ok := datumOf(f.json(f.slot(name)))
	d.Text = strings.Clone(d.Text)
	return d.Value, ok
}

// json is empty for a field that the record lacks, and holds until the next record.
func (f *Fields) json(s *slot) jsontext.Value {
	if s.inner && !f.scanned {
		f.scan()
	}
	if len(s.found) > 0 || s.property == nil {
		return s.found
	}
	s.scratch = s.property(s.scratch[:0], &f.record)
	return s.scratch
}

func (f *Fields) datum(field query.Field) (query.Datum, bool) {
	return datumOf(f.json(f.slot(field.Name)))
}

// datumOf shares the value's bytes, which spares an allocation for each test of each record.
func datumOf(value jsontext.Value) (d query.Datum, ok bool) {
	d.Text = unsafe.String(unsafe.SliceData(value), len(value))
	switch value.Kind() {
	case 0, 'n':
		return query.Datum{}, false
	case '0':
		d.Type = client.TypeNumber
	case 't', 'f':
		d.Type = client.TypeBool
	case '"':
		text := unquote(value)
		d.Value = client.TextValue(unsafe.String(unsafe.SliceData(text), len(text)))
	}
	d.Magnitude, _ = d.Value.Magnitude()
	return d, true
}

func unquote(quoted jsontext.Value) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // invalid UTF-8 is replaced
	return text
}

var (
	lenient       = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
	byteOrderMark = []byte("\ufeff")
)

// scan finds nothing in a record that is not one JSON object.
func (f *Fields) scan() {
	f.scanned = true
	f.forget()
	data := bytes.TrimSpace(bytes.TrimPrefix(f.record.Data, byteOrderMark))
	if len(data) == 0 || data[0] != '{' {
		return
	}
	// The decoder reads a Buffer in place, so the values that it returns are parts of data.
	f.input = *bytes.NewBuffer(data)
	f.decoder.Reset(&f.input, lenient...)
	f.path = f.path[:0]
	if f.members(data) != nil || f.decoder.InputOffset() != int64(len(data)) {
		f.forget()
	}
}

func (f *Fields) forget() {
	for _, s := range f.slots {
		s.found = nil
	}
}

// members reads an object or an array, whose elements are named 0, 1 and so on.
func (f *Fields) members(data []byte) error {
	opening, err := f.decoder.ReadToken()
	isObject, prefix := opening.Kind() == '{', len(f.path)
	for i := int64(0); err == nil; i++ {
		if next := f.decoder.PeekKind(); next == '}' || next == ']' {
			_, err = f.decoder.ReadToken()
			break
		}
		if !isObject {
			f.path = strconv.AppendInt(f.path[:prefix], i, 10)
		} else if name, err := f.decoder.ReadValue(); err == nil {
			f.path = append(f.path[:prefix], unquote(name)...)
		} else {
			return err
		}
		err = f.member(data)
	}
	return err
}

func (f *Fields) member(data []byte) (err error) {
	s, from := f.inner[string(f.path)], f.decoder.InputOffset()
	if f.outer[string(f.path)] && (f.decoder.PeekKind() == '{' || f.decoder.PeekKind() == '[') {
		f.path = append(f.path, '.')
		err = f.members(data)
	} else {
		_, err = f.decoder.ReadValue()
	}
	if s != nil && err == nil {
		s.found = bytes.TrimLeft(data[from:f.decoder.InputOffset()], ":, \t\r\n")
	}
	return err
}

// condition is an expression with the Fields that it looks at. The zero condition always holds.
type condition struct {
	expr   query.Expr
	record query.Record
}

func (f *Fields) condition(source string) (condition, error) {
	if source == "" {
		return condition{}, nil
	}
	expr, err := query.Parse(source, query.Options{OnlyKeys: true, Zone: time.UTC})
	if err != nil {
		return condition{}, err
	}
	for _, test := range query.Tests(expr) {
		s := f.want(test.On().Name)
		// Whoever asks whether records have a field called time does not mean the property.
		if _, asks := test.(query.Has); asks && s.inner {
			s.property = nil
		}
		if len(f.slots) > maxFields {
			return condition{}, errTooManyFields
		}
	}
	return condition{expr, f.datum}, nil
}

func (c condition) holds() bool { return c.expr == nil || c.expr.Holds(c.record) }

// appendMember adds a name, which is quoted, and a value to an open JSON object, and keeps it on one line.
func appendMember(object, name []byte, value jsontext.Value) []byte {
	if len(object) > 1 {
		object = append(object, ',')
	}
	object = append(append(object, name...), ':')
	if kind := value.Kind(); kind == '{' || kind == '[' {
		object, _ = jsontext.AppendFormat(object, value, lenient[0], lenient[1], jsontext.PreserveRawStrings(true))
		return object
	}
	return append(object, value...)
}
