package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/metadb"
)

// Hub is a mesh.Hub whose life the engine runs.
type Hub interface {
	mesh.Hub
	// Configure opens, moves or closes the nodes' port, and returns the address
	// that nodes dial. trust is nil if there is to be no port.
	Configure(settings config.Nodes, trust *mesh.Trust) (address string, err error)
	// Heard returns the last heartbeat of a host that is alive.
	Heard(host mesh.Name) (mesh.Heartbeat, bool)
	// Handle answers the nodes' requests that match a pattern.
	Handle(pattern string, handler http.Handler)
	Close()
}

// configureHub has the hub follow a configuration.
func (e *Engine) configureHub(ctx context.Context, cfg *config.Config) (err error) {
	if e.hub == nil {
		return nil
	}
	var trust *mesh.Trust
	if cfg.Nodes.Listen != "" {
		if trust, err = e.nodes.refresh(ctx); err != nil {
			return err
		}
	}
	address, err := e.hub.Configure(cfg.Nodes, trust)
	if err != nil {
		return err
	}
	e.nodes.mu.Lock()
	e.nodes.site, e.nodes.address = cfg.Site, address
	e.nodes.mu.Unlock()
	if trust != nil {
		_, err = e.nodes.refresh(ctx)
	}
	return err
}

// awaitingNodes is why a catalog is behind whose stores are all on nodes that have yet to join it.
const awaitingNodes = "a recovery is waiting for nodes to join"

// awaitsNodes lets gemsd run, to admit nodes, before any store has said which archive this is.
func awaitsNodes(facts metadb.Facts) bool { return facts.Behind == awaitingNodes }

// awaitNodes is the end of a recovery that could read no store.
func (e *Engine) awaitNodes(ctx context.Context, cfg *config.Config, cause error) error {
	if !slices.ContainsFunc(cfg.Stores, func(s config.Store) bool { return s.Kind == config.KindNode }) {
		return cause
	}
	err := e.archive.ChangeFacts(ctx, func(f *metadb.Facts) { f.Behind = cmp.Or(f.Behind, awaitingNodes) })
	return cmp.Or(err, fmt.Errorf("%w; start gemsd, join the nodes again, and then repeat `gemsctl recover`", cause))
}

// storeOn finds the configured store that is a node's folder.
func storeOn(cfg *config.Config, node string) (config.Store, bool) {
	if i := slices.IndexFunc(cfg.Stores, func(s config.Store) bool { return s.Node == node }); i >= 0 {
		return cfg.Stores[i], true
	}
	return config.Store{}, false
}

func sitesDiffer(s config.Store, site string) string {
	return fmt.Sprintf("store %s is on node %s, but its site is %q and the node's is %q; give both the same site", s.Name, s.Node, s.Site, site)
}

// invitee checks a request, and fills in its defaults.
func invitee(cfg *config.Config, req client.AddNodeRequest, now time.Time) (n metadb.Node, err error) {
	n = metadb.Node{Expires: cmp.Or(req.Expires, now.Add(client.DefaultJoinTime)), Changed: now}
	if n.Name, err = config.ParseNodeName(req.Name); err != nil {
		return n, err
	}
	s, serves := storeOn(cfg, n.Name)
	switch n.Site, err = cfg.ParseSite(cmp.Or(req.Site, s.Site)); {
	case strings.EqualFold(n.Name, string(mesh.Controller)):
		err = fmt.Errorf("%s is the control host's name; choose another", mesh.Controller)
	case err != nil:
	case serves && s.Site != n.Site:
		err = errors.New(sitesDiffer(s, n.Site))
	case !n.Expires.After(now) || n.Expires.Sub(now) > client.MaxJoinTime:
		err = fmt.Errorf("a token expires in the future, and within %d days; change --expires", client.MaxJoinTime/(24*time.Hour))
	}
	return n, err
}

// controlAddress is what goes into a token.
func (e *Engine) controlAddress(cfg *config.Config) (string, error) {
	if cfg.Nodes.Listen == "" {
		return "", fmt.Errorf("no port is open for nodes; add `nodes: {listen: HOST:7444}` to %s", cfg.File)
	}
	e.nodes.mu.Lock()
	defer e.nodes.mu.Unlock()
	if e.nodes.address != "" {
		return e.nodes.address, nil
	}
	return cfg.Nodes.Address(cfg.Nodes.Listen)
}

