package executor

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// insideLive has the wrappers of a live command's filters.
const insideLive = ownFolder + "/live"

// liveEnvironment has interpreters write each line at once.
var liveEnvironment = []string{"PYTHONUNBUFFERED=1", "PERL5OPT=-M5;$|=1"}

// lineBuffering does what stdbuf does. A terminal would do it too, but programs print other bytes to one.
func lineBuffering() []string {
	for _, library := range []string{"/usr/libexec/coreutils/libstdbuf.so", "/usr/lib/coreutils/libstdbuf.so"} {
		if exists(library) {
			return []string{"LD_PRELOAD=" + library, "_STDBUF_O=L"}
		}
	}
	return nil
}

// wrapFilters gives the host's filters the flags without which they are not live, and returns
// the new PATH.
func (p *plan) wrapFilters(path []string) ([]string, error) {
	scripts := map[string]string{"mawk": mawkWrapper, "jq": `exec "$program" --unbuffered "$@"`}
	// The tools come first on PATH, and are left as they are.
	tools := slices.IndexFunc(path, func(folder string) bool { return !strings.HasPrefix(folder, ownFolder+"/") })
	for _, name := range []string{"awk", "mawk", "jq"} {
		places := lookIn(path[tools:], name)
		found := slices.IndexFunc(places, isExecutable)
		if found < 0 {
			continue
		}
		program, err := filepath.EvalSymlinks(places[found])
		if err != nil || scripts[filepath.Base(program)] == "" {
			continue
		}
		wrapper := entry{How: copied, From: filepath.Join(p.Dir, "live-"+name), At: filepath.Join(insideLive, name)}
		script := "#!/bin/sh\nprogram='" + strings.ReplaceAll(places[found], "'", `'\''`) + "'\n" + scripts[filepath.Base(program)] + "\n"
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
