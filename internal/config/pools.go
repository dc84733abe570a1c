package config

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"
)

// MaxPoolServers bounds the members in use of one pool, so that one look can visit them all.
const MaxPoolServers = 64

const (
	maxPools          = 16
	defaultMaxServers = 16
	defaultPoolPath   = "/gems"
)

func parseServerPattern(text string) (string, error) {
	if _, err := path.Match(text, ""); err != nil || len(text) > maxPatternLength || strings.TrimSpace(text) != text {
		return "", errors.New(`not a valid pattern; write it like "*.example.edu"`)
	}
	return text, nil
}

func parseCatalog(text string) (string, error) {
	if strings.Contains(text, "/") {
		return "", errors.New("write the catalog as host or host:port, without a scheme or a path")
	}
	return parseHost(text)
}

func parsePoolPath(text string) (string, error) {
	if escapeInPath.Replace(text) != text {
		return "", errors.New("write the folder like /gems/lab, without %, ?, # or @")
	}
	return parseRoot(text)
}

func (c *checker) pool(e poolEntry, paths resolver, cfg *Config) Pool {
	c.require(e.Place, "name", e.Name)
	c.require(e.Place, "catalog", e.Catalog)
	p := Pool{
		Name:       read(c, e.Name, parseStoreName, ""),
		Catalog:    read(c, e.Catalog, parseCatalog, ""),
		Owner:      read(c, e.Owner, parseLabel, ""),
		Match:      read(c, e.Match, parseServerPattern, ""),
		MinFree:    read(c, e.MinFree, ParseSize, 0),
		MaxServers: read(c, e.MaxServers, countUpTo(MaxPoolServers), defaultMaxServers),
		Path:       read(c, e.Path, parsePoolPath, defaultPoolPath),
		Member:     c.terms(e.TermsEntry, KindChirp, paths, cfg.Repair.Grace, Price{Storage: cfg.Prices.Storage}),
	}
	p.Member.Pool, p.Member.Site = p.Name, cmp.Or(p.Member.Site, p.Name)
	return p
}

func (c *checker) pools(entries []poolEntry, paths resolver, cfg *Config) []Pool {
	var pools []Pool
	for i, e := range entries {
		if i == maxPools {
			c.failf(e.Place, "%d pools are more than the limit of %d", len(entries), maxPools)
			break
		}
		p := c.pool(e, paths, cfg)
		if slices.ContainsFunc(pools, func(other Pool) bool { return strings.EqualFold(p.Name, other.Name) }) ||
			slices.ContainsFunc(cfg.Stores, func(s Store) bool { return strings.EqualFold(p.Name, s.Name) }) {
			c.failf(cmp.Or(e.Name.place, e.Place), "there is already a store or pool named %q; rename one", p.Name)
		}
		c.keyOutside(e.Encrypt.KeyFile, p.Member.KeyFile, cfg.Stores)
		pools = append(pools, p)
	}
	return pools
}
