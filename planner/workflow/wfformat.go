package workflow

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/gems-archive/gems/planner/model"
)

// wfDocument is WfFormat. Version 1.5 has a specification and an execution; 1.4 has
// only tasks, which hold their files and run times.
type wfDocument struct {
	Version  any `json:"schemaVersion"`
	Workflow struct {
		Specification struct {
			Tasks list[wfTask] `json:"tasks"`
			Files list[wfFile] `json:"files"`
		} `json:"specification"`
		Execution struct {
			Tasks list[wfRun] `json:"tasks"`
		} `json:"execution"`
		Tasks list[wfOldTask] `json:"tasks"`
	} `json:"workflow"`
}

type wfTask struct {
	ID       string       `json:"id"`
	Parents  list[string] `json:"parents"`
	Children list[string] `json:"children"`
	Inputs   list[string] `json:"inputFiles"`
	Outputs  list[string] `json:"outputFiles"`
}

type wfFile struct {
	ID   string   `json:"id"`
	Size *float64 `json:"sizeInBytes"`
}

type wfRun struct {
	ID      string   `json:"id"`
	Seconds *float64 `json:"runtimeInSeconds"`
}

type wfOldTask struct {
	Name     string       `json:"name"`
	Parents  list[string] `json:"parents"`
	Children list[string] `json:"children"`
	Seconds  *float64     `json:"runtimeInSeconds"`
	Files    list[struct {
		Link string   `json:"link"`
		Path string   `json:"path"`
		Name string   `json:"name"`
		Size *float64 `json:"sizeInBytes"`
	}] `json:"files"`
}

// list is a JSON array of bounded length that remembers where its elements began.
type list[T any] []placed[T]

type placed[T any] struct {
	place int64
	value T
}

var (
	errNotAList = errors.New("it must be a list")
	errLongList = fmt.Errorf("it has over %d elements; split the workflow", MaxItems)
)

func (l *list[T]) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	token, err := dec.ReadToken()
	if err != nil || token.Kind() == 'n' {
		return err
	}
	if token.Kind() != '[' {
		return errNotAList
	}
	for dec.PeekKind() != ']' {
		if len(*l) == MaxItems {
			return errLongList
		}
		unread := dec.UnreadBuffer()
		*l = append(*l, placed[T]{place: dec.InputOffset() + int64(len(unread)-len(bytes.TrimLeft(unread, ", \t\r\n")))})
		if err := json.UnmarshalDecode(dec, &(*l)[len(*l)-1].value); err != nil {
			return err
		}
	}
	_, err = dec.ReadToken()
	return err
}

func (b *builder) readWfFormat() error {
	var doc wfDocument
	if err := json.Unmarshal(b.text, &doc); err != nil {
		return b.explainJSON(err)
	}
	spec := &doc.Workflow.Specification
	if version := fmt.Sprint(doc.Version); slices.Contains([]string{"1", "1.0", "1.1", "1.2", "1.3"}, version) && len(spec.Tasks) == 0 {
		return fmt.Errorf("it is WfFormat %s, whose sizes have no certain unit; migrate it to version 1.4 or 1.5", version)
	}
	if len(spec.Tasks) == 0 {
		if err := b.upgrade(&doc); err != nil {
			return err
		}
	}
	if len(spec.Tasks) == 0 {
		return errors.New("it has no tasks in workflow.specification.tasks; give a WfFormat file")
	}
	for _, f := range spec.Files {
		if err := b.checkNumber(f.place, "file", f.value.ID, "sizeInBytes", f.value.Size); err != nil {
			return err
		}
		if err := b.addFile(f.place, f.value.ID, *f.value.Size); err != nil {
			return err
		}
	}
	for _, t := range spec.Tasks {
		if err := b.addTask(t.place, t.value.ID); err != nil {
			return err
		}
	}
	for t, task := range spec.Tasks {
		if err := cmp.Or(b.linkTasks(t, task.value), b.linkFiles(t, task.value)); err != nil {
			return err
		}
	}
	// A fault in the graph is reported before one in the record of its run.
	return cmp.Or(b.checkOrder(), b.timeTasks(doc.Workflow.Execution.Tasks))
}

