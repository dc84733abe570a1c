package config

import (
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/gems-archive/gems/client"
)

const maxUsers = 1000

// Listen says where the API is served over TLS.
type Listen struct {
	// Address is host:port, or empty to open no port.
	Address string
	// CertFile and KeyFile are absolute paths, or empty to let gemsd make a certificate.
	CertFile, KeyFile string
}

// User gives rights to a local user, or to the members of a group.
type User struct {
	// One of User and Group is set, to a name or a number.
	User, Group string
	client.Grant
}

// ServiceSecrets lists the files with which gemsd proves who it is, if they are not in the state folder.
func (c *Config) ServiceSecrets() []string {
	return slices.DeleteFunc([]string{c.Listen.KeyFile, c.Nodes.NATSCredentials}, func(file string) bool { return file == "" })
}

type listenEntry struct {
	Place    place
	Address  value `key:"address" alone:"true"`
	CertFile value `key:"cert_file"`
	KeyFile  value `key:"key_file"`
}

type userEntry struct {
	Place  place
	User   value   `key:"user"`
	Group  value   `key:"group"`
	Rights value   `key:"rights"`
	Paths  []value `key:"paths"`
	Run    value   `key:"run"`
}

// ParseListenAddress reads host:port. No host means every interface, and port 0 any free port.
func ParseListenAddress(text string) (string, error) {
	text = strings.TrimSpace(text)
	host, port, err := net.SplitHostPort(text)
	if _, notPort := strconv.ParseUint(port, 10, 16); err != nil || notPort != nil {
		return "", errors.New(`write the address as host:port, like 192.0.2.7:7443, or ":7443" for every interface`)
	}
	if host != "" {
		_, err = parseHost(strings.TrimSuffix(text, ":"+port))
	}
	return text, err
}

func (c *checker) listen(e listenEntry, paths resolver, stores []Store) Listen {
	if e.Place != (place{}) {
		c.require(e.Place, "address", e.Address)
	}
	if e.CertFile.given() != e.KeyFile.given() {
		c.failf(e.Place, "cert_file and key_file go together; give both, or neither to let gemsd make a certificate")
	}
	l := Listen{
		Address:  read(c, e.Address, ParseListenAddress, ""),
		CertFile: read(c, e.CertFile, paths.path, ""),
		KeyFile:  read(c, e.KeyFile, paths.path, ""),
	}
	c.keyOutside(e.KeyFile, l.KeyFile, stores)
	return l
}

func parseAccount(text string) (string, error) {
	if text = strings.TrimSpace(text); len(text) > 256 || strings.ContainsAny(text, ":,*") {
		return "", errors.New("give one name or number; each user or group has an entry of its own")
	}
	return text, nil
}

// parseGrantPath refuses patterns, which would silently match nothing.
func parseGrantPath(text string) (client.Path, error) {
	if text = strings.TrimSuffix(text, "/**"); strings.Contains(text, "*") || strings.TrimSpace(text) != text {
		return "", errors.New("name a file or folder in the archive, like raw/2026, with no * and no space at either end")
	}
	return client.CleanPath(text)
}

func (c *checker) users(entries []userEntry) []User {
	if entries == nil {
		return nil
	}
	users := []User{}
	for i, e := range entries {
		if i == maxUsers {
			c.failf(e.Place, "%d entries are more than the limit of %d; use groups", len(entries), maxUsers)
			break
		}
		if e.User.given() == e.Group.given() {
			c.failf(e.Place, "give either user or group, like `{user: ann, rights: write}`")
		}
		c.require(e.Place, "rights", e.Rights)
		u := User{User: read(c, e.User, parseAccount, ""), Group: read(c, e.Group, parseAccount, "")}
		u.Rights = client.Rights(read(c, e.Rights, oneOf("read", "write", "admin"), ""))
		u.Run = read(c, e.Run, parseBool, false)
		for _, p := range e.Paths {
			u.Paths = append(u.Paths, read(c, p, parseGrantPath, ""))
		}
		if err := u.Validate(); err != nil {
			c.failf(e.Place, "%v", err)
		}
		users = append(users, u)
	}
	return users
}
