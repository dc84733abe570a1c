package stage

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/executor"
)

// The folders of InFile and OutFile, in the command's own.
const (
	inFolder  = "gems-in"
	outFolder = "gems-out"
)

// placeFiles writes the command's input file if it wants one, and names both files in its words.
// outPath is empty for a command that prints its output.
func (c Command) placeFiles(ctx context.Context, job *executor.Job, name string, in Feed) (outPath string, err error) {
	work, inPath := executor.Work(job.Dir), path.Join(inFolder, plainName(name))
	if c.Uses(InFile) {
		if err := os.Mkdir(filepath.Join(work, inFolder), 0o755); err != nil {
			return "", err
		}
		if c.In == client.FormatBytes && !c.PerItem {
			inPath, err = inFolder, c.writeFolder(ctx, filepath.Join(work, inFolder), in)
		} else {
			err = c.writeFile(ctx, filepath.Join(work, inPath), in)
		}
	}
	if err == nil && c.Uses(OutFile) {
		outPath, err = path.Join(outFolder, plainName(c.Renamed(plainName(name)))), os.Mkdir(filepath.Join(work, outFolder), 0o755)
	}
	files := strings.NewReplacer(InFile, inPath, OutFile, outPath)
	job.Command = nil
	for _, arg := range c.Args {
		job.Command = append(job.Command, files.Replace(arg))
	}
	return outPath, err
}

func (c Command) writeFile(ctx context.Context, name string, in Feed) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(c.feed(ctx, in, file, &watchdog{}), file.Close())
}

// writeFolder makes a file of each item, named so that they sort in order.
func (c Command) writeFolder(ctx context.Context, folder string, in Feed) error {
	count := 0
	return in(ctx, func(items []Item) (err error) {
		for i := 0; i < len(items) && err == nil; i, count = i+1, count+1 {
			err = c.writeFile(ctx, filepath.Join(folder, fmt.Sprintf("%08d-%s", count, plainName(items[i].Name))), Of(items[i]))
		}
		return err
	})
}

// cutter makes items of what a command writes.
type cutter struct {
	command Command
	name    string
	out     Sink
	// body has the unfinished line, or all of an output of bytes.
	body Body
}

// Lines returns a writer that yields each line as an item of this name, and a function that ends the last.
func Lines(name string, format client.StreamFormat, out Sink) (io.Writer, func() error) {
	c := &cutter{command: Command{Stage: "source", Out: format}, name: name, out: out}
	return c, c.end
}

func (c *cutter) Write(p []byte) (int, error) {
	if c.command.Out == client.FormatBytes {
		return c.body.Write(p)
	}
	end := bytes.LastIndexByte(p, '\n') + 1
	if end == 0 {
		if c.body.data = append(c.body.data, p...); len(c.body.data) > client.MaxLoaded {
			return 0, &Failure{Stage: c.command.Stage, Reason: fmt.Sprintf("a line is longer than %d MiB; if this is not text, set format: bytes", client.MaxLoaded>>20)}
		}
		return len(p), nil
	}
	whole := append(c.body.data, p[:end]...) //nolint:gocritic // the items take it over
	c.body.data = bytes.Clone(p[end:])
	items := make([]Item, 0, bytes.Count(whole, []byte("\n")))
	for line := range bytes.Lines(whole) {
		line = line[:len(line)-1]
		if c.command.Out == client.FormatJSON {
			if line = bytes.TrimSpace(line); len(line) == 0 {
				continue
			} else if line[0] != '{' || !jsontext.Value(line).IsValid() {
				return 0, &Failure{Stage: c.command.Stage, Reason: fmt.Sprintf("the line %.80q is not a JSON object; print each on one line, as jq -c does, or set format: lines", line)}
			}
		}
		items = append(items, Item{Name: c.name, Data: line})
	}
	return len(p), c.out(items)
}

// end yields what is left once the command has ended well. One that printed no bytes has made no item.
func (c *cutter) end() (err error) {
	if c.command.Out == client.FormatBytes && c.body.size > 0 {
		err = c.out([]Item{c.body.Item(c.name)})
	} else if len(c.body.data) > 0 {
		_, err = c.Write([]byte("\n"))
	}
	return err
}

// collect yields the file that the command wrote, or those in the folder that it made there, in order of name.
func (c *cutter) collect(work, outPath string) error {
	root, err := os.OpenRoot(work)
	if err != nil {
		return err
	}
	defer root.Close() //nolint:errcheck // it is only read
	if info, err := root.Lstat(outPath); err != nil || info.Mode()&fs.ModeSymlink != 0 {
		return &Failure{Stage: c.command.Stage, Reason: "the command ended well, but wrote nothing at " + OutFile + "; for no result, have it make an empty folder there"}
	}
	return fs.WalkDir(root.FS(), outPath, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if !entry.Type().IsRegular() {
			return &Failure{Stage: c.command.Stage, Reason: fmt.Sprintf("the command left %q, which is not a plain file; have it remove that", name)}
		}
		one := cutter{command: c.command, name: cmp.Or(c.name, path.Base(outPath)), out: c.out, body: Body{Scratch: c.body.Scratch}}
		if below, ok := strings.CutPrefix(name, outPath+"/"); ok {
			one.name = path.Join(c.name, below)
		}
		file, err := root.Open(name)
		if err != nil {
			return err
		}
		defer file.Close() //nolint:errcheck // it is only read
		if _, err := bufio.NewReaderSize(file, 64<<10).WriteTo(&one); err != nil {
			return err
		}
		if c.command.Out == client.FormatBytes {
			return c.out([]Item{one.body.Item(one.name)})
		}
		return one.end()
	})
}
