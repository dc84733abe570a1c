package client

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Limits of one file's metadata.
const (
	// MaxMetaSize bounds its JSON, in bytes.
	MaxMetaSize  = 16 << 10
	MaxKeyLength = 128
)

// Meta is a file's metadata, as a JSON object in canonical form: keys in byte
// order, no spaces, and only strings, numbers and booleans. It is empty for none.
type Meta string

// ParseMeta reads K=V pairs, typed as by ParseValue.
func ParseMeta(pairs []string) (Meta, error) {
	values := make(map[string]Value, len(pairs))
	for _, pair := range pairs {
		key, text, ok := strings.Cut(pair, "=")
		if !ok {
			return "", Errorf(CodeUsage, "metadata %.60q has no value; write KEY=VALUE", pair)
		}
		value := ParseValue(text)
		if earlier, twice := values[key]; twice && earlier != value {
			return "", Errorf(CodeUsage, "key %.60q is given twice, as %.60q and %.60q; keep one", key, earlier.Text, value.Text)
		}
		values[key] = value
	}
	return NewMeta(values)
}

// NewMeta checks values and puts them in canonical form.
func NewMeta(values map[string]Value) (Meta, error) {
	for key, v := range values {
		if err := ValidateKey(key); err != nil {
			return "", err
		}
		if !utf8.ValidString(v.Text) || strings.Contains(v.Text, "\x00") {
			return "", Errorf(CodeUsage, "the value of %q holds a NUL or is not UTF-8; convert it to UTF-8 text", key)
		}
		if (v.Type == TypeNumber || v.Type == TypeBool) && ParseValue(v.Text) != v {
			return "", Errorf(CodeUsage, "the value of %q, %.60q, is not %v", key, v.Text, v.Type)
		}
	}
	m := encodeMeta(values)
	if len(m) > MaxMetaSize {
		return "", tooMuchMeta(len(m))
	}
	return m, nil
}

func tooMuchMeta(size int) error {
	return Errorf(CodeUsage, "the metadata takes %d bytes and the limit for one file is %d; keep long values in a file of their own", size, MaxMetaSize)
}

// ValidateKey checks the name of a key.
func ValidateKey(key string) error {
	switch {
	case len(key) > MaxKeyLength:
		return Errorf(CodeUsage, "key %.40q… is %d bytes long and the limit is %d; use a shorter one", key, len(key), MaxKeyLength)
	case key == "" || key != strings.TrimSpace(key):
		return Errorf(CodeUsage, "key %q is empty, or begins or ends with a space; write KEY=VALUE", key)
	case !utf8.ValidString(key) || strings.ContainsFunc(key, unicode.IsControl) || strings.Contains(key, "="):
		return Errorf(CodeUsage, "key %q holds \"=\", a control character or bytes that are not UTF-8; rename it", key)
	}
	return nil
}

func encodeMeta(values map[string]Value) Meta {
	if len(values) == 0 {
		return ""
	}
	var b []byte
	for _, key := range slices.Sorted(maps.Keys(values)) {
		b, _ = jsontext.AppendQuote(append(b, ','), key)
		b = values[key].AppendJSON(append(b, ':'))
	}
	b[0] = '{'
	return Meta(append(b, '}'))
}

// AppendJSON appends the value as JSON.
func (v Value) AppendJSON(b []byte) []byte {
	if v.Type == TypeNumber || v.Type == TypeBool {
		return append(b, v.Text...)
	}
	b, _ = jsontext.AppendQuote(b, v.Text)
	return b
}

// Validate checks that m is canonical and within the limits.
func (m Meta) Validate() error {
	if len(m) > MaxMetaSize {
		return tooMuchMeta(len(m))
	}
	canonical, err := NewMeta(maps.Collect(m.All()))
	if err == nil && canonical != m {
		return Errorf(CodeUsage, "metadata %.60q is not in canonical form; make it with ParseMeta or NewMeta", string(m))
	}
	return err
}

