package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/stream/source"
)

const (
	largestRecord    = 1 << 30
	longestPublisher = 128
)

// sourceKind is a flag that names where records come from.
type sourceKind struct {
	flag, usage string
	// format is that of a stream that it creates, if not lines.
	format client.StreamFormat
	// options are the flags that go with it and not with every source.
	options []string
	open    func(ctx context.Context, a *app, f *publishFlags, address string) (source.Source, error)
}

var landmarkFlags = []string{"landmark", "landmark-size", "landmark-every"}

func sourceKinds() []sourceKind {
	return []sourceKind{
		{options: landmarkFlags, open: openPipe},
		{flag: "file", usage: "follow the growing `FILE`, through rotation and truncation", open: openFile,
			options: append([]string{"once", "poll", "settle"}, landmarkFlags...)},
		{flag: "watch", usage: "publish each finished file in and below `FOLDER`", format: client.FormatBytes, open: openFolder,
			options: []string{"once", "poll", "settle", "exclude"}},
		{flag: "url", usage: "publish the body at `URL` whenever it changes; ${VAR} in it reads the environment", format: client.FormatBytes, open: openURL,
			options: []string{"once", "poll", "timeout"}},
		{flag: "kafka", usage: "publish each message of the `TOPIC` kafka://HOST:PORT/NAME", format: client.FormatBytes, open: openKafka},
	}
}

// publishFlags are those of `stream publish`.
type publishFlags struct {
	// presumed says that neither a flag nor the stream gives the format.
	presumed              bool
	stream                client.Path
	format                client.StreamFormat
	pairs, exclude        []string
	publisher             string
	framing               source.Framing
	once                  bool
	poll, timeout, giveUp time.Duration
	settle                *time.Duration
}

func (f *publishFlags) define(cmd *cobra.Command) {
	flags := cmd.Flags()
	for _, kind := range sourceKinds()[1:] {
		flags.String(kind.flag, "", kind.usage)
	}
	f.framing.MaxRecord, f.timeout = client.MaxLoaded, time.Minute
	parsedFlag(cmd, &f.format, "format", "read the input as `FORMAT`: lines, json or bytes (default: the stream's; for a new one lines, or bytes with --watch and --url)", parseRecordFormat)
	flags.StringArrayVar(&f.pairs, "meta", nil, "give the stream the metadata `KEY=VALUE`; may be repeated")
	parsedFlag(cmd, &f.publisher, "publisher", "publish as `NAME`, so that the same input given again adds only what is missing", parsePublisher)
	parsedFlag(cmd, &f.framing.Marker, "landmark", "end a span at a record that contains `TEXT`, or a record of bytes after it; takes escapes such as \\n and \\xff", parseMarker)
	parsedFlag(cmd, &f.framing.SpanSize, "landmark-size", "end a span, or a record of bytes, after `SIZE`", parseLimit)
	parsedFlag(cmd, &f.framing.SpanTime, "landmark-every", "end a span every `DURATION`", parsePeriod)
	parsedFlag(cmd, &f.framing.MaxRecord, "max-record", "refuse a line, JSON record or body over `SIZE` (default 64MiB)", parseRecordLimit)
	flags.BoolVar(&f.once, "once", false, "publish what the source has now, and end")
	parsedFlag(cmd, &f.poll, "poll", "look for more every `DURATION` (default 100ms for a file, 1s for a folder, 10s for a URL)", parsePeriod)
	parsedFlag(cmd, &f.settle, "settle", "take a file as finished once it has rested for `DURATION` (default 2s, or 1m on a network file system)",
		func(text string) (*time.Duration, error) {
			length, err := config.ParseDuration(text)
			return &length, err
		})
	excludeFlag(cmd, &f.exclude)
	parsedFlag(cmd, &f.timeout, "timeout", "wait `DURATION` for a URL's whole answer (default 1m)", parsePeriod)
	parsedFlag(cmd, &f.giveUp, "give-up", "fail once gemsd has been out of reach for `DURATION` (default: wait for it)", parsePeriod)
}

func (f *publishFlags) request(typed string) (req client.PublishRequest, err error) {
	if req.Name, err = client.CleanPath(typed); err != nil {
		return req, err
	}
	req.Format, f.stream = f.format, req.Name
	req.Meta, err = client.ParseMeta(f.pairs)
	return req, err
}

