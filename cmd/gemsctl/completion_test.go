package main

import (
	"strings"
	"testing"
)

func TestCompletionAnswersOnStdout(t *testing.T) {
	h := newHarness(t)
	for line, want := range map[string]string{
		"completion bash": "__start_gemsctl", "completion zsh": "#compdef gemsctl", "completion fish": "complete -c gemsctl",
		"__complete store dr": "drain", "__complete put --mani": "--manifest",
	} {
		if r := h.run(strings.Fields(line)...).want(exitOK); !strings.Contains(r.stdout, want) {
			t.Errorf("%s: no %q in %.200s", line, want, r.stdout)
		}
	}
	decode[map[string]string](h.run("completion", "bash", "--json").want(exitOK))
	h.run("completion", "csh").want(exitUsage, "bash, zsh, fish")
}
