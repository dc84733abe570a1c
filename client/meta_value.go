package client

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// ValueType is the type of a metadata value.
type ValueType uint8

// The types. In JSON a date is a string in one of the forms of ParseDate.
const (
	TypeText ValueType = iota
	TypeNumber
	TypeBool
	TypeDate
)

func (t ValueType) String() string {
	return [...]string{"text", "a number", "true or false", "a date"}[t]
}

// Value is one value of metadata. It keeps its spelling, so 1.10 and 1e5 come
// back as they were given.
type Value struct {
	Type ValueType
	Text string
}

// ParseValue gives a value the type that its spelling suggests. Digits that a
// number would not keep, as in 007 or a 20-digit id, are text, and so is
// anything in double quotes.
func ParseValue(typed string) Value {
	if strings.HasPrefix(typed, `"`) {
		if text, err := jsontext.AppendUnquote(nil, typed); err == nil {
			return TextValue(string(text))
		}
	}
	if typed == "true" || typed == "false" {
		return Value{TypeBool, typed}
	}
	number := typed
	if digits := strings.TrimPrefix(typed, "-"); strings.HasPrefix(digits, ".") {
		number = strings.Replace(typed, ".", "0.", 1)
	}
	if isNumber(number) {
		return Value{TypeNumber, number}
	}
	return TextValue(typed)
}

// TextValue is the value of a JSON string: a date, or else text.
func TextValue(text string) Value {
	if _, _, ok := ParseDate(text); ok {
		return Value{TypeDate, text}
	}
	return Value{TypeText, text}
}

// isNumber accepts the JSON numbers that a float64 tells apart from their neighbours.
func isNumber(text string) bool {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || !jsontext.Value(text).IsValid() {
		return false
	}
	if !strings.ContainsAny(text, ".eE") {
		return math.Abs(n) < 1<<53
	}
	mantissa, _, _ := strings.Cut(strings.ToLower(text), "e")
	return n != 0 || !strings.ContainsAny(mantissa, "123456789")
}

// Magnitude is a number's value, or a date's seconds since 1970.
func (v Value) Magnitude() (n float64, ok bool) {
	switch v.Type {
	case TypeNumber:
		n, err := strconv.ParseFloat(v.Text, 64)
		return n, err == nil
	case TypeDate:
		t, _, ok := ParseDate(v.Text)
		return Seconds(t), ok
	}
	return 0, false
}

// Seconds is the magnitude of a time. It resolves microseconds.
func Seconds(t time.Time) float64 { return float64(t.Unix()) + float64(t.Nanosecond()/1000)/1e6 }

// ParseDate reads 2006-01-02, and that with a time and an optional zone, which
// is UTC if left out. The span is the day, minute or second that was named, and
// zero after a fraction of a second.
func ParseDate(text string) (start time.Time, span time.Duration, ok bool) {
	const day = len(time.DateOnly)
	if len(text) < day || text[4] != '-' || text[7] != '-' {
		return start, 0, false
	}
	layout, span := time.DateOnly, 24*time.Hour
	if len(text) > day {
		if text[day] != 'T' && text[day] != ' ' {
			return start, 0, false
		}
		clock := text[day+1:]
		layout, span = layout+text[day:day+1]+"15:04", time.Minute
		zone := strings.IndexAny(clock, "Z+-")
		if zone >= 0 {
			clock = clock[:zone]
		}
		if strings.Count(clock, ":") == 2 {
			layout, span = layout+":05", time.Second
		}
		if strings.ContainsAny(clock, ".,") {
			span = 0
		}
		if zone >= 0 && strings.Contains(text[day+1+zone:], ":") {
			layout += "Z07:00"
		} else if zone >= 0 {
			layout += "Z0700"
		}
	}
	start, err := time.Parse(layout, text)
	return start, span, err == nil
}
