package workflow

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/gems-archive/gems/planner/model"
)

const sampleJSON = `{"schemaVersion": "1.5", "workflow": {"specification": {
"tasks": [
  {"id": "fetch", "parents": [], "outputFiles": ["raw"]},
  {"id": "split", "parents": ["fetch"], "inputFiles": ["raw"], "outputFiles": ["a", "é"]},
  {"id": "join", "parents": ["split"], "children": null, "inputFiles": ["a", "é"], "outputFiles": ["sum"]}],
"files": [
  {"id": "raw", "sizeInBytes": 1000000000},
  {"id": "a", "sizeInBytes": 2e9},
  {"id": "é", "sizeInBytes": 3000000000.0},
  {"id": "sum", "sizeInBytes": 10}]},
"execution": {"tasks": [
  {"id": "join", "runtimeInSeconds": 7.5},
  {"id": "fetch", "runtimeInSeconds": 1},
  {"id": "split", "runtimeInSeconds": 0}]}}}`

const sampleOldJSON = `{"schemaVersion": "1.4", "workflow": {"tasks": [
  {"name": "fetch", "runtimeInSeconds": 1, "files": [{"link": "output", "name": "raw", "sizeInBytes": 1e9}]},
  {"name": "split", "parents": ["fetch"], "runtimeInSeconds": 0, "files": [{"link": "input", "name": "raw", "sizeInBytes": 1e9},
    {"link": "output", "name": "a", "sizeInBytes": 2e9}, {"link": "output", "name": "é", "sizeInBytes": 3e9}]},
  {"name": "join", "parents": ["split"], "runtimeInSeconds": 7.5, "files": [{"link": "input", "name": "a", "sizeInBytes": 2e9},
    {"link": "input", "name": "é", "sizeInBytes": 3e9}, {"link": "output", "name": "sum", "sizeInBytes": 10}]}]}}`

type node struct {
	gb, reuse, hours float64
	parent           int
}

// dag numbers the nodes from 1, and puts node n on line n+1.
func dag(nodes ...node) string {
	text := `<?xml version="1.0" encoding="UTF-16"?><DAG><nodes>` + "\n"
	for i, n := range nodes {
		text += fmt.Sprintf("<node><ID>%d</ID><storage>%v</storage><reuse>%v</reuse><compUnits>%v</compUnits><compPower>2</compPower>"+
			"<child>9</child><parents><parent> %d </parent></parents></node>\n", i+1, n.gb, n.reuse, 2*n.hours, n.parent)
	}
	return text + "</nodes></DAG>"
}

// The two cases of Ben, Lee and Thakkar, "Trading Storage for Computation".
func pictures(popular float64) string {
	return dag(node{1024, 1, 1, 0}, node{150, popular, 1, 1}, node{350, 1, 2, 1}, node{500, popular, 3, 1}, node{228.8, 1, 1.5, 1})
}

var pulsar = dag(node{0, 1, 1800, 0}, node{20, 1.0 / 240, 0.45, 1}, node{90, 1.0 / 240, 790.0 / 60, 2}, node{90, 1.0 / 96, 5, 3},
	node{0.016, 1.0 / 240, 80.0 / 60, 4}, node{1e-6, 1.0 / 240, 1.0 / 60, 5}, node{25e-6, 1.0 / 240, 245.0 / 60, 6})

