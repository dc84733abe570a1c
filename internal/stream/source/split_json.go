package source

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	blanks = " \t\r\n"
	// between may stand between records. The last separates those of RFC 7464.
	between       = blanks + ",\x1e"
	byteOrderMark = "\ufeff"
)

// jsonProgress is the part of a progress that only JSON needs.
type jsonProgress struct {
	InArray bool `json:"in_array,omitzero"`
	// Indent is that of the current line, and MidLine says that more than that has been seen of it.
	Indent  int  `json:"indent,omitzero"`
	MidLine bool `json:"mid_line,omitzero"`
	// Inner, if set, leaves out the other lines of a refused record: those with at least this indent.
	Inner int `json:"inner,omitzero"`
}

// jsonReader finds the value that a text begins with, and does not copy it.
type jsonReader struct {
	decoder jsontext.Decoder
	input   bytes.Buffer
}

func (r *jsonReader) length(text []byte) (int, error) {
	r.input = *bytes.NewBuffer(text)
	r.decoder.Reset(&r.input)
	value, err := r.decoder.ReadValue()
	return len(value), err
}

// nextJSON takes objects that stand one after another or in an array, on one line or on many.
func (s *splitter) nextJSON(rest []byte, last bool) bool {
	at := &s.at
	if len(rest) == 0 {
		if last && at.InArray {
			s.refuse("the input ends inside an array, so records may be missing")
		}
		return false
	}
	if at.Skipping {
		at.Indent, at.MidLine = 0, false
		s.skipLine(rest)
		return true
	}
	if bytes.IndexByte([]byte(between), rest[0]) >= 0 {
		if rest[0] == '\n' {
			at.Lines, at.Indent, at.MidLine = at.Lines+1, 0, false
		} else if !at.MidLine {
			at.Indent++
		}
		at.Offset++
		return true
	}
	if at.Inner > 0 && at.Indent >= at.Inner {
		at.Skipping = true
		return true
	}
	closing := at.Inner > 0 && rest[0] == '}'
	at.Inner, at.MidLine = 0, true
	switch {
	case closing:
		at.Offset++
	case rest[0] == '{':
		return s.nextObject(rest, last)
	case rest[0] == ']' && at.InArray:
		at.Offset, at.InArray = at.Offset+1, false
	case bytes.HasPrefix(rest, []byte(byteOrderMark)):
		at.Offset += int64(len(byteOrderMark))
	case !last && len(rest) < len(byteOrderMark) && rest[0] == byteOrderMark[0]:
		return false
	default:
		return s.nextOther(rest, last)
	}
	return true
}

func (s *splitter) nextObject(rest []byte, last bool) bool {
	length, err := s.json.length(rest)
	unfinished := errors.Is(err, io.ErrUnexpectedEOF)
	switch {
	case err == nil && length > s.out.MaxRecord:
		s.refuseOversized()
	case err == nil:
		record := jsontext.Value(rest[:length])
		if bytes.IndexByte(record, '\n') >= 0 || bytes.IndexByte(record, '\r') >= 0 {
			record = record.Clone()
			_ = record.Compact() // it is valid
		}
		s.addText(record, length)
	case unfinished && len(rest) > s.out.MaxRecord:
		s.refuseOversized()
		s.skipRecord(rest)
		return true
	case unfinished && !last:
		return false
	default:
		line, _, ended := bytes.Cut(rest, []byte{'\n'})
		if length = balanced(line); length == 0 && !ended && !last && len(rest) <= s.out.MaxRecord {
			return false
		}
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			err = syntax.Err
		}
		s.refuse("it is not valid JSON: %v", err)
		if length == 0 {
			s.skipRecord(rest)
		}
	}
	s.pass(rest[:length])
	return true
}

// skipRecord leaves out a record that does not end on its first line. If it is pretty-printed,
// the lines indented below belong to it. Otherwise it was cut short, and the next line is another.
func (s *splitter) skipRecord(rest []byte) {
	line, below, _ := bytes.Cut(rest, []byte{'\n'})
	line = bytes.TrimRight(line, blanks)
	if opener := line[len(line)-1]; opener == '{' || opener == '[' || bytes.HasPrefix(bytes.TrimLeft(below, blanks), []byte{'"'}) {
		s.at.Inner = s.at.Indent + 1
	}
	s.at.Skipping = true
}

// nextOther opens an array of objects, and refuses anything else.
func (s *splitter) nextOther(rest []byte, last bool) bool {
	mayWait := !last && len(rest) <= s.out.MaxRecord
	if rest[0] == '[' && !s.at.InArray {
		inside := bytes.TrimLeft(rest[1:], blanks)
		if len(inside) == 0 && mayWait {
			return false
		}
		if len(inside) == 0 || inside[0] == '{' || inside[0] == ']' || bytes.Contains(rest[:len(rest)-len(inside)], []byte{'\n'}) {
			s.at.Offset, s.at.InArray = s.at.Offset+1, true
			return true
		}
	}
	length := 0
	if s.at.InArray {
		var err error
		if length, err = s.json.length(rest); mayWait && (length == len(rest) || errors.Is(err, io.ErrUnexpectedEOF)) {
			return false
		}
	}
	s.refuse("it is not a JSON object")
	s.pass(rest[:length])
	s.at.Skipping = length == 0
	return true
}

// balanced is the length of the malformed object that a line begins with, or zero if its braces do not close.
func balanced(line []byte) int {
	depth, quoted := 0, false
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case !quoted && c == '{':
			depth++
		case !quoted && c == '}':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return 0
}