func (b *builder) explainJSON(err error) error {
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return b.errorAt(e.ByteOffset, "this is not valid JSON: %v", e.Err)
	}
	if e, ok := errors.AsType[*json.SemanticError](err); ok {
		return b.errorAt(e.ByteOffset, "%s is not as WfFormat has it: %v", e.JSONPointer, cmp.Or(e.Err, fmt.Errorf("it cannot be a JSON %s", kindName(e.JSONKind))))
	}
	return err
}

func kindName(k jsontext.Kind) string {
	return cmp.Or(map[jsontext.Kind]string{'{': "object", '[': "list"}[k], k.String())
}

// upgrade rewrites version 1.4 as 1.5.
func (b *builder) upgrade(doc *wfDocument) error {
	spec, runs := &doc.Workflow.Specification, &doc.Workflow.Execution.Tasks
	known := map[string]int{}
	for _, old := range doc.Workflow.Tasks {
		task := wfTask{ID: old.value.Name, Parents: old.value.Parents, Children: old.value.Children}
		for _, f := range old.value.Files {
			id := f.value.Path + f.value.Name
			file := placed[wfFile]{f.place, wfFile{id, f.value.Size}}
			if _, again := known[id]; !again {
				known[id] = len(spec.Files)
				spec.Files = append(spec.Files, file)
			}
			switch f.value.Link {
			case "input":
				task.Inputs = append(task.Inputs, placed[string]{f.place, id})
			case "output":
				task.Outputs = append(task.Outputs, placed[string]{f.place, id})
				spec.Files[known[id]] = file // its producer knows its size best
			default:
				return b.errorAt(f.place, "file %q has the link %q; write input or output", id, f.value.Link)
			}
		}
		spec.Tasks = append(spec.Tasks, placed[wfTask]{old.place, task})
		*runs = append(*runs, placed[wfRun]{old.place, wfRun{task.ID, old.value.Seconds}})
	}
	return nil
}

func (b *builder) linkTasks(t int, task wfTask) error {
	for _, id := range task.Parents {
		parent, err := b.relative(t, "parent", id.value)
		if err != nil {
			return err
		}
		b.parents[t] = append(b.parents[t], parent)
	}
	for _, id := range task.Children {
		child, err := b.relative(t, "child", id.value)
		if err != nil {
			return err
		}
		b.parents[child] = append(b.parents[child], t)
	}
	return nil
}

func (b *builder) linkFiles(t int, task wfTask) error {
	for i, id := range slices.Concat(task.Inputs, task.Outputs) {
		f, known := b.files[id.value]
		switch {
		case !known:
			return b.errorAt(id.place, "task %q names the unknown file %q; add it to workflow.specification.files", task.ID, id.value)
		case i < len(task.Inputs):
			b.Tasks[t].Inputs = append(b.Tasks[t].Inputs, f)
		case b.Files[f].Producer == model.NoProducer || b.Files[f].Producer == t:
			b.Files[f].Producer = t
		default:
			return b.errorAt(id.place, "file %q has two producers, tasks %q and %q; give each output its own id", id.value, b.Tasks[b.Files[f].Producer].ID, task.ID)
		}
	}
	return nil
}

func (b *builder) timeTasks(runs list[wfRun]) error {
	timed := make([]bool, len(b.Tasks))
	for _, run := range runs {
		t, known := b.tasks[run.value.ID]
		if !known {
			return b.errorAt(run.place, "there is a run time for the unknown task %q; add that, or correct the id", run.value.ID)
		}
		if timed[t] {
			return b.errorAt(run.place, "task %q has a second run time; keep one", run.value.ID)
		}
		if err := b.checkNumber(run.place, "task", run.value.ID, "runtimeInSeconds", run.value.Seconds); err != nil {
			return err
		}
		b.Tasks[t].Seconds, timed[t] = *run.value.Seconds, true
	}
	if t := slices.Index(timed, false); t >= 0 {
		return b.errorAt(b.taskPlaces[t], "task %q has no run time; add its runtimeInSeconds to workflow.execution.tasks", b.Tasks[t].ID)
	}
	return nil
}
