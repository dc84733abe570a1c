package client

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// CheckPipelineName checks the name of a pipeline or a stage.
func CheckPipelineName(name string) (string, error) {
	odd := func(r rune) bool {
		return !unicode.In(r, unicode.L, unicode.M, unicode.N) && !strings.ContainsRune("._-", r)
	}
	if name == "" || len(name) > 64 || strings.ContainsFunc(name, odd) || strings.ContainsAny(name[:1], ".-") {
		return "", fmt.Errorf("%.70q will not do as a name; use up to 64 letters, digits, dots, - and _", name)
	}
	return name, nil
}

// Validate refuses a pipeline that cannot run in any archive.
func (s PipelineSpec) Validate() error {
	_, err := CheckPipelineName(s.Name)
	err = cmp.Or(err, s.Output.Validate(), s.Source.Validate())
	for i := 0; i < len(s.Stages) && err == nil; i++ {
		stage := s.Stages[i]
		if err = stage.Validate(); slices.IndexFunc(s.Stages, func(other Stage) bool { return other.Name == stage.Name }) < i {
			err = fmt.Errorf("two stages are named %s; rename one", stage.Name)
		}
	}
	switch {
	case err != nil:
	case len(s.Stages) == 0 || len(s.Stages) > MaxStages:
		err = fmt.Errorf("a pipeline has from 1 to %d stages; list them under stages", MaxStages)
	case s.Source.Stream == "" && (s.Trigger != nil || s.Quality != nil):
		err = errors.New("a trigger and a quality apply to a stream, and the source is a collection; remove them")
	case s.Trigger != nil && (s.Trigger.When == "" || s.Trigger.For < 0):
		err = errors.New("the trigger needs a condition; give it as when")
	case s.OnDemand && s.AsFiles:
		err = errors.New("nobody can subscribe to a folder; make the output a stream, or remove on_demand")
	case slices.ContainsFunc(append([]Path{s.Source.Stream}, s.Source.Streams...), func(p Path) bool { return p == s.Output }):
		err = errors.New("the output is also the source; choose another")
	case s.Quality != nil && slices.ContainsFunc(s.Stages, func(stage Stage) bool { return stage.Each == EachStream }):
		err = errors.New("a quality cannot see the backlog inside a stage that takes the whole stream; give every stage each: item, span or batch, or remove the quality")
	case s.Quality != nil:
		err = s.Quality.Validate()
	}
	if err != nil {
		return Errorf(CodeUsage, "%v", err)
	}
	return nil
}

func checkFormat(format StreamFormat) error {
	if !slices.Contains([]StreamFormat{"", FormatLines, FormatJSON, FormatBytes}, format) {
		return fmt.Errorf("the format %.40q is unknown; choose lines, json or bytes", format)
	}
	return nil
}

func validateAll(paths []Path, optional Path) (err error) {
	if optional != "" {
		err = optional.Validate()
	}
	for _, path := range paths {
		err = cmp.Or(err, path.Validate())
	}
	if len(paths) > MaxRecipePaths {
		return fmt.Errorf("%d paths are more than the limit of %d; name their folder", len(paths), MaxRecipePaths)
	}
	return err
}

// Validate refuses a source whose settings do not go together.
func (s PipelineSource) Validate() error {
	one, several, files := s.Stream != "", len(s.Streams) > 0, len(s.Files) > 0 || s.Match != ""
	switch {
	case one && several || (one || several) == files:
		return errors.New("the source is one of: a stream, streams, or files and match; give just one")
	case files && !reflect.ValueOf(s.View).IsZero():
		return errors.New("where, fields, every and window apply to streams; choose among files with match")
	case !one && s.To != nil:
		return errors.New("from and to apply to a single stream; remove them")
	case !files && s.Format != "":
		return errors.New("a stream has its own format; remove this one")
	}
	return cmp.Or(checkFormat(s.Format), validateAll(slices.Concat(s.Streams, s.Files), s.Stream))
}

// Validate refuses a stage whose settings do not go together.
func (s Stage) Validate() error {
	const mostRetries = 100
	_, err := CheckPipelineName(s.Name)
	switch {
	case len(s.Command) == 0 || strings.TrimSpace(s.Command[0]) == "":
		return errors.New("the stage has no command; give it as run")
	case len(strings.Join(slices.Concat(s.Command, s.Env), " ")) > MaxCommandBytes:
		return fmt.Errorf("the command is longer than %d KiB; store it as a file, and name that in tools", MaxCommandBytes>>10)
	case !slices.Contains([]StageUnit{EachStream, EachSpan, EachItem, EachBatch}, s.Each):
		return fmt.Errorf("each is %.40q; choose stream, span, item or batch", s.Each)
	case s.Copies < 0 || s.Copies > MaxStageCopies || s.Retries < 0 || s.Retries > mostRetries || s.Timeout < 0:
		return fmt.Errorf("a stage has up to %d copies and %d retries", MaxStageCopies, mostRetries)
	case s.Copies > 1 && s.Each == EachStream:
		return errors.New("copies would each see a part of the stream; if the command keeps no state, add each: item, span or batch")
	case s.SetAside && s.Each != EachItem && s.Each != EachSpan:
		return errors.New("only an item or a span can be set aside; add each: item or each: span")
	case s.Suffix != "" && (s.Suffix[0] != '.' || len(s.Suffix) > 32 || strings.ContainsAny(s.Suffix, "/\x00")):
		return errors.New("a suffix starts with a dot, like .png")
	case slices.ContainsFunc(s.Env, func(pair string) bool { return strings.Index(pair, "=") < 1 }):
		return errors.New("each entry of env is NAME=VALUE")
	case s.Sealed && s.Tools == "":
		return errors.New("a sealed stage has only its tools; name them")
	}
	return cmp.Or(err, checkFormat(s.Format), validateAll(s.Inputs, s.Tools))
}
