package executor

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Folders in Job.Dir, beside the work folder.
const (
	tmpFolder   = "tmp"
	imageFolder = "image"
)

// Paths as the command sees them. They are the same in every run, so an output
// that mentions its own folder can still be rebuilt.
const (
	ownFolder  = "/gems"
	insideWork = ownFolder + "/work"
	insideBin  = ownFolder + "/bin"
	// insideEnvironment is where a packed environment is unpacked.
	insideEnvironment = ownFolder + "/env"
)

// nobody is the user and group that the command runs as.
const nobody = 65534

// placing is how an entry gets into the command's file system.
type placing int

const (
	bound placing = iota
	linked
	copied
)

// entry is one read-only thing in the command's file system.
type entry struct {
	How placing
	// From is a host path without links, or the text of a link.
	From string
	At   string
}

// plan is what the launcher builds and runs.
type plan struct {
	// Dir is Job.Dir without links.
	Dir     string
	Entries []entry
	// ReadOnly is relative to the work folder.
	ReadOnly []string
	// Candidates are where Command[0] may be, best first.
	Candidates   []string
	Command, Env []string
	// Advice is what to do if the program or a library is out of reach.
	Advice  string
	Timeout time.Duration
	Clock   time.Time
	// Stdin and Stdout say that the launcher has inherited these for the command.
	Stdin, Stdout bool
}

const (
	hostAdvice  = "if it is outside /usr and /opt, add its folder to recipes.programs, or store it and use --tools"
	toolsAdvice = "no host program is in reach, so the tools must hold it: use a static binary, a root file system or an image"
)

func (o order) plan(ctx context.Context) (plan, error) {
	job := o.Job
	dir, err := filepath.EvalSymlinks(job.Dir)
	if err != nil {
		return plan{}, err
	}
	if err := os.Mkdir(filepath.Join(dir, tmpFolder), 0o700); err != nil {
		return plan{}, err
	}
	tools, err := openTools(ctx, dir, job.Tools, job.Sealed)
	if err != nil {
		return plan{}, err
	}
	p := plan{
		Dir: dir, Entries: tools.entries, ReadOnly: job.Inputs,
		Command: job.Command, Advice: toolsAdvice, Timeout: job.Timeout, Clock: job.Clock,
	}
	name := job.Command[0]
	if job.Tools != "" {
		p.ReadOnly = append(slices.Clip(job.Inputs), job.Tools)
	}
	p.Candidates = tools.candidates(name)
	path := systemPath
	if !job.Sealed && !tools.isRoot {
		host := newHost(o.Programs, append(slices.Clip(o.Hidden), dir))
		path = host.path()
		p.Entries, p.Advice = append(p.Entries, host.entries()...), hostAdvice
		if program := host.chosen(name, job.Program); program != "" {
			p.Entries = append(p.Entries, host.lend(program)...)
			p.Candidates = append(p.Candidates, program)
		}
	}
	p.Candidates = append(p.Candidates, lookIn(path, name)...)
	if path = slices.Concat(tools.path, path); job.Live {
		job.Env = slices.Concat(liveEnvironment, job.Env)
		if !job.Sealed && !tools.isRoot {
			job.Env = slices.Concat(lineBuffering(), job.Env)
			if path, err = p.wrapFilters(path); err != nil {
				return plan{}, err
			}
		}
	}
	p.Env = environment(path, slices.Concat(tools.env, job.Env))
	return p, nil
}

// lookIn lists where a shell with this PATH would look for name.
func lookIn(path []string, name string) []string {
	if strings.Contains(name, "/") {
		return []string{name}
	}
	var places []string
	for _, folder := range path {
		places = append(places, filepath.Join(folder, name))
	}
	return places
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func isExecutable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}
