//go:build linux

package netlab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/sync/errgroup"
)

const (
	nodePort, garbledPort = ":7444", ":7445"
	// patience bounds every wait for the programs.
	patience = 2 * time.Minute
)

// Settings are keys of gems.yaml.
type Settings = map[string]any

// Cluster is gemsd on the control host and a gemsnode on every other host of a Network.
type Cluster struct {
	*Network
	// Dir has a folder for each host, and each program's log.
	Dir string
	// Settings go into gems.yaml at the next Configure. Unless they say otherwise, a file has one copy.
	Settings Settings
	bin      string
	stores   []string
	running  map[string]*exec.Cmd
}

// Build compiles what a Cluster runs into a folder. A Garbled site also needs ./garbler there.
func Build(ctx context.Context, bin string) error {
	const module = "github.com/gems-archive/gems/"
	said, err := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", bin+"/",
		module+"cmd/gemsctl", module+"cmd/gemsd", module+"cmd/gemsnode").CombinedOutput()
	if err != nil {
		return fmt.Errorf("build the programs: %w\n%s", err, said)
	}
	return nil
}

// Start builds a layout, unshaped, and returns once all its nodes are up. The archive has only the
// stores of the sites named, so that is where data goes until Configure adds others. The
// programs are in bin, and dir is an empty folder.
func Start(ctx context.Context, bin, dir string, layout Layout, settings Settings, sites ...string) (_ *Cluster, err error) {
	network, err := NewNetwork(layout)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Network: network, Dir: dir, Settings: Settings{}, bin: bin, running: map[string]*exec.Cmd{}}
	maps.Copy(c.Settings, settings)
	defer func() {
		if err != nil {
			err = fmt.Errorf("%w\n%s", err, c.Logs())
			c.Close()
		}
	}()
	for host := range c.hosts {
		if err := os.MkdirAll(c.Folder(host), 0o700); err != nil {
			return nil, err
		}
	}
	c.addStores(sites)
	// Probes would learn nothing of use while the links are unshaped.
	if err := c.writeConfig("1kB"); err != nil {
		return nil, err
	}
	// This makes the catalog, and fails to adopt the stores of nodes that have yet to join.
	_ = c.Run(ctx, nil, "init")
	if err := c.startDaemon(ctx); err != nil {
		return nil, err
	}
	var joins errgroup.Group
	joins.SetLimit(4)
	for _, node := range c.nodes() {
		joins.Go(func() error { return c.join(ctx, node) })
	}
	err = joins.Wait()
	for _, node := range c.nodes() {
		if site := c.Sites[c.hosts[node].site]; site.Garbled {
			err = errors.Join(err, c.Launch(node, node+"-garbler", filepath.Join(bin, "garbler"), c.Address(node)+nodePort, c.Address(node)+garbledPort))
		}
		err = errors.Join(err, c.StartNode(node))
	}
	if err != nil {
		return nil, err
	}
	return c, c.adopt(ctx)
}

// Close ends every program, and the network.
func (c *Cluster) Close() {
	for name := range c.running {
		c.Kill(name)
	}
	c.Network.Close()
}

func (c *Cluster) nodes() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.hosts)), func(host string) bool { return host == Control })
}

// Folder is where a node keeps its store.
func (c *Cluster) Folder(node string) string { return filepath.Join(c.Dir, node, "store") }
func (c *Cluster) state(host string) string  { return filepath.Join(c.Dir, host, "state") }

// ConfigFile is the control host's gems.yaml.
func (c *Cluster) ConfigFile() string { return filepath.Join(c.Dir, Control, "gems.yaml") }

// StoresOf names a site's stores.
func (c *Cluster) StoresOf(name string) (stores []string) {
	site := c.Sites[c.site(name)]
	for i := range site.Stores {
		stores = append(stores, site.Host(i))
	}
	return stores
}

// addStores takes names of sites, or of single stores.
func (c *Cluster) addStores(names []string) {
	for _, name := range names {
		stores := []string{name}
		if _, single := c.hosts[name]; !single {
			stores = c.StoresOf(name)
		}
		c.stores = slices.Compact(slices.Sorted(slices.Values(append(c.stores, stores...))))
	}
}

