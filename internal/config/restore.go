package config

import (
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	journalSource = "the configuration in the journal"

	restoredHeader = `# Written by gemsctl recover from the archive's journal. Check the stores and
# rules before relying on them. Secrets, ssh_command, Slurm's args and the notify,
# listen, nodes, routing, streams and users blocks were never stored, so add them again.

`
	withheldHeader = `
# These settings decide what runs on this host. Check them, then remove the # signs.
`
)

// Restore writes p as a new file. The store named viaName is reached as via is.
// Whoever can write to a store can forge p, so nothing in it may choose a host to
// contact, a key to read or a program to run: pools and such stores are marked
// unconfirmed, and the plan and recipes blocks are written as comments.
func Restore(path string, p Public, via Store, viaName string) error {
	p.Stores, p.Pools = slices.Clone(p.Stores), slices.Clone(p.Pools)
	at := slices.IndexFunc(p.Stores, func(s PublicStore) bool { return s.Name == viaName })
	if at < 0 {
		// The store had been dropped from the file, but it is the one in hand.
		at, p.Stores = len(p.Stores), append(p.Stores, PublicStore{Name: viaName})
	}
	formerKey := p.Stores[at].Encrypt.KeyFile
	// followKey reports whether terms need no key but the one that the operator gave.
	followKey := func(terms *PublicTerms) bool {
		if via.KeyFile != "" && formerKey != "" && terms.Encrypt.KeyFile == formerKey {
			terms.Encrypt.KeyFile = via.KeyFile
		}
		return terms.Encrypt.KeyFile == "" || terms.Encrypt.KeyFile == via.KeyFile
	}
	for i := range p.Stores {
		s := &p.Stores[i]
		if i == at {
			s.locate(via)
			s.Unconfirmed = false
			continue
		}
		local := kindOf(s.URL) == KindDir
		if local && !filepath.IsAbs(s.URL) {
			return place{source: journalSource}.errorf("stores[%d].url: neither an absolute path nor a store's URL; recover from another store", i)
		}
		s.Unconfirmed, s.SSHCommand = !followKey(&s.PublicTerms) || !local, ""
		for _, secret := range []*string{&s.AccessKey, &s.SecretKey, &s.SessionToken} {
			*secret = Secret{written: secret}.reference()
		}
	}
	for i := range p.Pools {
		followKey(&p.Pools[i].PublicTerms)
		p.Pools[i].Unconfirmed = true
	}
	footer, err := withhold(Public{Plan: p.Plan, Recipes: p.Recipes})
	if err != nil {
		return err
	}
	p.Plan, p.Recipes = PublicPlan{}, PublicRecipes{}
	d := draft{Public: p, header: restoredHeader, footer: footer}
	if p.HadUsers {
		// With no users key, whoever can open the socket could do everything.
		d.Users = &[]struct{}{}
	}
	return d.create(path, journalSource)
}

// withhold writes settings as a comment.
func withhold(p Public) (string, error) {
	// Reading them refuses line breaks of every kind, so none can end the comment.
	text, err := yaml.Marshal(p)
	if err != nil || string(text) == "{}\n" {
		return "", err
	}
	if _, err := decode(journalSource, text, false); err != nil {
		return "", err
	}
	comment := withheldHeader
	for line := range strings.Lines(string(text)) {
		comment += "# " + line
	}
	return comment, nil
}
