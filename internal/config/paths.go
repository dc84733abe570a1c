package config

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gems-archive/gems/client"
)

const (
	systemFile     = "/etc/gems/gems.yaml"
	systemStateDir = "/var/lib/gems"
)

// candidates lists where the file may be, best first. A named file has no
// fallback: a typing mistake must not select another archive.
func candidates(flag string) []string {
	if named := cmp.Or(flag, os.Getenv("GEMS_CONFIG")); named != "" {
		return []string{named}
	}
	if dir, err := os.UserConfigDir(); err == nil {
		return []string{filepath.Join(dir, "gems", "gems.yaml"), systemFile}
	}
	return []string{systemFile}
}

// Find returns the absolute path of the file: flag, else $GEMS_CONFIG, else
// gems/gems.yaml in the user's config folder, else /etc/gems/gems.yaml.
func Find(flag string) (string, error) {
	paths := candidates(flag)
	for _, path := range paths {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return absolute(path)
		}
	}
	return "", missingFile(paths...)
}

// NewPath returns where a new file belongs. If Find sees one, that is the
// answer, so that a new file never hides an archive in use.
func NewPath(flag string) (string, error) {
	if path, err := Find(flag); err == nil {
		return path, nil
	}
	return absolute(candidates(flag)[0])
}

func missingFile(paths ...string) error {
	return client.Errorf(client.CodeUsage,
		"no configuration file at %s; run `gemsctl init URL...` to make one, or name yours with --config", strings.Join(paths, " or "))
}

func absolute(path string) (string, error) {
	abs, err := filepath.Abs(path)
	if err != nil {
		return "", place{source: path}.errorf("%v; give an absolute path", err)
	}
	return abs, nil
}

// resolver makes paths absolute. It never touches them, since a store's mount
// may hang.
type resolver struct {
	base string
	// used records the environment variables that the results depend on.
	used map[string]string
}

func newResolver(base string) resolver { return resolver{base, map[string]string{}} }

func (r resolver) path(text string) (string, error) {
	first, rest, _ := strings.Cut(text, "/")
	switch {
	case first == "~":
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("%w; give an absolute path", err)
		}
		r.used["HOME"] = home
		return filepath.Abs(filepath.Join(home, rest))
	case strings.HasPrefix(text, "~") || strings.HasPrefix(text, "$") || strings.Contains(text, "${"):
		return "", errors.New("only ~/ is expanded in a path; write the rest out")
	case strings.TrimSpace(text) != text:
		return "", errors.New("the path starts or ends with a space; remove it")
	case filepath.IsAbs(text):
		return filepath.Clean(text), nil
	}
	return filepath.Abs(filepath.Join(r.base, text))
}

// keyFile is path, for a value that might be the key itself by mistake.
func (r resolver) keyFile(text string) (string, error) {
	if strings.Contains(strings.ToUpper(text), "AGE-SECRET-KEY-") {
		return "", errors.New("this is the key itself; put it in a file, and give that file's path")
	}
	return r.path(text)
}

// UnsavedSuffix ends the name of a new key, until its user has a copy of it.
const UnsavedSuffix = ".unsaved"

// defaultStateDir gives each configuration file a folder of its own.
func (r resolver) defaultStateDir(file string) (string, error) {
	if file == systemFile {
		return systemStateDir, nil
	}
	// Two routes to the file's folder must find the same catalog.
	sum := sha256.Sum256([]byte(ThroughLinks(filepath.Dir(file)) + "/" + filepath.Base(file)))
	name := fmt.Sprintf("%s-%x", slug(strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))), sum[:6])
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		r.used["XDG_STATE_HOME"] = dir
		return filepath.Join(dir, "gems", name), nil
	}
	return r.path("~/.local/state/gems/" + name)
}

// ThroughLinks resolves the links in as much of dir as exists.
func ThroughLinks(dir string) string {
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		return resolved
	}
	if parent := filepath.Dir(dir); parent != dir {
		return filepath.Join(ThroughLinks(parent), filepath.Base(dir))
	}
	return dir
}

// Within reports whether the clean path is dir or lies below it.
func Within(path, dir string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}