func (c *Cluster) writeConfig(probeBudget string) error {
	var stores, sites []Settings
	for _, node := range c.stores {
		stores = append(stores, Settings{"name": node, "url": "gems://" + node, "site": c.Sites[c.hosts[node].site].Name})
	}
	for _, site := range c.Sites {
		if site.Egress > 0 || site.NodePrice > 0 {
			sites = append(sites, Settings{"name": site.Name, "egress": site.Egress, "node_price": site.NodePrice, "probe": true})
		}
	}
	config := Settings{"state_dir": c.state(Control), "site": Control, "stores": stores,
		"nodes": Settings{"listen": c.Address(Control) + nodePort, "probe_budget": probeBudget}, "rules": []Settings{{"name": "all", "copies": 1}}}
	if sites != nil {
		config["sites"] = sites
	}
	maps.Copy(config, c.Settings)
	text, err := yaml.Marshal(config)
	if err != nil {
		return err
	}
	return os.WriteFile(c.ConfigFile(), text, 0o600)
}

// Configure restarts gemsd with the Settings, and with the stores of these sites too.
// From now on it probes the links.
func (c *Cluster) Configure(ctx context.Context, sites ...string) error {
	c.addStores(sites)
	c.Stop(Control)
	if err := errors.Join(c.writeConfig("100GB"), c.startDaemon(ctx)); err != nil {
		return err
	}
	return c.adopt(ctx)
}

func (c *Cluster) startDaemon(ctx context.Context) error {
	if err := c.Launch(Control, Control, filepath.Join(c.bin, "gemsd"), "--config", c.ConfigFile()); err != nil {
		return err
	}
	return Await(ctx, "gemsd listens", func() (bool, error) {
		sockets, err := os.ReadFile("/proc/" + c.hosts[Control].pid() + "/net/unix")
		return bytes.Contains(sockets, []byte(".sock")), err
	})
}

// nodeReport is a line of gemsctl node ls.
type nodeReport struct {
	Name    string   `json:"name"`
	State   string   `json:"state"`
	Reaches []string `json:"reaches"`
}

// awaitNodes waits until every node that runs is ready.
func (c *Cluster) awaitNodes(ctx context.Context, what string, ready func(nodeReport) bool) error {
	return Await(ctx, what, func() (bool, error) {
		var list struct {
			Nodes []nodeReport `json:"nodes"`
		}
		err := c.Run(ctx, &list, "node", "ls")
		return !slices.ContainsFunc(list.Nodes, func(n nodeReport) bool { return c.Runs(n.Name) && !ready(n) }), err
	})
}

// adopt waits for the nodes, and then makes their stores part of the archive.
func (c *Cluster) adopt(ctx context.Context) error {
	if err := c.awaitNodes(ctx, "the nodes are up", func(n nodeReport) bool { return n.State == "up" }); err != nil {
		return err
	}
	if err := c.Run(ctx, nil, "init"); err != nil {
		return err
	}
	return c.awaitNodes(ctx, "the nodes reach their stores", func(n nodeReport) bool {
		return !slices.ContainsFunc(c.reach(n.Name), func(store string) bool { return slices.Contains(c.stores, store) && !slices.Contains(n.Reaches, store) })
	})
}

// reach names the stores that a node has on its own file systems.
func (c *Cluster) reach(node string) []string {
	site := c.Sites[c.hosts[node].site]
	return slices.DeleteFunc(c.StoresOf(site.Name), func(store string) bool { return store != node && !site.SharedFiles })
}

func (c *Cluster) join(ctx context.Context, node string) error {
	site := c.Sites[c.hosts[node].site]
	var invitation struct {
		Token string `json:"token"`
	}
	if err := c.Run(ctx, &invitation, "node", "add", node, "--site", site.Name); err != nil {
		return err
	}
	argv := []string{filepath.Join(c.bin, "gemsnode"), "join", "--state", c.state(node), "--socket", c.socket(node), "--listen", c.Address(node) + nodePort}
	if site.Garbled {
		argv = append(argv[:len(argv)-1], c.Address(node)+garbledPort, "--advertise", c.Address(node)+nodePort)
	}
	var mounted []Settings
	for _, store := range c.reach(node) {
		if store == node {
			argv = append(argv, "--folder", c.Folder(node))
		} else {
			mounted = append(mounted, Settings{"name": store, "url": c.Folder(store)})
		}
	}
	if said, err := c.Command(ctx, node, append(argv, invitation.Token)...).CombinedOutput(); err != nil || mounted == nil {
		return explain(err, "gemsnode join", said)
	}
	file := filepath.Join(c.state(node), "node.yaml")
	joined, unread := os.ReadFile(file)
	more, err := yaml.Marshal(Settings{"stores": mounted})
	return errors.Join(unread, err, os.WriteFile(file, append(joined, more...), 0o600))
}