func read(t *testing.T, text string) *Workflow {
	t.Helper()
	w, err := Read(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func TestPublishedValues(t *testing.T) {
	for _, c := range []struct {
		name, text     string
		perHour        bool
		keep           string
		storeAll, cost float64
	}{
		{"pictures read once", pictures(1), false, "1", 495.616, 373.3735},
		{"pictures of mixed demand", pictures(2), false, "124", 495.616, 438.0335},
		{"pulsar", pulsar, true, "1567", 44.0035, 15.6836},
	} {
		prices := []Options{{}, {Storage: new(0.10), Transfer: new(0.12), Compute: new(0.085)}, {Storage: new(0.22), Transfer: new(0.12)}}
		if c.perHour {
			prices = append(prices, Options{Storage: new(0.22)}, Options{Storage: new(0.22), Transfer: new(0.0)})
		}
		for i, o := range prices {
			o.PerHour = c.perHour
			w := read(t, c.text)
			g := w.Graph(o)
			evicted, err := model.Solve(t.Context(), g, model.Goal{})
			if err != nil {
				t.Fatal(err)
			}
			keep := ""
			for f, out := range evicted {
				if !out {
					keep += w.Files[f].ID
				}
			}
			cost, storeAll := model.Evaluate(g, evicted).Cost, model.Evaluate(g, make([]bool, len(evicted))).Cost
			if keep != c.keep || math.Abs(cost-c.cost) > 5e-5 || math.Abs(storeAll-c.storeAll) > 5e-5 {
				t.Errorf("%s, prices %d: keeps %s for %v of %v, want %s for %v of %v", c.name, i, keep, cost, storeAll, c.keep, c.cost, c.storeAll)
			}
		}
	}
	studysPlan := []bool{false, true, true, true, true, false, false}
	if cost := model.Evaluate(read(t, pulsar).Graph(Options{PerHour: true}), studysPlan).Cost; math.Abs(cost-20.8414) > 5e-5 {
		t.Errorf("the study's plan for the pulsar search costs %v", cost)
	}
}

func TestWfFormatIsPriced(t *testing.T) {
	g := read(t, sampleJSON).Graph(Options{Reuse: new(2.0), PerHour: true, Storage: new(0.5), Transfer: new(1.0)})
	if want := (model.File{Bytes: 2e9, Keep: 1, Reuse: 2 * HoursPerMonth, ReadCost: 2, Producer: 1}); g.Files[1] != want {
		t.Errorf("got %+v, want %+v", g.Files[1], want)
	}
	if !g.Files[0].Fixed || g.Tasks[1].Seconds != 1 || g.Tasks[2].Seconds != 7.5 || !slices.Equal(g.Tasks[2].Inputs, []int{1, 2}) {
		t.Errorf("got %+v", g)
	}
	if old, now := read(t, sampleOldJSON), read(t, sampleJSON); !reflect.DeepEqual(old, now) {
		t.Errorf("version 1.4 gives %+v, and 1.5 %+v", old, now)
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	for _, text := range []string{sampleJSON, pulsar} {
		saved := []string{"\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"), "\n " + text + "\n\n"}
		for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
			wide, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
			saved = append(saved, wide)
		}
		for i, variant := range saved {
			if !reflect.DeepEqual(read(t, variant), read(t, text)) {
				t.Errorf("variant %d of %.20s reads differently", i, text)
			}
		}
	}
	if id := read(t, strings.Replace(pulsar, "<ID>7", "<ID>\xe9", 1)).Files[6].ID; id != "é" {
		t.Errorf("a Latin-1 id reads as %q", id)
	}
}

func TestBadInputNamesThePlace(t *testing.T) {
	for _, c := range []struct{ text, old, new, want string }{
		{sampleJSON, `"parents": []`, `"parents": ["join"]`, `line 3: there is a cycle: task "fetch" needs "join" needs "split" needs "fetch"`},
		{sampleJSON, `"inputFiles": ["raw"]`, `"inputFiles": ["sum"]`, `line 4: there is a cycle: task "split" needs "join" needs "split"`},
		{sampleJSON, `["split"]`, `["spilt"]`, `line 5: task "join" has the unknown parent "spilt"`},
		{sampleJSON, `null`, `["x"]`, `line 5: task "join" has the unknown child "x"`},
		{sampleJSON, `["sum"]`, `["some"]`, `line 5: task "join" names the unknown file "some"`},
		{sampleJSON, `["sum"]`, `["a"]`, `line 5: file "a" has two producers, tasks "split" and "join"`},
		{sampleJSON, `2e9`, `-2`, `line 8: file "a" has sizeInBytes -2; it cannot be negative`},
		{sampleJSON, `2e9`, `null`, `line 8: file "a" has no sizeInBytes`},
		{sampleJSON, `2e9`, `"2 GB"`, `line 8: /workflow/specification/files/1/sizeInBytes is not as WfFormat has it: it cannot be a JSON string`},
		{sampleJSON, `2e9`, `1e18`, `line 8: with file "a" the sizes add up`},
		{sampleJSON, `2e9`, `2e9,`, `line 8: this is not valid JSON`},
		{sampleJSON, `["fetch"]`, `"fetch"`, `line 4: /workflow/specification/tasks/1/parents is not as WfFormat has it: it must be a list`},
		{sampleJSON, `"id": "sum"`, `"id": "a"`, `line 10: a second file has the id "a"`},
		{sampleJSON, `"id": "join"`, `"id": "split"`, `line 5: a second task has the id "split"`},
		{sampleJSON, `7.5`, `-1`, `line 12: task "join" has runtimeInSeconds -1`},
		{sampleJSON, `{"id": "join", "runtimeInSeconds": 7.5},`, ``, `line 5: task "join" has no run time`},
		{sampleJSON, `"1.5"`, strings.Repeat("[", MaxDepth+1), `depth`},
		{sampleJSON, `[]`, "[" + strings.Repeat(`"",`, MaxItems) + `""]`, `over 1000000 elements`},
		{sampleOldJSON, `1.4`, `1.2`, `WfFormat 1.2`},
		{pulsar, `> 0 <`, `>7<`, `line 2: there is a cycle: node "1" needs "7"`},
		{pulsar, `> 2 <`, `>8<`, `line 4: node "3" has the unknown parent "8"`},
		{pulsar, `<ID>3`, `<ID>2`, `line 4: a second node has the id "2"`},
		{pulsar, `>20<`, `>-20<`, `line 3: node "2" has storage -20; it cannot be negative`},
		{pulsar, `>20<`, `>2,5<`, `line 3: node "2" has storage "2,5"`},
		{pulsar, `>20<`, `>NaN<`, `line 3: node "2" has storage NaN`},
		{pulsar, `>20<`, `><`, `line 3: node "2" has no storage`},
		{pulsar, `<compPower>2`, `<compPower>0`, `line 2: node "1" has compPower 0`},
		{pulsar, `<parent> 1 </parent>`, `1`, `line 3: <parents> holds the bare text "1"`},
		{pulsar, `</DAG>`, ``, `line 9: this is not valid XML`},
		{pulsar, `<nodes>`, strings.Repeat("<a>", MaxDepth), `levels of nesting`},
		{"{}", "", "", "no tasks"},
		{"<adag/>", "", "", "no <DAG>"},
		{" ", "", "", "empty"},
		{"a,b", "", "", "neither"},
	} {
		_, err := Read(strings.NewReader(strings.Replace(c.text, c.old, c.new, 1)))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s as %.30s: got %v, want %s", c.old, c.new, err, c.want)
		}
	}
}
