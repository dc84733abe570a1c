package config

import (
	"cmp"
	"crypto/ed25519"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/lazy"
)

const (
	// NodeFile is a gemsnode's configuration, in its state folder.
	NodeFile = "node.yaml"
	// DefaultNodeListen is where a gemsnode listens unless it is told otherwise.
	DefaultNodeListen = ":7445"
	// defaultStreamSpace holds unless a tenth of the node's capacity is less.
	defaultStreamSpace = 1e9
)

// Node is a gemsnode's checked configuration.
type Node struct {
	StateDir   string
	Name, Site string
	// Control is the control host's host:port, and ControlKey its public key.
	Control    string
	ControlKey []byte
	// Advertise is the host:port that others dial. Empty means Listen.
	Listen, Advertise string
	// Folder is served as gems://Name. Without one, the node only relays and copies.
	Folder string
	// Socket is where put and get on this machine reach the folder. Empty means the usual place.
	Socket string
	// Bandwidth, in bytes a second each way, and Capacity are the owner's caps. Zero sets none.
	Bandwidth, Capacity int64
	// StreamSpace caps the copies of streams. Zero allows none.
	StreamSpace int64
	// Stages is how many stages of pipelines may run here at once.
	Stages int
	// NATSCredentials and NATSCA are for an outside cluster.
	NATSCredentials, NATSCA string
	// Stores are the others that it reaches, with credentials of its own.
	Stores []Store
}

type nodeDocument struct {
	Place           place
	Name            value        `key:"name"`
	Site            value        `key:"site"`
	Control         value        `key:"control"`
	ControlKey      value        `key:"control_key"`
	Listen          value        `key:"listen"`
	Advertise       value        `key:"advertise"`
	Folder          value        `key:"folder"`
	Socket          value        `key:"socket"`
	Bandwidth       value        `key:"bandwidth"`
	Capacity        value        `key:"capacity"`
	StreamSpace     value        `key:"stream_space"`
	Stages          value        `key:"stages"`
	NATSCredentials value        `key:"nats_credentials"`
	NATSCA          value        `key:"nats_ca"`
	Stores          []storeEntry `key:"stores"`
}

// ParseNodeName checks the name of a node.
func ParseNodeName(text string) (string, error) {
	if _, err := parseStoreName(text); err != nil {
		return "", errors.New("a node's name is up to 64 letters, digits, dots, - and _, and starts with a letter or digit")
	}
	return text, nil
}

// ParseSite checks the site of a node against those of the configuration.
func (c *Config) ParseSite(text string) (string, error) {
	site, err := parseLabel(text)
	if err != nil || site == "" || strings.ContainsFunc(site, isHidden) {
		return "", errors.New("a node needs a site, of up to 64 visible characters; give it with --site")
	}
	known := []string{c.Site}
	for _, s := range c.Stores {
		known = append(known, s.Site)
	}
	for _, s := range c.Sites {
		known = append(known, s.Name)
	}
	if i := slices.IndexFunc(known, func(other string) bool { return strings.EqualFold(other, site) }); i >= 0 && !slices.Contains(known, site) {
		return "", fmt.Errorf("sites %q and %q differ only in letter case; spell them alike", known[i], site)
	}
	return site, nil
}

// Address is what nodes dial, when the control host's port is bound to this host:port.
func (n Nodes) Address(bound string) (string, error) {
	if n.Advertise != "" {
		return n.Advertise, nil
	}
	host, _, _ := net.SplitHostPort(n.Listen)
	_, port, err := net.SplitHostPort(bound)
	if port == "0" {
		return "", errors.New("nodes.listen leaves the port to gemsd; start that first")
	}
	if err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		host, err = os.Hostname()
	}
	return net.JoinHostPort(host, port), err
}

// LoadNode reads and checks the configuration in a node's state folder.
func LoadNode(stateDir string) (*Node, error) {
	file, err := absolute(filepath.Join(stateDir, NodeFile))
	if err != nil {
		return nil, err
	}
	data, err := readHead(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, client.Errorf(client.CodeUsage, "there is no %s; run `gemsnode join`, or name the node's folder with --state", file)
	} else if err != nil {
		return nil, place{source: file}.errorf("cannot read the configuration (%v); check its permissions", errors.Unwrap(err))
	}
	return ParseNode(file, data, true)
}

