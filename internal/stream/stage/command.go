package stage

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/executor"
)

// In a command's words, these stand for a file with its input, and one for its output.
const (
	InFile  = "{in}"
	OutFile = "{out}"
)

// Command is what a stage runs.
type Command struct {
	// Stage names it in logs and errors.
	Stage string   `json:"stage"`
	Args  []string `json:"args"`
	Env   []string `json:"env,omitempty"`
	// Inputs and Tools lie in the Runner's Kit.
	Inputs []client.Path `json:"inputs,omitempty"`
	Tools  client.Path   `json:"tools,omitzero"`
	Sealed bool          `json:"sealed,omitzero"`
	// In and Out say what its items are. Out is cut into lines unless it is client.FormatBytes.
	In  client.StreamFormat `json:"in"`
	Out client.StreamFormat `json:"out"`
	// Name, if set, is that of its output, instead of its first item's.
	Name string `json:"name,omitzero"`
	// Suffix replaces that of the input's name in the output's.
	Suffix string `json:"suffix,omitzero"`
	// PerItem starts a process for each item. Live has one pass on its lines as it prints them.
	PerItem bool `json:"per_item,omitzero"`
	Live    bool `json:"live,omitzero"`
	// Buffered is set after a Failure with MustBuffer.
	Buffered bool `json:"buffered,omitzero"`
	// Text says that Out is lines only by default, so binary output is a mistake unless the input's lines were binary too.
	Text bool `json:"text,omitzero"`
	// Timeout limits a process. A Live one may take that long over any part of its input.
	Timeout client.Duration `json:"timeout,omitzero"`
	// OKExit lists the exit statuses besides 0 that are no failure.
	OKExit []int `json:"ok_exit,omitempty"`
}

// Uses reports whether the command has InFile or OutFile among its words.
func (c Command) Uses(file string) bool {
	return slices.ContainsFunc(c.Args, func(arg string) bool { return strings.Contains(arg, file) })
}

// accepts reports whether a failure is only a filter's way to say that it found nothing.
// Status 1 from any other program is a failure, or its item would be dropped unseen.
func (c Command) accepts(f *executor.Failure) bool {
	return f.Status != 0 && slices.Contains(c.OKExit, f.Status) ||
		f.Status == 1 && slices.Contains([]string{"grep", "egrep", "fgrep", "zgrep", "rg"}, lastProgram(c.Args))
}

// lastProgram names the program whose exit status is the command's, where that is plain to see.
func lastProgram(args []string) string {
	switch program := path.Base(args[0]); {
	case program == "busybox" && len(args) > 1:
		return lastProgram(args[1:])
	case len(args) < 3 || args[1] != "-c" || !strings.HasSuffix(program, "sh"):
		return program
	}
	script := strings.TrimSpace(regexp.MustCompile(`(?s)\\.|'[^']*'|"(?:\\.|[^"\\])*"`).ReplaceAllString(args[2], "_"))
	// After &&, or under set -e, the status may be an earlier program's.
	if strings.Contains(script, "&&") || strings.Contains(script, "set -") || strings.Contains(script, "exit") {
		return ""
	}
	words := strings.Fields(script[strings.LastIndexAny(script, "|;\n")+1:])
	if at := slices.IndexFunc(words, func(word string) bool { return word != "exec" && !strings.Contains(word, "=") }); at >= 0 {
		return path.Base(words[at])
	}
	return ""
}

// plainName makes an item's name safe inside a shell script, and keeps its suffix.
func plainName(name string) string {
	const longest = 200
	plain := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("._-", r) {
			return r
		}
		return '_'
	}, path.Base(name))
	if strings.Trim(plain, ".") == "" {
		return "item"
	}
	return plain[max(len(plain)-longest, 0):]
}

// Renamed is the name of what the command makes of an item.
func (c Command) Renamed(name string) string {
	if c.Suffix == "" || name == "" {
		return name
	}
	return strings.TrimSuffix(name, path.Ext(name)) + c.Suffix
}

// Failure says that a stage's command failed, and not the host that ran it.
type Failure struct {
	Stage  string `json:"stage"`
	Reason string `json:"reason"`
	// MustBuffer says that the command is not at fault, and has to be run again as Buffered.
	MustBuffer bool `json:"must_buffer,omitzero"`
}

func (f *Failure) Error() string { return "stage " + f.Stage + ": " + f.Reason }
