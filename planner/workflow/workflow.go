// Package workflow reads records of workflows, in WfFormat JSON or DAG XML, and
// prices them for the planner's model.
package workflow

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gems-archive/gems/planner/model"
)

// Limits of a workflow.
const (
	// MaxBytes bounds the document.
	MaxBytes = 256 << 20
	// MaxItems bounds its tasks, its files, and any other list in it.
	MaxItems = 1_000_000
	// MaxDepth bounds its nesting. It is the JSON library's limit.
	MaxDepth = 10_000
	// MaxNumber bounds every number, and the bytes of all files together, so that
	// no sum or cost overflows.
	MaxNumber = 1e18
)

// Format is a kind of document.
type Format string

// The formats.
const (
	WfFormat Format = "wfformat"
	DAGXML   Format = "dag-xml"
)

// Workflow has no cycle, and no two files or tasks with one ID.
type Workflow struct {
	Format Format
	Files  []File
	Tasks  []Task
}

// File is an input or a result.
type File struct {
	ID    string
	Bytes int64
	// GB is the size as the document gives it, which may not be a whole number of bytes.
	GB float64
	// Reuse is nil if the document does not say how often the file is read.
	Reuse *float64
	// Producer indexes Tasks, or is model.NoProducer.
	Producer int
}

// Task is a step that was run.
type Task struct {
	ID      string
	Seconds float64
	// Inputs index Files.
	Inputs []int
}

const bytesPerGB = 1e9

// Read reads either format, as UTF-8 or, after a byte order mark, UTF-16. An error
// about the contents names the line.
func Read(r io.Reader) (*Workflow, error) {
	text, err := io.ReadAll(io.LimitReader(r, MaxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("it is over the limit of %d MiB; split the workflow", MaxBytes>>20)
	}
	if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err != nil {
		return nil, err
	}
	b := &builder{text: text, files: map[string]int{}, tasks: map[string]int{}}
	switch start := bytes.TrimSpace(text); {
	case len(start) == 0:
		err = errors.New("it is empty; give a WfFormat JSON or DAG XML file")
	case bytes.IndexByte(start[:min(len(start), 2)], 0) >= 0:
		err = errors.New("it is binary, or UTF-16 with no byte order mark; save the workflow as UTF-8")
	case start[0] == '{':
		b.Format = WfFormat
		err = b.readWfFormat()
	case start[0] == '<':
		b.Format = DAGXML
		err = b.readDAG()
	default:
		err = errors.New("it is neither WfFormat JSON, which starts with {, nor DAG XML, which starts with <")
	}
	if err != nil {
		return nil, err
	}
	return &b.Workflow, nil
}

// builder checks what the two formats have in common. A place is an offset in text.
type builder struct {
	Workflow
	text         []byte
	files, tasks map[string]int
	totalBytes   float64
	// taskPlaces and parents are by task.
	taskPlaces []int64
	parents    [][]int
}

func (b *builder) errorAt(place int64, format string, args ...any) error {
	before := b.text[:min(place, int64(len(b.text)))]
	line := 1 + max(bytes.Count(before, []byte("\n")), bytes.Count(before, []byte("\r")))
	return fmt.Errorf("line %d: %s", line, fmt.Sprintf(format, args...))
}

// noun is what the format calls a task or a file.
func (b *builder) noun(inWfFormat string) string {
	if b.Format == DAGXML {
		return "node"
	}
	return inWfFormat
}

// CheckNumber says what is wrong with a size, a time, a rate or a price.
func CheckNumber(n float64) error {
	switch {
	case n < 0:
		return errors.New("it cannot be negative")
	case n > MaxNumber || math.IsNaN(n):
		return fmt.Errorf("it must be a number up to %g", MaxNumber)
	}
	return nil
}

func (b *builder) checkNumber(place int64, kind, id, field string, n *float64) error {
	if n == nil {
		return b.errorAt(place, "%s %q has no %s; add it", b.noun(kind), id, field)
	}
	if err := CheckNumber(*n); err != nil {
		return b.errorAt(place, "%s %q has %s %v; %v", b.noun(kind), id, field, *n, err)
	}
	return nil
}

func (b *builder) claimID(place int64, kind, id string, known map[string]int) error {
	_, taken := known[id]
	switch {
	case id == "":
		return b.errorAt(place, "a %s has no id; give it one", b.noun(kind))
	case taken:
		return b.errorAt(place, "a second %s has the id %q; give each its own", b.noun(kind), id)
	case len(known) == MaxItems:
		return b.errorAt(place, "there are over %d %ss; split the workflow", MaxItems, b.noun(kind))
	}
	known[id] = len(known)
	return nil
}

func (b *builder) addTask(place int64, id string) error {
	b.Tasks = append(b.Tasks, Task{ID: id})
	b.taskPlaces, b.parents = append(b.taskPlaces, place), append(b.parents, nil)
	return b.claimID(place, "task", id, b.tasks)
}

func (b *builder) addFile(place int64, id string, size float64) error {
	if b.totalBytes += size; b.totalBytes > MaxNumber {
		return b.errorAt(place, "with %s %q the sizes add up to over %g bytes; check their unit", b.noun("file"), id, MaxNumber)
	}
	b.Files = append(b.Files, File{ID: id, Bytes: int64(math.Round(size)), GB: size / bytesPerGB, Producer: model.NoProducer})
	return b.claimID(place, "file", id, b.files)
}

// relative finds a task that task t names as its parent or child.
func (b *builder) relative(t int, relation, id string) (int, error) {
	other, known := b.tasks[id]
	if !known {
		return 0, b.errorAt(b.taskPlaces[t], "%s %q has the unknown %s %q; add that, or correct the id", b.noun("task"), b.Tasks[t].ID, relation, id)
	}
	return other, nil
}

func (b *builder) checkOrder() error {
	for t, task := range b.Tasks {
		for _, f := range task.Inputs {
			if producer := b.Files[f].Producer; producer != model.NoProducer {
				b.parents[t] = append(b.parents[t], producer)
			}
		}
	}
	cycle := model.Cycle(b.parents)
	if cycle == nil {
		return nil
	}
	const shown = 8
	var names []string
	for _, t := range cycle[:min(len(cycle), shown)] {
		names = append(names, fmt.Sprintf("%q", b.Tasks[t].ID))
	}
	if len(cycle) > shown {
		names = append(names, fmt.Sprintf("%d more", len(cycle)-shown))
	}
	return b.errorAt(b.taskPlaces[cycle[0]], "there is a cycle: %s %s needs %s; remove one of these links", b.noun("task"), strings.Join(names, " needs "), names[0])
}
