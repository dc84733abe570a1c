package executor

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gems-archive/gems/internal/config"
)

// systemFolders hold the host's programs, libraries and their settings.
var systemFolders = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt"}

// usualSecrets are the credentials that no configuration names. A service
// account's home may well be below /opt.
func usualSecrets() []string {
	paths := []string{"/etc/gems", os.Getenv("SSH_AUTH_SOCK"), os.Getenv("AWS_SHARED_CREDENTIALS_FILE")}
	if home, err := os.UserHomeDir(); err == nil {
		for _, name := range []string{".ssh", ".aws", ".config", ".chirp"} {
			paths = append(paths, filepath.Join(home, name))
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return !exists(path) })
}

// host decides which of this machine's files a command sees.
type host struct {
	programs []string
	// folders are the program folders, hidden what is cut out; both without links.
	folders, hidden []string
}

func newHost(programs, hidden []string) host {
	h := host{programs: programs}
	for _, folder := range slices.Concat(systemFolders, programs) {
		if resolved, err := filepath.EvalSymlinks(folder); err == nil && filepath.IsAbs(resolved) {
			h.folders = append(h.folders, resolved)
		}
	}
	for _, path := range hidden {
		if absolute, err := filepath.Abs(path); err == nil && path != "" {
			h.hidden = append(h.hidden, config.ThroughLinks(absolute))
		}
	}
	return h
}

func withinAny(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return config.Within(path, folder) })
}

// path is the PATH of a command that may use the host's programs.
func (h host) path() []string {
	var path []string
	for _, folder := range h.programs {
		if bin := filepath.Join(folder, "bin"); isFolder(bin) {
			folder = bin
		}
		path = append(path, folder)
	}
	return append(path, systemPath...)
}

// entries shows the program folders at their usual paths.
func (h host) entries() []entry {
	var entries []entry
	var shown []string
	// Sorting puts a folder before those inside it.
	for _, folder := range slices.Sorted(slices.Values(h.folders)) {
		if !withinAny(folder, shown) {
			shown = append(shown, folder)
			entries = append(entries, h.around(folder)...)
		}
	}
	for _, folder := range slices.Concat(systemFolders, h.programs) {
		if resolved, err := filepath.EvalSymlinks(folder); err == nil && !withinAny(folder, shown) {
			entries = append(entries, entry{linked, resolved, folder})
		}
	}
	return entries
}

// around shows all of path but what is hidden. It shows the neighbours one by
// one instead of covering the hidden path, since a cover is lost when the file
// is replaced, and cannot be put on one that does not exist yet.
func (h host) around(path string) []entry {
	if withinAny(path, h.hidden) || withinAny(path, []string{"/proc", "/dev", "/sys"}) {
		return nil
	}
	if !slices.ContainsFunc(h.hidden, func(hidden string) bool { return config.Within(hidden, path) }) {
		return []entry{{bound, path, path}}
	}
	children, err := os.ReadDir(path)
	if err != nil || !commandMayUse(path) {
		return nil
	}
	var entries []entry
	for _, child := range children {
		childPath := filepath.Join(path, child.Name())
		if child.IsDir() || child.Type().IsRegular() {
			entries = append(entries, h.around(childPath)...)
		} else if target, err := os.Readlink(childPath); err == nil {
			entries = append(entries, entry{linked, target, childPath})
		}
	}
	return entries
}

// commandMayUse reports whether the command's user may read and run or enter path.
func commandMayUse(path string) bool {
	const byOthers fs.FileMode = 0o005
	info, err := os.Stat(path)
	return err == nil && (os.Geteuid() != 0 || info.Mode()&byOthers == byOthers)
}

// chosen is the host file that the user meant by name, or "" to search PATH.
func (h host) chosen(name, program string) string {
	switch {
	case filepath.IsAbs(name):
		return name
	case strings.Contains(name, "/") || !filepath.IsAbs(program):
		return ""
	case filepath.Base(filepath.Dir(program)) == "shims" && !withinAny(config.ThroughLinks(program), h.folders):
		// A shim of pyenv or its like only hands over to a folder out of reach.
		return ""
	}
	return program
}

// lend shows one executable from outside the program folders, without its neighbours.
func (h host) lend(program string) []entry {
	resolved, err := filepath.EvalSymlinks(program)
	if err != nil || !isExecutable(resolved) || withinAny(resolved, h.hidden) || withinAny(program, []string{"/proc", "/dev", ownFolder}) {
		return nil
	}
	var entries []entry
	if !withinAny(resolved, h.folders) {
		how := bound
		if !commandMayUse(resolved) {
			how = copied
		}
		entries = append(entries, entry{how, resolved, resolved})
	}
	if program = filepath.Clean(program); program != resolved && !withinAny(program, slices.Concat(systemFolders, h.programs, h.folders)) {
		entries = append(entries, entry{linked, resolved, program})
	}
	return entries
}
