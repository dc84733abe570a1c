package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gems-archive/gems/client"
)

const defaultStageRetries = 2

// words is a command: a script for the shell, or a list of arguments. Unlike a value, it may span lines.
type words struct {
	place
	args []string
}

type pipelineDocument struct {
	Place   place
	Name    value       `key:"name"`
	Source  sourceEntry `key:"source"`
	Trigger struct {
		Place place
		When  value `key:"when" alone:"yes"`
		For   value `key:"for"`
	} `key:"trigger"`
	Quality qualityEntry `key:"quality"`
	On      []value      `key:"on"`
	Stages  []stageEntry `key:"stages"`
	Output  struct {
		Place  place
		Stream value `key:"stream" alone:"yes"`
		Folder value `key:"folder"`
	} `key:"output"`
	OnDemand value `key:"on_demand"`
}

type sourceEntry struct {
	Place      place
	Stream     value   `key:"stream" alone:"yes"`
	Streams    []value `key:"streams"`
	Files      []value `key:"files"`
	Match      value   `key:"match"`
	Format     value   `key:"format"`
	From       value   `key:"from"`
	To         value   `key:"to"`
	Where      value   `key:"where"`
	Fields     []value `key:"fields"`
	Every      value   `key:"every"`
	Window     value   `key:"window"`
	Aggregates []value `key:"aggregates"`
	Having     value   `key:"having"`
}

type qualityEntry struct {
	Place       place
	Latency     value `key:"latency"`
	MinArriving value `key:"min_arriving"`
	MinWhole    value `key:"min_whole"`
	Mode        value `key:"mode"`
	Detector    words `key:"detector"`
	Reducer     words `key:"reducer"`
	Tools       value `key:"tools"`
}

type stageEntry struct {
	Place      place
	Name       value   `key:"name"`
	Run        words   `key:"run"`
	Each       value   `key:"each"`
	Format     value   `key:"format"`
	Suffix     value   `key:"suffix"`
	Env        []value `key:"env"`
	Inputs     []value `key:"inputs"`
	Tools      value   `key:"tools"`
	Sealed     value   `key:"sealed"`
	On         []value `key:"on"`
	Reduces    value   `key:"reduces"`
	Copies     value   `key:"copies"`
	Standby    value   `key:"standby"`
	Repeatable value   `key:"repeatable"`
	Timeout    value   `key:"timeout"`
	Retries    value   `key:"retries"`
	OnFailure  value   `key:"on_failure"`
	OKExit     []value `key:"ok_exit"`
}

// LoadPipeline reads and checks a pipeline's file. Unless that has a name, it is named after the file.
func LoadPipeline(file string) (spec client.PipelineSpec, err error) {
	top := place{source: file}
	data, err := readHead(file)
	if err != nil {
		return spec, top.errorf("cannot read the pipeline (%v); check its path and permissions", cmp.Or(errors.Unwrap(err), err))
	}
	doc, err := decodeAs[pipelineDocument](file, data, true)
	if err != nil {
		if problem, _, empty := strings.Cut(err.Error(), "list your stores"); empty {
			err = client.Errorf(client.CodeUsage, "%sa pipeline needs a source, stages and an output", problem)
		}
		return spec, err
	}
	c := &checker{}
	spec = client.PipelineSpec{
		Name:   read(c, doc.Name, client.CheckPipelineName, strings.Join(strings.Fields(strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))), "-")),
		Source: c.source(doc.Source, top), Quality: c.quality(doc.Quality),
		Output:  read(c, cmp.Or(doc.Output.Stream, doc.Output.Folder), parseArchivePath, ""),
		AsFiles: doc.Output.Folder.given(), OnDemand: read(c, doc.OnDemand, parseBool, false),
	}
	if doc.Output.Stream.given() == spec.AsFiles {
		c.failf(cmp.Or(doc.Output.Place, top.child("output", 0)), "name either a stream or a folder for the results")
	}
	if t := doc.Trigger; t.Place != (place{}) {
		c.require(t.Place, "when", t.When)
		spec.Trigger = &client.PipelineTrigger{When: t.When.text, For: client.Duration(read(c, t.For, parsePositiveDuration, 0))}
	}
	for i, e := range doc.Stages {
		if e.On == nil {
			e.On = doc.On
		}
		spec.Stages = append(spec.Stages, c.stage(e, i))
	}
	c.refuseAt(top, spec.Validate())
	return spec, c.err
}

func (c *checker) refuseAt(at place, err error) {
	if err != nil {
		c.failf(at, "%v", err)
	}
}

func readEach[T any](c *checker, values []value, parse func(string) (T, error)) (all []T) {
	for _, v := range values {
		all = append(all, read(c, v, parse, *new(T)))
	}
	return all
}

func asText(text string) (string, error) { return text, nil }

func parseArchivePath(text string) (client.Path, error) {
	path, err := client.CleanPath(text)
	return path, cmp.Or(err, path.Validate())
}

