package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
	"github.com/go-viper/mapstructure/v2"
	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"

	"github.com/gems-archive/gems/internal/lazy"
)

const (
	maxFileSize = 1 << 20
	// maxValues bounds what YAML aliases can expand to.
	maxValues = 100_000
)

var (
	syntaxError = lazy.Regexp(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	keyWord     = lazy.Regexp(`^[\pL\pN_ .-]*`)
)

// commonSlips come from editors and from pasting, and are hard to see.
var commonSlips = []struct {
	pattern       *regexp.Regexp
	problem, hint string
}{
	{regexp.MustCompile(`(?m)^ *\t`), "the line is indented with a tab", "use spaces"},
	{regexp.MustCompile(`(?m)^[^#\n]*\x{A0}`), "the line has a no-break space", "type its spaces again"},
	{regexp.MustCompile("(?m)^```"), "the line is a Markdown fence", "remove it"},
}

// decode reads YAML into a document whose values know their places. Lines are
// left out for generated text, which the user cannot open.
func decode(source string, data []byte, withLines bool) (*document, error) {
	return decodeAs[document](source, data, withLines)
}

// decodeAs is decode for a document of any shape.
func decodeAs[T any](source string, data []byte, withLines bool) (*T, error) {
	top := place{source: source}
	if len(data) > maxFileSize {
		return nil, top.errorf("it is larger than the limit of 1 MiB; is this the right file?")
	}
	root, err := parseYAML(top, data)
	if err != nil {
		return nil, err
	}
	w := walker{withLines: withLines}
	settings := w.mapping(root, reflect.TypeFor[T](), top)
	if w.err != nil {
		return nil, w.err
	}
	v := viper.New()
	var doc T
	err = errors.Join(v.MergeConfigMap(settings), v.UnmarshalExact(&doc, func(c *mapstructure.DecoderConfig) {
		c.TagName, c.WeaklyTypedInput, c.DecodeHook = "key", false, nil
	}))
	if err != nil {
		return nil, top.errorf("%v", err)
	}
	return &doc, nil
}

// parseYAML returns the only document in data.
func parseYAML(top place, data []byte) (*yaml.Node, error) {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, top.errorf("the file is empty; list your stores under `stores:`, or delete it and run `gemsctl init URL...`")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, explainSyntax(top, data, err)
		case isNull(doc.Content[0]):
		case root != nil:
			top.line = doc.Line
			return nil, top.errorf("a second YAML document starts here; remove the --- line and merge the two")
		default:
			root = doc.Content[0]
		}
	}
}

// explainSyntax adds the likely cause to the YAML parser's terse complaint.
func explainSyntax(at place, data []byte, err error) error {
	parts := syntaxError().FindStringSubmatch(err.Error())
	at.line, _ = strconv.Atoi(parts[1])
	problem := parts[2]
	hint := "check the indentation, and put quotes round a value that starts with @, * or %, or has ${ inside { }"
	switch {
	case strings.Contains(problem, "anchor"):
		// The parser quotes the text, which may be a secret.
		problem, hint = "a value starts with * but names no anchor", "put quotes round it"
	case strings.Contains(problem, "UTF") || strings.Contains(problem, "Unicode") || strings.Contains(problem, "control characters"):
		hint = "save the file as UTF-8 text"
	default:
		for _, slip := range commonSlips {
			if found := slip.pattern.FindIndex(data); found != nil {
				at.line, problem, hint = 1+bytes.Count(data[:found[0]], []byte("\n")), slip.problem, slip.hint
				break
			}
		}
	}
	return at.errorf("not valid YAML: %s; %s", problem, hint)
}

func isNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" }

func followAlias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// walker checks YAML nodes against the shape of a document and turns them into
// settings for viper, which by itself knows no lines and hides repeated keys.
type walker struct {
	checker
	withLines bool
	visited   int
}

func (w *walker) line(n *yaml.Node) int {
	if w.withLines {
		return n.Line
	}
	return 0
}

func (w *walker) stopped(at place) bool {
	if w.visited++; w.visited > maxValues {
		w.failf(at, "the file expands to more than the limit of %d values", maxValues)
	}
	return w.err != nil
}

func (w *walker) node(n *yaml.Node, shape reflect.Type, at place) any {
	switch n = followAlias(n); {
	case w.stopped(at):
		return nil
	case shape == reflect.TypeFor[value]():
		return w.scalar(n, at)
	case shape == reflect.TypeFor[words]():
		return w.words(n, at)
	case shape.Kind() == reflect.Slice:
		return w.list(n, shape.Elem(), at)
	default:
		return w.mapping(n, shape, at)
	}
}

func (w *walker) scalar(n *yaml.Node, at place) value {
	switch {
	case n.Kind != yaml.ScalarNode:
		w.failf(at, "expected a single value; put quotes round text that starts with [ or {")
	case !strings.HasPrefix(n.ShortTag(), "!!"):
		w.failf(at, "YAML reads a leading ! as a tag; put quotes round the value")
	case n.ShortTag() == "!!binary":
		w.failf(at, "the value is not UTF-8 text; rename it")
	case isNull(n) || strings.TrimSpace(n.Value) == "":
		w.failf(at, "the value is empty; give one or remove the key")
	case strings.ContainsFunc(n.Value, isHidden):
		w.failf(at, "the value holds a line break or an invisible character; type it again")
	}
	return value{at, n.Value}
}