// source opens the one source that is named, and refuses the options of others.
func (f *publishFlags) source(ctx context.Context, a *app, cmd *cobra.Command) (sourceKind, source.Source, error) {
	flags, kinds := cmd.Flags(), sourceKinds()
	chosen, address := kinds[0], ""
	for _, kind := range kinds[1:] {
		if !flags.Changed(kind.flag) {
			continue
		}
		if chosen.flag != "" {
			return kind, nil, usagef("--%s and --%s are two sources; run a publisher for each", chosen.flag, kind.flag)
		}
		if chosen, address = kind, flags.Lookup(kind.flag).Value.String(); address == "" {
			return kind, nil, usagef("--%s is empty; name the source", kind.flag)
		}
	}
	for _, kind := range kinds {
		for _, option := range kind.options {
			if flags.Changed(option) && !slices.Contains(chosen.options, option) {
				return kind, nil, usagef("--%s does not go with %s; see `%s --help`", option, chosen, cmd.CommandPath())
			}
		}
	}
	src, err := chosen.open(ctx, a, f, address)
	return chosen, src, err
}

func (k sourceKind) String() string {
	if k.flag == "" {
		return "standard input"
	}
	return "--" + k.flag
}

func openPipe(_ context.Context, a *app, f *publishFlags, _ string) (source.Source, error) {
	if a.canAsk {
		a.warn("Reading records from the terminal; end with Ctrl-D.")
	}
	return source.Pipe{Input: a.stdin, Repeatable: f.publisher != "", Presumed: f.presumed}, nil
}

func openFile(_ context.Context, _ *app, f *publishFlags, path string) (source.Source, error) {
	file := source.File{Path: path, Once: f.once, Poll: cmp.Or(f.poll, 100*time.Millisecond), Settle: f.settleIn(filepath.Dir(path))}
	return file, file.Check()
}

func openFolder(_ context.Context, a *app, f *publishFlags, path string) (source.Source, error) {
	excluded, err := client.Excluder(f.exclude)
	folder := source.Folder{
		Path: path, Once: f.once, Poll: cmp.Or(f.poll, time.Second), Settle: f.settleIn(path),
		Excluded: excluded, Private: a.ownFolders,
	}
	return folder, cmp.Or(err, folder.Check())
}

func openURL(_ context.Context, _ *app, f *publishFlags, typed string) (source.Source, error) {
	address, err := config.FlagSecret("--url", typed).Resolve()
	if err != nil {
		return nil, err
	}
	return source.URL{Once: f.once, Poll: cmp.Or(f.poll, 10*time.Second), Timeout: f.timeout}.At(address)
}

func (f *publishFlags) settleIn(folder string) time.Duration {
	if f.settle != nil {
		return *f.settle
	}
	return source.DefaultSettle(folder)
}

func parseRecordFormat(text string) (client.StreamFormat, error) {
	switch format := client.StreamFormat(strings.ToLower(text)); format {
	case client.FormatLines, client.FormatJSON, client.FormatBytes:
		return format, nil
	}
	return "", errors.New("write lines, json or bytes")
}

func parsePublisher(text string) (string, error) {
	if text == "" || len(text) > longestPublisher || plain(text) != text {
		return "", fmt.Errorf("write 1 to %d bytes of plain text", longestPublisher)
	}
	return text, nil
}

func parseMarker(text string) (marker []byte, err error) {
	for text != "" {
		if strings.HasPrefix(text, `\0`) && !strings.ContainsAny(text[2:min(3, len(text))], "01234567") {
			text = `\x00` + text[2:]
		}
		if text[0] != '\\' {
			marker, text = append(marker, text[0]), text[1:]
			continue
		}
		value, multibyte, rest, err := strconv.UnquoteChar(text, 0)
		if err != nil {
			return nil, errors.New(`a backslash begins an escape such as \n, \0 or \xff; write \\ for itself`)
		}
		if text = rest; multibyte {
			marker = utf8.AppendRune(marker, value)
		} else {
			marker = append(marker, byte(value))
		}
	}
	if len(marker) == 0 {
		return nil, errors.New("it is empty")
	}
	return marker, nil
}

func parseRecordLimit(text string) (int, error) {
	size, err := config.ParseSize(text)
	if err == nil && (size <= 0 || size > largestRecord) {
		err = errors.New("a record is held in memory, so write 1B to 1GiB; larger ones go as files with --watch")
	}
	return int(size), err
}