// AddNode implements client.Service.
func (e *Engine) AddNode(ctx context.Context, req client.AddNodeRequest) (invitation client.NodeInvitation, err error) {
	if err := e.followFile(ctx); err != nil {
		return invitation, err
	}
	cfg := e.archive.Fleet.Config()
	n, refusal := invitee(cfg, req, e.archive.Now())
	address, err := e.controlAddress(cfg)
	if err = cmp.Or(refusal, err); err != nil {
		return invitation, client.Errorf(client.CodeUsage, "%v", err)
	}
	trust, err := e.nodes.refresh(ctx)
	if err != nil {
		return invitation, err
	}
	token := mesh.NewToken(address, trust.Identity.Public())
	n.TokenHash = mesh.HashSecret(token.Secret)
	if _, err = e.nodes.change(ctx, func(tx *metadb.Tx) error {
		others := 0
		for _, other := range tx.Nodes() {
			switch active := other.Key != nil || other.TokenHash != nil; {
			case other.Name == n.Name && other.Key != nil:
				return client.Errorf(client.CodeUsage, "node %s has joined already; to replace it, first run `gemsctl node revoke %[1]s`", n.Name)
			case other.Name == n.Name || !active:
			case other.Site != n.Site && strings.EqualFold(other.Site, n.Site):
				return client.Errorf(client.CodeUsage, "sites %q and %q differ only in letter case; spell them alike", other.Site, n.Site)
			default:
				others++
			}
		}
		if others >= client.MaxNodes {
			return client.Errorf(client.CodeUsage, "the archive has %d nodes, which is the limit; revoke one first", client.MaxNodes)
		}
		tx.SaveNode(n)
		tx.Log(metadb.Event{Event: client.Event{Actor: client.Caller(ctx), Action: "invited", Reason: "node " + n.Name}})
		return nil
	}); err != nil {
		return invitation, err
	}
	return client.NodeInvitation{Name: n.Name, Site: n.Site, Token: token.Text(), Expires: n.Expires}, nil
}

// RevokeNode implements client.Service. It works whatever is wrong with the configuration file.
func (e *Engine) RevokeNode(ctx context.Context, req client.RevokeNodeRequest) (client.Node, error) {
	var n metadb.Node
	_, err := e.nodes.change(ctx, func(tx *metadb.Tx) error {
		old, known := nodeNamed(tx.Nodes(), req.Name)
		if !known {
			return client.Errorf(client.CodeNotFound, "there is no node %.80q; `gemsctl node ls` lists them", req.Name)
		}
		if n = old; old.Key != nil || old.TokenHash != nil {
			n = metadb.Node{Name: old.Name, Site: old.Site, Changed: e.archive.Now()}
			tx.SaveNode(n)
			tx.Log(metadb.Event{Event: client.Event{Actor: client.Caller(ctx), Action: "revoked", Reason: "node " + n.Name}})
		}
		return nil
	})
	if err != nil {
		return client.Node{}, err
	}
	return e.describeNode(n, nil), nil
}

// Nodes implements client.Service.
func (e *Engine) Nodes(ctx context.Context) (list client.NodeList, err error) {
	_ = e.followFile(ctx) // the old configuration stays, and status says so
	err = e.archive.DB.View(ctx, func(r *metadb.Reader) {
		cfg, nodes, stores := e.archive.Fleet.Config(), r.Nodes(), r.Stores()
		for _, n := range nodes {
			list.Nodes = append(list.Nodes, e.describeNode(n, stores))
		}
		for _, s := range cfg.Stores {
			n, known := nodeNamed(nodes, s.Node)
			switch {
			case s.Kind != config.KindNode:
			case !known:
				list.Notes = append(list.Notes, fmt.Sprintf("store %s is on node %s, which is unknown; run `gemsctl node add %[2]s --site %[3]s`", s.Name, s.Node, s.Site))
			case n.Key != nil && n.Site != s.Site:
				list.Notes = append(list.Notes, sitesDiffer(s, n.Site))
			case n.Key != nil && !slices.ContainsFunc(stores, func(row metadb.Store) bool { return row.Name == s.Name }):
				list.Notes = append(list.Notes, fmt.Sprintf("store %s is not in use yet; run `gemsctl init` if it is new, or `gemsctl recover` after a recovery", s.Name))
			}
		}
	})
	return list, err
}

func (e *Engine) describeNode(n metadb.Node, stores []metadb.Store) client.Node {
	s, _ := storeOn(e.archive.Fleet.Config(), n.Name)
	node := client.Node{Name: n.Name, Site: n.Site, Address: n.Address, Changed: n.Changed, Store: s.Name}
	switch {
	case n.TokenHash != nil && e.archive.Now().Before(n.Expires):
		node.State = client.NodeInvited
	case n.TokenHash != nil:
		node.State = client.NodeExpired
	case n.Key == nil:
		node.State = client.NodeRevoked
	case e.hub == nil:
		node.State = client.NodeJoined
	default:
		node.State = client.NodeDown
		if beat, up := e.hub.Heard(mesh.Name(n.Name)); up {
			node.State, node.Bandwidth = client.NodeUp, beat.Bandwidth
			for _, row := range stores {
				if slices.ContainsFunc(beat.Stores, func(r mesh.Reach) bool { return string(r.Store) == row.Marker }) {
					node.Reaches = append(node.Reaches, row.Name)
				}
			}
		}
	}
	return node
}
