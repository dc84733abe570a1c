package trigger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/lazy"
	"github.com/gems-archive/gems/internal/stream/view"
)

const (
	// DefaultQuiet is the least time between two notifications of a trigger that names none.
	DefaultQuiet = time.Minute
	minQuiet     = client.Duration(time.Second)
	maxMessage   = 500
	maxParams    = 64
	// recordFile stands for the archive file of a large record.
	recordFile = "{file}"
)

var (
	paramKey    = lazy.Regexp(`^[A-Za-z_][A-Za-z0-9_]*$`)
	placeholder = lazy.Regexp(`\$?\{[A-Za-z_][A-Za-z0-9_]*\}`)
	// inert values are one name in a path, and mean the same to a shell as to any other program.
	inert = lazy.Regexp(`^[\pL\pN_][\pL\pN._+:=@-]*$`)
)

// Check refuses a rule that could not be acted on.
func Check(rule client.TriggerRule) error {
	if err := view.Check(rule.View); err != nil {
		return err
	}
	switch {
	case rule.Run != nil && (rule.Message != "" || rule.Quiet != 0):
		return client.Errorf(client.CodeUsage, "a trigger makes a run or sends a notification; add two triggers for both")
	case rule.Run != nil:
		_, err := newTemplate(rule)
		return err
	case len(rule.Params) > 0:
		return client.Errorf(client.CodeUsage, "parameters are for a run; choose what a notification shows with --fields")
	case len(rule.Message) > maxMessage:
		return client.Errorf(client.CodeUsage, "the message is longer than %d bytes; shorten it", maxMessage)
	case rule.Quiet != 0 && rule.Quiet < minQuiet:
		return client.Errorf(client.CodeUsage, "notifications are at least %s apart; give a longer quiet time", minQuiet)
	}
	return nil
}

// template makes a step of each record. A record's values reach the command only in its
// environment and in the names of its files, so that no shell ever reads one as code.
type template struct {
	client.Step
	// fields has the field that each parameter comes from.
	fields map[string]string
}

func newTemplate(rule client.TriggerRule) (*template, error) {
	t := &template{Step: *rule.Run, fields: map[string]string{}}
	size := len(strings.Join(slices.Concat(t.Command, t.Env), " "))
	switch {
	case len(t.Command) == 0 || len(t.Outputs) == 0:
		return nil, client.Errorf(client.CodeUsage, "a run needs a command and an output, as in --out 'out/{position}.txt' -- CMD")
	case size > client.MaxCommandBytes || len(rule.Params) > maxParams || max(len(t.Inputs), len(t.Outputs)) > client.MaxRecipePaths:
		return nil, client.Errorf(client.CodeUsage, "a trigger may have %d parameters, %d paths and a command of %d bytes; move the rest into a script",
			maxParams, client.MaxRecipePaths, client.MaxCommandBytes)
	}
	for _, param := range rule.Params {
		key, field, renamed := strings.Cut(param, "=")
		if !renamed {
			field = key
		}
		_, fixed := t.Meta.Get(key)
		if !paramKey().MatchString(key) || field == "" || fixed || t.isParam(key) || key == "file" {
			return nil, client.Errorf(client.CodeUsage, "the parameter %.60q needs a name of its own, of letters, digits and _; write K=FIELD", param)
		}
		t.fields[key] = field
	}
	return t, cmp.Or(t.Meta.Validate(), t.checkPaths(), t.checkCommand())
}

func (t *template) isParam(key string) bool {
	_, chosen := t.fields[key]
	return chosen || key == "position" || key == "stream"
}

func (t *template) checkPaths() error {
	for i, path := range slices.Concat(t.Inputs, t.Outputs) {
		if path == recordFile && i < len(t.Inputs) {
			continue
		}
		for _, mark := range placeholder().FindAllString(string(path), -1) {
			key := strings.Trim(mark, "${}")
			if _, fixed := t.Meta.Get(key); mark[0] == '$' || key == "stream" || !fixed && !t.isParam(key) {
				return client.Errorf(client.CodeUsage, "%s in the path %.200q is neither {position} nor a parameter; add --param %s", mark, path, key)
			}
		}
		if err := path.Validate(); err != nil {
			return err
		}
	}
	return nil
}

