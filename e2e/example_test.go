package e2e

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestWorkedExampleRunsAsWritten(t *testing.T) {
	l := emptyLab(t)
	page, err := os.ReadFile("../docs/recipes.md")
	l.must(err)
	_, rest, _ := strings.Cut(string(page), "```sh\n")
	script, _, _ := strings.Cut(rest, "```")
	shell := exec.Command("sh", "-ec", script)
	shell.Dir, shell.Env = "..", append(os.Environ(), "PATH="+scratch+":"+os.Getenv("PATH"), "TMPDIR="+l.dir, "GOFLAGS=-buildvcs=false")
	output, err := shell.CombinedOutput()
	for _, phrase := range []string{"Made out/T2.3", "Evicted ", "Rebuilding", "made by"} {
		l.expect(err == nil && strings.Contains(string(output), phrase), phrase, err, string(output))
	}
}
