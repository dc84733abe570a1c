package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/gems-archive/gems/internal/tooltest"
)

// The script is taken from the manual, so that the manual stays right.
func TestFilesComeBackWithJqTarAndCat(t *testing.T) {
	tooltest.Require(t, "jq")
	l := newLab(t, noTrash, "a", "b")
	l.fill(kB, "src/plain", "src/it's $(odd)\nname", "src/caf\xe9", "src/gone", "src/trashed", "src/sub/replaced")
	l.fill(20<<20, "src/large")
	l.fill(0, "src/empty")
	l.run(0, "put src p")
	l.copyFolder("a/journal", "old-entries")
	l.run(0, "rm p/gone")
	l.run(0, "gc")
	l.run(0, "gc")
	l.write("src/sub/replaced", []byte("new content"))
	l.run(0, "put --replace src/sub p/sub")
	l.run(0, "rm p/trashed")
	for _, name := range l.files("old-entries") {
		l.write("a/journal/"+strings.TrimPrefix(name, "old-entries/"), l.read(name))
	}

	manual, err := os.ReadFile("../docs/format.md")
	l.must(err)
	_, script, _ := strings.Cut(string(manual), "```sh\n")
	script, _, _ = strings.Cut(script, "```")
	shell := exec.CommandContext(t.Context(), "sh", "-ec", script)
	shell.Env = append(os.Environ(), "STORE="+l.path("a"), "OUT="+l.path("out"))
	said, err := shell.CombinedOutput()
	l.expect(err == nil && len(said) == 0, "the script to succeed in silence", err, string(said))

	l.remove("src/gone", "src/trashed")
	l.rename("src/caf\xe9", "src/caf%e9")
	l.expect(len(l.files("out")) == len(l.files("src")), "just the live files", l.files("out"))
	for _, name := range l.files("src") {
		l.expect(bytes.Equal(l.read(name), l.read("out/p"+strings.TrimPrefix(name, "src"))), "equal bytes", name)
	}
}
