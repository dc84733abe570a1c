package config

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config/atomicfile"
)

// keyComments are written above their keys. They are constants, so no text from
// a store can reach a comment.
var keyComments = map[string]string{
	"state_dir": "The catalog, lock and socket. `gemsctl recover` can rebuild them from the stores.",
	"stores": "Give stores that share a building the same `site`, and limit one with `capacity: 2TB`.\n" +
		"After adding a store, run `gemsctl init`.",
	"users": "Only root and gemsd's own user may use the socket until you list the others again.",
	"unconfirmed": "gems will not contact this yet. Check its address and the files that it names,\n" +
		"add its secrets, then remove the next line.",
}

// draft is a file that gems is about to write.
type draft struct {
	StateDir string `yaml:"state_dir,omitempty"`
	Public   `yaml:",inline"`
	// Users can only be written empty.
	Users *[]struct{} `yaml:"users,omitempty"`

	header, footer string
}

func (d draft) yaml() ([]byte, error) {
	var root yaml.Node
	if err := root.Encode(d); err != nil {
		return nil, err
	}
	annotate(&root)
	out := bytes.NewBufferString(d.header)
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(&root), encoder.Close())
	return append(out.Bytes(), d.footer...), err
}

func annotate(n *yaml.Node) {
	for _, child := range n.Content {
		annotate(child)
	}
	if n.Kind != yaml.MappingNode {
		return
	}
	for pair := range slices.Chunk(n.Content, 2) {
		// A rule has a stores key too, but its list is on one line.
		if pair[1].Style != yaml.FlowStyle {
			pair[0].HeadComment = keyComments[pair[0].Value]
		}
	}
}

// document reads the draft back, so that it faces the checks of any file.
// Messages blame source.
func (d draft) document(source string) (*document, error) {
	data, err := d.yaml()
	if err != nil {
		return nil, place{source: source}.errorf("it holds text that YAML cannot carry")
	}
	return decode(source, data, false)
}

// create writes the draft as a new file, if it would load. The state folder is
// written down so that sudo, the service and other users all find the same one.
func (d draft) create(path, source string) error {
	file, err := absolute(path)
	if err != nil {
		return err
	}
	if d.StateDir, err = newResolver("").defaultStateDir(file); err != nil {
		return place{source: file}.errorf("no folder for the catalog; set $HOME or $XDG_STATE_HOME")
	}
	doc, err := d.document(source)
	if err != nil {
		return err
	}
	if _, err := doc.config(file); err != nil {
		return err
	}
	data, err := d.yaml()
	if err == nil {
		err = atomicfile.Create(file, data, 0o640)
	}
	if errors.Is(err, fs.ErrExist) {
		return client.Errorf(client.CodeUsage, "%s already exists, and gems never overwrites it; edit it, or name a new file with --config", file)
	} else if err != nil {
		return fmt.Errorf("write the configuration %s: %w", file, err)
	}
	return nil
}
