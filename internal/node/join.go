package node

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/config/atomicfile"
	"github.com/gems-archive/gems/internal/hub/bus"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/store/dir"
)

const heading = "Written by `gemsnode join`, which sets name, site, control and control_key.\nChange the rest as you like, and restart gemsnode."

// Join spends a token, and leaves a new key and a configuration in the state folder, whose
// path is absolute. settings are keys of that file; the others of an earlier one stay.
// All that can be checked is checked first, since the token works only once.
func Join(ctx context.Context, stateDir string, token mesh.Token, settings map[string]string) (*config.Node, error) {
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return nil, fmt.Errorf("%w; give --state a folder that you may write to", err)
	}
	lock, err := lockState(stateDir)
	if err != nil {
		return nil, err
	}
	defer lock.Unlock() //nolint:errcheck // the process is about to end
	file, err := readDraft(filepath.Join(stateDir, config.NodeFile))
	if err != nil {
		return nil, err
	}
	file.set(map[string]string{"name": "unnamed", "control": token.Address, "control_key": hex.EncodeToString(token.Key)})
	file.set(settings)
	cfg, _, err := file.check()
	if err != nil {
		return nil, err
	}
	address, err := prepare(ctx, cfg)
	if err != nil {
		return nil, err
	}

	// The old key may be why the node was revoked.
	gemsd := control{config: cfg, identity: mesh.NewIdentity(), serverName: bus.JoinServerName}
	var peer mesh.Peer
	if err := gemsd.greet(ctx, bus.JoinPath, bus.Hello{Address: address, Secret: token.Secret}, &peer); err != nil {
		return nil, err
	}
	file.set(map[string]string{"name": string(peer.Name), "site": peer.Site})
	cfg, text, err := file.check()
	if err == nil {
		err = errors.Join(gemsd.identity.Save(stateDir), atomicfile.Replace(file.path, text, 0o600))
	}
	if err != nil {
		return nil, fmt.Errorf("%w; put that right, revoke the node and join with a new token", err)
	}
	return cfg, nil
}

// prepare makes the folder and tries the port. It returns the address to advertise.
func prepare(ctx context.Context, cfg *config.Node) (string, error) {
	if cfg.Folder != "" {
		if config.Within(config.ThroughLinks(cfg.StateDir), config.ThroughLinks(cfg.Folder)) {
			return "", client.Errorf(client.CodeUsage, "the state folder, which holds the node's key, leads into %s; move one of them", cfg.Folder)
		}
		if err := dir.New(cfg.Folder).Prepare(ctx); err != nil {
			return "", err
		}
	}
	listener, err := listen(cfg)
	if err != nil {
		return "", err
	}
	return advertised(cfg, listener), listener.Close()
}

// draft is the node's file, with its owner's comments.
type draft struct {
	path string
	root yaml.Node
}

func readDraft(path string) (*draft, error) {
	d := &draft{path: path}
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// The parser's complaint may quote a secret.
	if yaml.Unmarshal(text, &d.root) != nil || !d.root.IsZero() && d.root.Content[0].Kind != yaml.MappingNode {
		return nil, client.Errorf(client.CodeUsage, "%s is not a node's configuration; correct it or remove it", path)
	}
	if d.root.IsZero() {
		d.root = yaml.Node{Kind: yaml.DocumentNode, HeadComment: heading, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
	}
	return d, nil
}

// set gives keys their values. An empty value removes its key.
func (d *draft) set(values map[string]string) {
	top := d.root.Content[0]
	for _, key := range slices.Sorted(maps.Keys(values)) {
		at := 0
		for at < len(top.Content) && top.Content[at].Value != key {
			at += 2
		}
		if at == len(top.Content) {
			top.Content = append(top.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, &yaml.Node{})
		}
		if top.Content[at+1].SetString(values[key]); values[key] == "" {
			top.Content = slices.Delete(top.Content, at, at+2)
		}
	}
}

func (d *draft) check() (*config.Node, []byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(&d.root), encoder.Close()); err != nil {
		return nil, nil, err
	}
	cfg, err := config.ParseNode(d.path, text.Bytes(), false)
	return cfg, text.Bytes(), err
}
