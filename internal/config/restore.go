package config

import (
	"path/filepath"
	"slices"
	"strings"
)

const (
	journalSource = "the configuration in the journal"

	restoredHeader = `# Written by gemsctl recover from the archive's journal. Check the stores and
# rules before relying on them. Secrets and the notify block were never stored,
# so add them again.

`
)

// Restore writes p as a new file. The store named viaName is reached as via is.
// Whoever can write to a store can forge p, so the other network stores are
// marked unconfirmed: no credential goes to a host that the operator never named.
func Restore(path string, p Public, via Store, viaName string) error {
	at := place{source: journalSource}
	p.Stores = slices.Clone(p.Stores)
	for i := range p.Stores {
		s := &p.Stores[i]
		if s.Name == viaName {
			s.locate(via)
			s.Unconfirmed = false
			continue
		}
		s.Unconfirmed = strings.HasPrefix(s.URL, s3Scheme)
		if !s.Unconfirmed && !filepath.IsAbs(s.URL) {
			return at.errorf("stores[%d].url: neither an absolute path nor an S3 URL; recover from another store", i)
		}
		s.AccessKey = Secret{written: &s.AccessKey}.reference()
		s.SecretKey = Secret{written: &s.SecretKey}.reference()
	}
	if !slices.ContainsFunc(p.Stores, func(s PublicStore) bool { return s.Name == viaName }) {
		// The store had been dropped from the file, but it is the one in hand.
		dropped := PublicStore{Name: viaName}
		dropped.locate(via)
		p.Stores = append(p.Stores, dropped)
	}
	return draft{Public: p, header: restoredHeader}.create(path, journalSource)
}
