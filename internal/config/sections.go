package config

import (
	"go.yaml.in/yaml/v3"

	"github.com/gems-archive/gems/policies"
)

// ReadRepair reads a `repair` block that is part of another YAML file, such as a
// scenario. A zero node gives the defaults. Messages blame source.
func ReadRepair(source string, block *yaml.Node) (Repair, error) {
	return readSection(source, "repair", block, func(c *checker, doc *document) Repair { return c.repair(doc.Repair) })
}

// ReadRules is ReadRepair for a list of `rules`.
func ReadRules(source string, list *yaml.Node) (policies.Rules, error) {
	return readSection(source, "rules", list, func(c *checker, doc *document) policies.Rules { return c.rules(doc.Rules) })
}

func readSection[T any](source, key string, n *yaml.Node, section func(*checker, *document) T) (none T, err error) {
	root := &yaml.Node{Kind: yaml.MappingNode}
	if !n.IsZero() {
		root.Content = []*yaml.Node{{Kind: yaml.ScalarNode, Value: key, Line: n.Line}, n}
	}
	doc, err := decodeNode(place{source: source}, root, true)
	if err != nil {
		return none, err
	}
	var c checker
	if checked := section(&c, doc); c.err == nil {
		return checked, nil
	}
	return none, c.err
}