func (c *checker) format(v value) client.StreamFormat {
	return client.StreamFormat(read(c, v, oneOf("lines", "json", "bytes"), ""))
}

// parseStreamPlace takes no time that is relative to now, which would make the same file another pipeline each time.
func parseStreamPlace(text string) (client.Start, error) {
	if position, err := strconv.ParseInt(text, 10, 64); err == nil && position >= 0 {
		return client.Start{Kind: client.FromPosition, Position: position}, nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.Replace(strings.ToUpper(text), " ", "T", 1), time.Local); err == nil {
			return client.Start{Kind: client.FromTime, Time: t.UTC()}, nil
		}
	}
	switch strings.ToLower(text) {
	case "start":
		return client.Start{Kind: client.FromStart}, nil
	case "now":
		return client.Start{Kind: client.FromNow}, nil
	}
	return client.Start{}, fmt.Errorf("%.40q is no place in a stream; write start, now, a position, or a time like 2027-03-01T14:00", text)
}

func (c *checker) source(e sourceEntry, top place) client.PipelineSource {
	s := client.PipelineSource{
		Stream: read(c, e.Stream, parseArchivePath, ""), From: read(c, e.From, parseStreamPlace, client.Start{Kind: client.FromStart}),
		Streams: readEach(c, e.Streams, parseArchivePath), Files: readEach(c, e.Files, parseArchivePath), Match: e.Match.text, Format: c.format(e.Format),
		View: client.View{
			Where: e.Where.text, Fields: readEach(c, e.Fields, asText), Every: client.Duration(read(c, e.Every, parsePositiveDuration, 0)),
			Window: client.Duration(read(c, e.Window, parsePositiveDuration, 0)), Aggregates: readEach(c, e.Aggregates, asText), Having: e.Having.text,
		},
	}
	if e.To.given() {
		s.To = new(read(c, e.To, parseStreamPlace, client.Start{}))
	}
	if e.From.given() && !e.Stream.given() {
		c.failf(e.From.place, "it applies to a single stream; remove it")
	}
	c.refuseAt(cmp.Or(e.Place, top.child("source", 0)), s.Validate())
	return s
}

func parseFraction(text string) (float64, error) {
	number, isPercent := strings.CutSuffix(text, "%")
	share, err := parseNumber(strings.TrimSpace(number))
	if isPercent {
		share /= 100
	}
	if err != nil || share < 0 || share > 1 {
		return 0, fmt.Errorf("%.40q is not a share; write 80%% or 0.8", text)
	}
	return share, nil
}

func (c *checker) quality(e qualityEntry) *client.Quality {
	if e.Place == (place{}) {
		return nil
	}
	c.require(e.Place, "latency", e.Latency)
	arriving := 1.0
	if len(e.Detector.args) > 0 {
		arriving = 0
	}
	q := &client.Quality{
		Latency: client.Duration(read(c, e.Latency, parsePositiveDuration, 0)), Mode: client.QualityMode(read(c, e.Mode, oneOf("drop", "reduce", "mixed"), "")),
		MinArriving: read(c, e.MinArriving, parseFraction, arriving), MinWhole: read(c, e.MinWhole, parseFraction, 0),
		Detector: e.Detector.args, Reducer: e.Reducer.args, Tools: read(c, e.Tools, parseArchivePath, ""),
	}
	c.refuseAt(e.Place, q.Validate())
	return q
}

func (c *checker) stage(e stageEntry, index int) client.Stage {
	s := client.Stage{
		Name: read(c, e.Name, client.CheckPipelineName, strconv.Itoa(index+1)), Command: e.Run.args,
		Each: client.StageUnit(read(c, e.Each, oneOf("stream", "span", "item", "batch"), "stream")), Format: c.format(e.Format), Suffix: e.Suffix.text,
		Env: readEach(c, e.Env, asText), Inputs: readEach(c, e.Inputs, parseArchivePath), Tools: read(c, e.Tools, parseArchivePath, ""),
		Sealed: read(c, e.Sealed, parseBool, false), On: readEach(c, e.On, parseLabel), Reduces: read(c, e.Reduces, parseBool, false),
		Copies: read(c, e.Copies, countUpTo(client.MaxStageCopies), 1), NoStandby: !read(c, e.Standby, parseBool, true),
		Varies: !read(c, e.Repeatable, parseBool, true), Timeout: client.Duration(read(c, e.Timeout, parsePositiveDuration, 0)),
		Retries: defaultStageRetries, SetAside: read(c, e.OnFailure, oneOf("stop", "set_aside"), "stop") != "stop",
		OKExit: slices.Compact(readEach(c, e.OKExit, countUpTo(255))),
	}
	if e.Retries.text == "0" {
		s.Retries = 0
	} else {
		s.Retries = read(c, e.Retries, countUpTo(100), s.Retries)
	}
	c.refuseAt(e.Place, s.Validate())
	return s
}
