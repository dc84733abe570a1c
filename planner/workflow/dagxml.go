package workflow

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"golang.org/x/text/encoding/charmap"
)

// dagNode is a file together with the task that makes it.
type dagNode struct {
	place   int64
	fields  map[string]string
	parents []string
}

// dagFields are those that matter. A node's child is left out: it names only one.
var dagFields = []string{"ID", "storage", "reuse", "compUnits", "compPower"}

const secondsPerHour = 3600

func (b *builder) readDAG() error {
	nodes, err := b.scanDAG()
	if err != nil {
		return err
	}
	if len(nodes) == 0 {
		return errors.New("it has no <DAG><nodes><node>; give a DAG XML file")
	}
	for _, n := range nodes {
		if err := b.addNode(n); err != nil {
			return err
		}
	}
	for t, n := range nodes {
		for _, id := range n.parents {
			parent, err := b.relative(t, "parent", id)
			if err != nil {
				return err
			}
			b.Tasks[t].Inputs = append(b.Tasks[t].Inputs, parent)
		}
	}
	return b.checkOrder()
}

func (b *builder) scanDAG() (nodes []dagNode, err error) {
	// What is left once a byte order mark has been followed is UTF-8 or a Western code
	// page, whatever the declaration says: editors do not keep that up to date.
	if !utf8.Valid(b.text) {
		if b.text, err = charmap.Windows1252.NewDecoder().Bytes(b.text); err != nil {
			return nil, err
		}
	}
	dec := xml.NewDecoder(bytes.NewReader(b.text))
	dec.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil }
	var open []string
	var text []byte
	within := func(path ...string) bool { return slices.Equal(open, path) }
	for {
		token, err := dec.Token()
		if errors.Is(err, io.EOF) {
			return nodes, nil
		}
		if e, ok := errors.AsType[*xml.SyntaxError](err); ok {
			err = errors.New(e.Msg)
		}
		place := dec.InputOffset()
		if err != nil {
			return nil, b.errorAt(place, "this is not valid XML: %v", err)
		}
		switch token := token.(type) {
		case xml.StartElement:
			open, text = append(open, token.Name.Local), text[:0]
			if within("DAG", "nodes", "node") {
				nodes = append(nodes, dagNode{place: place, fields: map[string]string{}})
			}
			if len(open) > MaxDepth || len(nodes) > MaxItems {
				return nil, b.errorAt(place, "it is over the limit of %d nodes or %d levels of nesting", MaxItems, MaxDepth)
			}
		case xml.CharData:
			text = append(text, token...)
		case xml.EndElement:
			open = open[:len(open)-1]
			if within("DAG", "nodes", "node") || within("DAG", "nodes", "node", "parents") {
				if err := nodes[len(nodes)-1].set(token.Name.Local, string(bytes.TrimSpace(text))); err != nil {
					return nil, b.errorAt(place, "%v", err)
				}
			}
			text = text[:0]
		}
	}
}

func (n *dagNode) set(field, value string) error {
	switch {
	case field == "parents" && value != "" && value != "0":
		return fmt.Errorf("<parents> holds the bare text %q; put each id in a <parent>", value)
	case field == "parent" && value != "" && value != "0":
		n.parents = append(n.parents, value)
	case slices.Contains(dagFields, field) && value != "":
		if n.fields[field] != "" {
			return fmt.Errorf("a node has a second <%s>; keep one", field)
		}
		n.fields[field] = value
	case value != "":
		// Other fields are passed over, but a misspelt one must not fall back to its default.
		for _, known := range dagFields {
			if levenshtein.ComputeDistance(strings.ToLower(field), strings.ToLower(known)) <= min(len(known)/2, 2) {
				return fmt.Errorf("a node has <%s>; did you mean <%s>?", field, known)
			}
		}
	}
	return nil
}

func (b *builder) addNode(n dagNode) error {
	id := n.fields["ID"]
	if id == "0" {
		return b.errorAt(n.place, `a node has the id "0", which as a parent means none; number the nodes from 1`)
	}
	err := b.addTask(n.place, id)
	number := func(field, absent string) float64 {
		text := cmp.Or(n.fields[field], absent)
		value, parseErr := strconv.ParseFloat(text, 64)
		switch {
		case err != nil:
		case text == "":
			err = b.checkNumber(n.place, "", id, field, nil)
		case parseErr != nil || strings.ContainsAny(text, "xX_"):
			err = b.errorAt(n.place, "node %q has %s %q; write a number such as 1234.5", id, field, text)
		default:
			err = b.checkNumber(n.place, "", id, field, &value)
		}
		return value
	}
	gb, reuse, units, power := number("storage", ""), number("reuse", "0"), number("compUnits", ""), number("compPower", "1")
	if err != nil {
		return err
	}
	seconds := units / power * secondsPerHour
	if CheckNumber(seconds) != nil {
		return b.errorAt(n.place, "node %q has compPower %v, so it would never finish; give more, or leave it out", id, power)
	}
	if err := b.addFile(n.place, id, gb*bytesPerGB); err != nil {
		return err
	}
	t := len(b.Tasks) - 1
	b.Tasks[t].Seconds, b.Files[t].Producer = seconds, t
	if n.fields["reuse"] != "" {
		b.Files[t].Reuse = &reuse
	}
	return nil
}
