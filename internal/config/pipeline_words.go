package config

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

func (w *walker) words(n *yaml.Node, at place) words {
	command, parts := words{place: at}, n.Content
	if n.Kind != yaml.SequenceNode {
		command.args, parts = []string{"sh", "-c"}, []*yaml.Node{n}
	}
	for i, part := range parts {
		switch part = followAlias(part); {
		case part.Kind != yaml.ScalarNode:
			w.failf(at, "expected a command, or a list of its words; put quotes round text that starts with [ or {, as in \"{in}\"")
		case !strings.HasPrefix(part.ShortTag(), "!!") || part.ShortTag() == "!!binary":
			w.failf(at, "YAML reads a leading ! as a tag; put quotes round the value")
		case i == 0 && (isNull(part) || strings.TrimSpace(part.Value) == ""):
			w.failf(at, "the command is empty; give one")
		}
		command.args = append(command.args, part.Value)
	}
	return command
}