func (t *template) checkCommand() error {
	for i, word := range t.Command {
		for _, mark := range placeholder().FindAllString(word, -1) {
			key := strings.Trim(mark, "{}")
			if _, chosen := t.fields[key]; (chosen || key == "file" || key == "stream") && !t.isPathAt(i) {
				return client.Errorf(client.CodeUsage, "a record's value cannot be put inside %.60q, where a shell might run it; write \"$%s\" in a script instead of %s", word, key, mark)
			}
		}
	}
	return nil
}

// isPathAt reports whether a word of the command is just one of its files, and not a program or a script.
func (t *template) isPathAt(i int) bool {
	path := client.Path(t.Command[i])
	return (slices.Contains(t.Inputs, path) || slices.Contains(t.Outputs, path)) && i > 0 && !scriptOption().MatchString(t.Command[i-1])
}

var scriptOption = lazy.Regexp(`^-[a-z]*[ce]$`)

// values are a record's parameters.
func (t *template) values(stream client.Path, format client.StreamFormat, r client.Record) (map[string]client.Value, error) {
	values := map[string]client.Value{}
	maps.Insert(values, t.Meta.All())
	values["position"] = client.Value{Type: client.TypeNumber, Text: strconv.FormatInt(r.Position, 10)}
	values["stream"] = client.Value{Text: string(stream)}
	if r.File != nil && slices.Contains(t.Inputs, recordFile) {
		values["file"] = client.Value{Text: string(r.File.Path)}
	}
	fields := view.NewFields(format, slices.Collect(maps.Values(t.fields))...)
	fields.Of(r)
	for key, field := range t.fields {
		value, ok := fields.Value(field)
		if !ok {
			return nil, fmt.Errorf("it has no field %.60q", field)
		}
		if value.Type == client.TypeNumber {
			value = client.ParseValue(value.Text) // metadata keeps a long id as text
		}
		values[key] = value
	}
	return values, nil
}

func (t *template) step(stream client.Path, format client.StreamFormat, r client.Record) (client.Step, error) {
	values, err := t.values(stream, format, r)
	if err != nil {
		return client.Step{}, err
	}
	fill := func(path client.Path) client.Path {
		return client.Path(placeholder().ReplaceAllStringFunc(string(path), func(mark string) string {
			value, known := values[strings.Trim(mark, "{}")]
			if !known {
				err = fmt.Errorf("it is not a file of the archive, as only records over %d KiB are", client.MaxInline>>10)
			} else if mark != recordFile && !inert().MatchString(strings.TrimPrefix(value.Text, negative(value, path, mark))) {
				err = fmt.Errorf("its value %.60q cannot be part of the path %.200q", value.Text, path)
			}
			return value.Text
		}))
	}
	step := t.Step
	step.Command, step.Inputs, step.Outputs = slices.Clone(t.Command), slices.Clone(t.Inputs), slices.Clone(t.Outputs)
	for _, paths := range [][]client.Path{step.Inputs, step.Outputs} {
		for i, path := range paths {
			paths[i] = fill(path)
		}
	}
	for i, word := range t.Command {
		if t.isPathAt(i) {
			step.Command[i] = string(fill(client.Path(word)))
		} else {
			step.Command[i] = strings.NewReplacer("${position}", "${position}", "{position}", values["position"].Text).Replace(word)
		}
	}
	if err == nil {
		step.Meta, err = client.NewMeta(values)
	}
	return step, err
}

// negative is the sign that a value may begin with: a number's, where it cannot make an option of the path.
func negative(value client.Value, path client.Path, mark string) string {
	if value.Type == client.TypeNumber && !strings.HasPrefix(string(path), mark) {
		return "-"
	}
	return ""
}
