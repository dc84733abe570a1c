package sheet

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/gems-archive/gems/client"
)

// node is a JSON value that keeps its members' order and its numbers' spelling.
type node struct {
	kind jsontext.Kind
	line int
	// name is its name in an object, and text its value if it has no members.
	name, text string
	members    []node
}

type jsonReader struct {
	*jsontext.Decoder
	text         string
	line, offset int
}

func (r *jsonReader) lineAt(offset int64) int {
	if end := min(int(offset), len(r.text)); end > r.offset {
		r.line, r.offset = r.line+strings.Count(r.text[r.offset:end], "\n"), end
	}
	return r.line
}

func (r *jsonReader) read() (n node, err error) {
	token, err := r.ReadToken()
	if err != nil {
		return n, err
	}
	n = node{kind: token.Kind(), line: r.lineAt(r.InputOffset()), text: token.String()}
	if n.kind != '{' && n.kind != '[' {
		return n, nil
	}
	for r.PeekKind() != '}' && r.PeekKind() != ']' {
		var name, member node
		if n.kind == '{' {
			name, err = r.read()
		}
		if err == nil {
			member, err = r.read()
		}
		if err != nil {
			return n, err
		}
		member.name = name.text
		n.members = append(n.members, member)
	}
	_, err = r.ReadToken()
	return n, err
}

// readJSON takes objects that have a path, in a list or one after another, or an object of objects by path.
func (g *grid) readJSON(text string, opts Options) error {
	r := &jsonReader{Decoder: jsontext.NewDecoder(strings.NewReader(text)), text: text, line: 1}
	for {
		n, err := r.read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if broken, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			return fmt.Errorf("line %d: it is not valid JSON: %w", r.lineAt(broken.ByteOffset), broken.Err)
		}
		if err == nil {
			err = g.addNode(n, opts)
		}
		if err != nil {
			return err
		}
	}
}

func (g *grid) addNode(n node, opts Options) error {
	names := make([]string, len(n.members))
	for i, m := range n.members {
		names[i] = m.name
	}
	if i := opts.pathColumn(names); i >= 0 && n.members[i].kind != '{' && n.members[i].kind != '[' {
		row := gridRow{line: n.line}
		if n.members[i].kind != 'n' {
			row.path = n.members[i].text
		}
		// A row of `ls --json` has its metadata apart from the rest.
		if j := slices.Index(names, "meta"); j >= 0 && n.members[j].kind == '{' {
			return g.addRow(row, n.members[j].members)
		} else if slices.Contains(names, "sha256") && slices.Contains(names, "copies") {
			return nil
		}
		return g.addRow(row, slices.Delete(n.members, i, i+1))
	}
	for _, m := range n.members {
		var err error
		switch {
		case m.kind == '{' && n.kind == '{':
			err = g.addRow(gridRow{line: m.line, path: m.name}, m.members)
		case m.kind == '{' || m.kind == '[':
			err = g.addNode(m, opts)
		default:
			err = fmt.Errorf("line %d: %w", m.line, opts.noPathColumn())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *grid) addRow(row gridRow, members []node) error {
	for _, m := range members {
		c := &cell{line: m.line, key: tidy(m.name), value: client.ParseValue(m.text), typed: true}
		switch m.kind {
		case '{', '[':
			return fmt.Errorf("line %d: %q holds a list or an object; a value is text, a number, true or false", m.line, m.name)
		case '"':
			// JSON has no dates, so those are spelled as freely as in CSV.
			c.value, c.typed = client.TextValue(m.text), readDate(m.text) == [2]string{}
		}
		if m.kind != 'n' && m.text != "" {
			row.cells = append(row.cells, c)
		}
	}
	g.add(row)
	return nil
}