// isHidden spares the zero-width joiners, which some scripts need for spelling.
func isHidden(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) && !unicode.Is(unicode.Join_Control, r)
}

func (w *walker) list(n *yaml.Node, element reflect.Type, at place) []any {
	ofValues := element == reflect.TypeFor[value]()
	switch {
	case ofValues && n.Kind == yaml.ScalarNode:
		return []any{w.scalar(n, at)}
	case n.Kind != yaml.SequenceNode && !isNull(n):
		w.failf(at, "expected a list; start each entry with \"- \"")
	case ofValues && len(n.Content) == 0:
		// Read as "everything", an empty list would do the opposite of what it says.
		w.failf(at, "the list is empty; fill it or remove the key")
	}
	items := []any{}
	for i, item := range n.Content {
		items = append(items, w.node(item, element, place{at.source, w.line(item), fmt.Sprintf("%s[%d]", at.key, i)}))
	}
	return items
}

func (w *walker) mapping(n *yaml.Node, shape reflect.Type, at place) map[string]any {
	fields := map[string]reflect.Type{}
	settings := map[string]any{"place": at}
	for _, field := range reflect.VisibleFields(shape) {
		key := field.Tag.Get("key")
		// The value of a key with this tag may stand for the whole mapping.
		if field.Tag.Get("alone") != "" && n.Kind == yaml.ScalarNode {
			settings[key] = w.scalar(n, at)
			return settings
		}
		if key != "" && !field.Anonymous {
			fields[key] = field.Type
		}
	}
	if n.Kind != yaml.MappingNode && !isNull(n) {
		w.failf(at, "expected \"key: value\" pairs, with the keys %s", strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		return settings
	}
	// Mappings merged with << queue up behind n, and fill only what is unset.
	for queue := []*yaml.Node{n}; len(queue) > 0 && !w.stopped(at); queue = queue[1:] {
		seen := map[string]int{}
		for pair := range slices.Chunk(queue[0].Content, 2) {
			key := strings.ReplaceAll(strings.ToLower(pair[0].Value), "-", "_")
			here := at.child(key, w.line(pair[0]))
			switch {
			case w.stopped(at):
				return settings
			case seen[key] > 0:
				w.failf(here, "the key is already set on line %d; keep one", seen[key])
			case key == "<<":
				queue = append(queue, w.merged(followAlias(pair[1]), here)...)
			case fields[key] == nil:
				w.unknownKey(pair[0], pair[1], at, slices.Sorted(maps.Keys(fields)))
			case settings[key] == nil:
				settings[key] = w.node(pair[1], fields[key], here)
			}
			seen[key] = pair[0].Line
		}
	}
	return settings
}

func (w *walker) merged(n *yaml.Node, at place) []*yaml.Node {
	sources := []*yaml.Node{n}
	if n.Kind == yaml.SequenceNode {
		sources = slices.Clone(n.Content)
	}
	for i := range sources {
		if sources[i] = followAlias(sources[i]); w.stopped(at) || sources[i].Kind != yaml.MappingNode {
			w.failf(at, "only \"key: value\" pairs can be merged")
			return nil
		}
	}
	return sources
}

// unknownKey quotes no more than a word, and only one that is surely a key: a
// missing space or a stray comma turns part of a secret into a key.
func (w *walker) unknownKey(key, val *yaml.Node, in place, valid []string) {
	word := fmt.Sprintf("%.40s", keyWord().FindString(key.Value))
	closest := nearest(word, valid)
	switch at := in.child(word, w.line(key)); {
	case strings.EqualFold(word, closest):
		w.failf(at, "write a colon and a space after the key")
	case isNull(val) && distance(word, closest) > 2 && (strings.HasPrefix(in.key, "stores") || in.key == "notify"):
		in.line = at.line
		w.failf(in, "unknown key with no value; put quotes round a value that holds a comma")
	case strings.HasPrefix(strings.ToLower(word), "pass") && slices.Contains(valid, "identity_file"):
		w.failf(at, "gems takes no passwords; SFTP logs in with identity_file or ssh-agent, and S3 with access_key and secret_key")
	case !resembles(word, closest):
		w.failf(at, "unknown key; valid here: %s", strings.Join(valid, ", "))
	default:
		w.failf(at, "unknown key; did you mean %q? Valid here: %s", closest, strings.Join(valid, ", "))
	}
}

func distance(a, b string) int {
	return levenshtein.ComputeDistance(strings.ToLower(a), strings.ToLower(b))
}

// resembles reports whether a word could be a slip for a choice.
func resembles(word, choice string) bool { return distance(word, choice) <= max(len(choice)/2, 2) }

// nearest returns the choice that word most resembles. There must be one.
func nearest(word string, choices []string) string {
	return slices.MinFunc(choices, func(a, b string) int { return distance(word, a) - distance(word, b) })
}
