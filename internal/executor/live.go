package executor

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// insideLive has the wrappers of a live command's filters.
const insideLive = ownFolder + "/live"

// liveEnvironment keeps programs from decorating what they write to a terminal.
var liveEnvironment = []string{"TERM=dumb", "NO_COLOR=1", "PAGER=cat", "PYTHONUNBUFFERED=1"}

// lineBuffering does what stdbuf does, for the programs in the middle of a shell's pipe.
func lineBuffering() []string {
	for _, library := range []string{"/usr/libexec/coreutils/libstdbuf.so", "/usr/lib/coreutils/libstdbuf.so"} {
		if exists(library) {
			return []string{"LD_PRELOAD=" + library, "_STDBUF_O=L"}
		}
	}
	return nil
}

// wrapFilters gives the host's filters the flags without which they are not live, and returns
// the new PATH. mawk waits for a full buffer of input, and jq colours a terminal.
func (p *plan) wrapFilters(path []string) ([]string, error) {
	flags := map[string]string{"mawk": "-W interactive", "jq": "--unbuffered --monochrome-output"}
	// The tools come first on PATH, and are left as they are.
	tools := slices.IndexFunc(path, func(folder string) bool { return !strings.HasPrefix(folder, ownFolder+"/") })
	for _, name := range []string{"awk", "mawk", "jq"} {
		places := lookIn(path[tools:], name)
		found := slices.IndexFunc(places, isExecutable)
		if found < 0 {
			continue
		}
		program, err := filepath.EvalSymlinks(places[found])
		if err != nil || flags[filepath.Base(program)] == "" {
			continue
		}
		wrapper := entry{How: copied, From: filepath.Join(p.Dir, "live-"+name), At: filepath.Join(insideLive, name)}
		script := "#!/bin/sh\nexec '" + strings.ReplaceAll(places[found], "'", `'\''`) + "' " + flags[filepath.Base(program)] + " \"$@\"\n"
		if err := os.WriteFile(wrapper.From, []byte(script), 0o600); err != nil {
			return nil, err
		}
		p.Entries = append(p.Entries, wrapper)
		if at := slices.Index(p.Candidates, places[found]); at >= 0 {
			p.Candidates[at] = wrapper.At
		}
	}
	return slices.Insert(path, tools, insideLive), nil
}