// ParseNode checks text as the contents of a node's file, whose path is absolute.
// Messages give lines only for text that is on disk.
func ParseNode(file string, text []byte, onDisk bool) (*Node, error) {
	doc, err := decodeAs[nodeDocument](file, text, onDisk)
	if err != nil {
		return nil, err
	}
	c, paths := &checker{}, newResolver(filepath.Dir(file))
	c.require(doc.Place, "name", doc.Name)
	c.require(doc.Place, "control", doc.Control)
	c.require(doc.Place, "control_key", doc.ControlKey)
	n := &Node{
		StateDir:        filepath.Dir(file),
		Name:            read(c, doc.Name, ParseNodeName, ""),
		Site:            read(c, doc.Site, parseLabel, ""),
		Control:         read(c, doc.Control, ParseAdvertised, ""),
		ControlKey:      read(c, doc.ControlKey, parsePublicKey, nil),
		Listen:          read(c, doc.Listen, ParseListenAddress, DefaultNodeListen),
		Advertise:       read(c, doc.Advertise, ParseAdvertised, ""),
		Folder:          read(c, doc.Folder, paths.path, ""),
		Socket:          read(c, doc.Socket, paths.path, ""),
		Bandwidth:       read(c, doc.Bandwidth, parseNodeBandwidth, 0),
		Capacity:        read(c, doc.Capacity, parseCapacity, 0),
		NATSCredentials: read(c, doc.NATSCredentials, paths.path, ""),
		NATSCA:          read(c, doc.NATSCA, paths.path, ""),
	}
	n.StreamSpace = read(c, doc.StreamSpace, ParseSize, min(defaultStreamSpace, cmp.Or(n.Capacity/10, defaultStreamSpace)))
	if doc.Stages.text != "0" {
		n.Stages = read(c, doc.Stages, countUpTo(maxParallel), 0)
	}
	if n.Folder == "" && doc.Capacity.given() {
		c.failf(doc.Capacity.place, "it caps the folder, and there is none; add folder, or remove it")
	}
	if len(doc.Stores) > MaxStores {
		c.failf(doc.Stores[MaxStores].Place, "%d stores are more than the limit of %d", len(doc.Stores), MaxStores)
		return nil, c.err
	}
	var folders []Store
	if n.Folder != "" {
		folders = []Store{{Name: nodeScheme + n.Name, URL: n.Folder, Kind: KindDir}}
	}
	for _, e := range doc.Stores {
		s := c.store(e, paths, defaultGrace, Price{})
		if s.Kind == KindNode {
			c.failf(e.URL.place, "only the control host uses gems:// stores; remove this one")
		}
		for _, earlier := range folders {
			c.distinct(e, s, earlier)
		}
		n.Stores, folders = append(n.Stores, s), append(folders, s)
	}
	for i, s := range n.Stores {
		c.keyOutside(doc.Stores[i].Encrypt.KeyFile, s.KeyFile, folders)
	}
	if s, inside := storeAround(n.StateDir, folders); inside {
		c.failf(cmp.Or(doc.Folder.place, doc.Place), "the state folder, which holds the node's key, is inside %s; move one of them", s.URL)
	}
	if c.err != nil {
		return nil, c.err
	}
	return n, nil
}

func parsePublicKey(text string) ([]byte, error) {
	key, err := hex.DecodeString(text)
	if err != nil || len(key) != ed25519.PublicKeySize {
		return nil, errors.New("it is not a key; run `gemsnode join` with a new token")
	}
	return key, nil
}

var bitsText = lazy.Regexp(`[kKMGT]i?bits?|[KMGT]i?b|kbps`)

// parseNodeBandwidth refuses a cap under which even a handshake would time out.
func parseNodeBandwidth(text string) (int64, error) {
	if bitsText().MatchString(text) {
		return 0, fmt.Errorf("%.40q looks like bits; divide by 8 and write bytes with a capital B, like 1MB/s for 8Mb/s", text)
	}
	rate, err := parseBandwidth(text)
	if err == nil && rate < 100_000 {
		err = errors.New("a node needs at least 100kB/s; write it like 50MB/s, or remove it for no cap")
	}
	return rate, err
}