// All yields the keys in order, with their values. It relies on the canonical
// form, which makes it several times faster than a JSON decoder.
func (m Meta) All() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for rest := string(m); len(rest) > 1; {
			var key, text string
			if key, rest = cutString(rest[1:]); !strings.HasPrefix(rest, ":") {
				return
			}
			var value Value
			if rest = rest[1:]; strings.HasPrefix(rest, `"`) {
				text, rest = cutString(rest)
				value = TextValue(text)
			} else {
				end := max(strings.IndexAny(rest, ",}"), 0)
				if value, rest = (Value{TypeNumber, rest[:end]}), rest[end:]; value.Text == "true" || value.Text == "false" {
					value.Type = TypeBool
				}
			}
			if !yield(key, value) {
				return
			}
		}
	}
}

// cutString takes a JSON string off the front of s.
func cutString(s string) (text, rest string) {
	escaped := false
	for i := 1; i < len(s); i++ {
		switch {
		case s[i] == '\\':
			escaped = true
			i++
		case s[i] == '"' && escaped:
			unquoted, _ := jsontext.AppendUnquote(nil, s[:i+1])
			return string(unquoted), s[i+1:]
		case s[i] == '"':
			return s[1:i], s[i+1:]
		}
	}
	return "", ""
}

// Pairs yields the keys in order, with their values as plain text.
func (m Meta) Pairs() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for key, value := range m.All() {
			if !yield(key, value.Text) {
				return
			}
		}
	}
}

// Get returns the value of one key.
func (m Meta) Get(key string) (Value, bool) {
	for k, value := range m.All() {
		if k == key {
			return value, true
		} else if k > key {
			break
		}
	}
	return Value{}, false
}

// Over lays m over base: m's keys win. The result may pass MaxMetaSize.
func (m Meta) Over(base Meta) Meta {
	if m == "" || base == "" {
		return m + base
	}
	values := maps.Collect(base.All())
	maps.Insert(values, m.All())
	return encodeMeta(values)
}

// Without leaves out the keys that drop picks.
func (m Meta) Without(drop func(key string, value Value) bool) Meta {
	values := maps.Collect(m.All())
	maps.DeleteFunc(values, drop)
	return encodeMeta(values)
}

// MarshalJSON implements json.Marshaler.
func (m Meta) MarshalJSON() ([]byte, error) {
	if m == "" {
		return []byte("{}"), nil
	}
	return []byte(m), nil
}

// UnmarshalJSON implements json.Unmarshaler. It accepts any flat object within the limits.
func (m *Meta) UnmarshalJSON(data []byte) (err error) {
	if *m = Meta(data); m.Validate() == nil {
		return nil
	}
	*m = ""
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data))
	if open, err := decoder.ReadToken(); err != nil || open.Kind() == 'n' {
		return err
	} else if open.Kind() != '{' {
		return errors.New("metadata must be a JSON object")
	}
	values := map[string]Value{}
	for decoder.PeekKind() != '}' {
		token, err := decoder.ReadToken()
		if err != nil {
			return err
		}
		key := token.String()
		if token, err = decoder.ReadToken(); err != nil {
			return err
		}
		switch token.Kind() {
		case '"':
			values[key] = TextValue(token.String())
		case '0', 't', 'f':
			values[key] = ParseValue(token.String())
		default:
			return fmt.Errorf("the value of %.60q must be a string, a number or a boolean", key)
		}
		if len(values) > MaxMetaSize {
			return tooMuchMeta(len(data))
		}
	}
	*m, err = NewMeta(values)
	return err
}

// SpellKey returns the only known key that differs from key in letter case alone,
// or else key. In short ones such as T and t, case is taken to matter.
func SpellKey(key string, known []string) string {
	alike := slices.DeleteFunc(slices.Clone(known), func(k string) bool { return !strings.EqualFold(k, key) })
	if len(alike) != 1 || utf8.RuneCountInString(key) < 3 {
		return key
	}
	return alike[0]
}
