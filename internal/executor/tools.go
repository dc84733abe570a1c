package executor

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gems-archive/gems/internal/config"
)

// tools is what a job's tools add to the command's surroundings.
type tools struct {
	// name is their path in the work folder.
	name    string
	entries []entry
	// path goes first on PATH.
	path, env []string
	// isRoot says that they replace the host's programs.
	isRoot bool
}

func openTools(ctx context.Context, dir, name string, sealed bool) (tools, error) {
	if name == "" {
		return tools{}, nil
	}
	t := tools{name: filepath.Clean(name)}
	source, inside := filepath.Join(Work(dir), name), filepath.Join(insideWork, name)
	info, err := os.Lstat(source)
	switch {
	case err != nil:
		return t, err
	case info.IsDir():
		err = t.useFolder(source, inside, sealed)
		return t, err
	case !info.Mode().IsRegular():
		return t, failf("the tools %q are neither a file nor a folder", name)
	}
	isImage, err := sniffImage(source)
	if err != nil {
		return t, err
	}
	if isImage {
		err = t.useImage(ctx, source, filepath.Join(dir, imageFolder), sealed)
		return t, err
	}
	t.path = []string{insideBin}
	t.entries = []entry{{linked, inside, filepath.Join(insideBin, filepath.Base(name))}}
	return t, os.Chmod(source, 0o555)
}

func (t *tools) useFolder(source, inside string, sealed bool) error {
	t.isRoot = isRootFileSystem(source)
	if isFolder(filepath.Join(source, "bin")) && !t.isRoot {
		t.path = []string{inside + "/bin"}
	}
	t.path = append(t.path, inside)
	// Conda's programs find their libraries unaided, and would break the host's.
	if isFolder(filepath.Join(source, "lib")) && !isConda(source) && !t.isRoot {
		t.env = []string{"LD_LIBRARY_PATH=" + inside + "/lib"}
	}
	// With no host in the way, any folder may supply /bin/sh.
	if !t.isRoot && !sealed {
		return nil
	}
	entries, err := rootEntries(source)
	t.entries = append(t.entries, entries...)
	return err
}

func isConda(folder string) bool { return exists(filepath.Join(folder, "conda-meta")) }

func (t *tools) useImage(ctx context.Context, source, folder string, sealed bool) error {
	root, env, err := unpackImage(ctx, source, folder)
	if err != nil {
		return err
	}
	// What conda-pack makes is an environment, which needs the host's loader.
	if isConda(root) {
		t.entries = []entry{{bound, root, insideEnvironment}}
		return t.useFolder(root, insideEnvironment, sealed)
	}
	t.isRoot, t.path = true, append(slices.Clip(systemPath), "/")
	for _, pair := range env {
		if value, ok := strings.CutPrefix(pair, "PATH="); ok {
			t.path = filepath.SplitList(value)
		} else if strings.Index(pair, "=") > 0 {
			t.env = append(t.env, pair)
		}
	}
	t.entries, err = rootEntries(root)
	return err
}

// isRootFileSystem looks for a distribution's name, or a loader where programs expect it.
func isRootFileSystem(folder string) bool {
	return slices.ContainsFunc([]string{"etc/os-release", "lib*/ld-*.so*", "usr/lib*/ld-*.so*"}, func(pattern string) bool {
		found, _ := fs.Glob(os.DirFS(folder), pattern)
		return len(found) > 0
	})
}

// rootEntries puts what is in folder at the top of the command's file system.
func rootEntries(folder string) ([]entry, error) {
	children, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	var entries []entry
	for _, child := range children {
		from, at := filepath.Join(folder, child.Name()), "/"+child.Name()
		if slices.Contains([]string{"/proc", "/sys", "/dev", "/tmp", ownFolder}, at) {
			continue
		}
		if child.IsDir() || child.Type().IsRegular() {
			entries = append(entries, entry{bound, from, at})
		} else if target, err := os.Readlink(from); err == nil {
			entries = append(entries, entry{linked, target, at})
		}
	}
	// Programs expect these names. A link is made only where there is nothing yet.
	for _, link := range [][2]string{{"/bin", "usr/bin"}, {"/sbin", "usr/sbin"}, {"/lib", "usr/lib"}, {"/lib64", "usr/lib64"}, {"/lib64", "lib"}} {
		if exists(filepath.Join(folder, link[1])) {
			entries = append(entries, entry{linked, link[1], link[0]})
		}
	}
	return entries, nil
}

// candidates lists where in the tools the command's name may be.
func (t tools) candidates(name string) []string {
	clean := filepath.Clean(name)
	switch {
	case t.name == "":
		return nil
	case !strings.Contains(name, "/"):
		return lookIn(t.path, name)
	case filepath.IsAbs(name) && config.Within(clean, "/"+t.name):
		return []string{insideWork + clean}
	case clean == filepath.Base(t.name):
		return []string{name, filepath.Join(insideWork, t.name)}
	}
	return nil
}
