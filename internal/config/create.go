package config

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/lazy"
)

const (
	createdHeader = "# gems configuration. docs/configuration.md describes every key.\n\n"
	createdFooter = `
# Without rules, each file gets 3 copies, or 2 if there are under 3 stores.
# The first rule that matches wins:
# rules:
#   - {name: raw, match: ["raw/**"], copies: 3, sites: 2}
#   - {name: rest, copies: 2}
`
)

var (
	notInName = lazy.Regexp(`[^\pL\pN]+`)
	// genericNames say what a folder is for, not which disk it is on.
	genericNames = []string{"gems", "archive", "backup", "store"}
)

// Create writes a new file with a store for each URL. If the file exists and
// has just those stores, it does nothing. A keyFile encrypts them all.
func Create(path string, urls []string, keyFile string) error {
	if len(urls) > MaxStores {
		return client.Errorf(client.CodeUsage, "%d stores are more than the limit of %d", len(urls), MaxStores)
	}
	d := draft{header: createdHeader, footer: createdFooter}
	var stores []Store
	for i, text := range urls {
		s, err := storeFromURL(fmt.Sprint("store URL ", i+1), text, keyFile)
		if err != nil {
			return err
		}
		entry := PublicStore{Name: s.Name}
		for n := 2; slices.ContainsFunc(d.Stores, func(other PublicStore) bool { return strings.EqualFold(other.Name, entry.Name) }); n++ {
			entry.Name = fmt.Sprint(s.Name, "-", n)
		}
		entry.locate(s)
		stores, d.Stores = append(stores, s), append(d.Stores, entry)
	}
	if _, err := os.Stat(path); err != nil {
		return d.create(path, "the new configuration")
	}
	existing, err := Load(path)
	if err != nil {
		return err
	}
	if !allAmong(stores, existing.Stores) || !allAmong(existing.Stores, stores) {
		return client.Errorf(client.CodeUsage,
			"%s already exists with other stores; edit it and run `gemsctl init` without URLs, or name a new file with --config", existing.File)
	}
	if keyFile != "" && slices.ContainsFunc(existing.Stores, func(s Store) bool { return s.KeyFile != stores[0].KeyFile }) {
		return client.Errorf(client.CodeUsage, "%s already exists, and does not encrypt its stores with that key; edit it, or name a new file with --config", existing.File)
	}
	return nil
}

func allAmong(stores, others []Store) bool {
	return !slices.ContainsFunc(stores, func(s Store) bool {
		return !slices.ContainsFunc(others, func(other Store) bool { return s.contains(other) && other.contains(s) })
	})
}

// StoreFromURL returns the store that Create would write for a URL. One with a
// scheme may end in ?key=value&… for the keys that say how to reach it. AWS's
// usual variables fill in for an S3 store's endpoint and region.
func StoreFromURL(text, keyFile string) (Store, error) {
	return storeFromURL("store URL", text, keyFile)
}

func storeFromURL(source, text, keyFile string) (Store, error) {
	at := place{source: source}
	if text == "" || !utf8.ValidString(text) || strings.ContainsFunc(text, isHidden) {
		return Store{}, at.errorf("it is empty or holds an invisible character; give a folder or s3://bucket/prefix")
	}
	e := storeEntry{Place: at, URL: value{at, text}}
	e.Encrypt.KeyFile = value{place{source: "--key-file"}, keyFile}
	if kind := kindOf(strings.ToLower(text)); kind != KindDir {
		if err := e.takeOptions(kind); err != nil {
			return Store{}, err
		}
	}
	c, paths := &checker{}, newResolver("")
	e.Name = value{at, nameFor(read(c, e.URL, paths.storeURL, ""))}
	if s := c.store(e, paths, defaultGrace, Price{}); c.err == nil {
		return s, nil
	}
	return Store{}, c.err
}

// takeOptions moves what follows the ? in the URL to its keys.
func (e *storeEntry) takeOptions(kind Kind) error {
	var query, valid string
	e.URL.text, query, _ = strings.Cut(e.URL.text, "?")
	options, err := url.ParseQuery(query)
	take := func(key string, variables ...string) value { return takeOption(options, e.Place, key, variables...) }
	switch kind {
	case KindS3:
		e.Endpoint, e.Region = take("endpoint", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"), take("region", "AWS_REGION", "AWS_DEFAULT_REGION")
		e.Profile, e.CAFile, e.Addressing = take("profile"), take("ca_file"), take("addressing")
		valid = fmt.Sprint("only ?endpoint=…&region=…, profile, ca_file and addressing may follow the bucket and prefix; ", errCredentials)
	case KindSFTP:
		e.IdentityFile, e.KnownHosts, e.SSHCommand = take("identity_file"), take("known_hosts"), take("ssh_command")
		valid = "only ?identity_file=…&known_hosts=…&ssh_command=… may follow the path, and never a password"
	case KindNode:
		valid = "nothing may follow the node's name"
	default:
		if auth := take("auth"); auth.given() {
			e.Auth = []value{auth}
		}
		valid = "only ?auth=… may follow the path"
	}
	if err != nil || len(options) > 0 {
		return e.Place.errorf("%s", valid)
	}
	return nil
}

// takeOption removes key from options. If it is not there, the first of the
// variables that is set stands in.
func takeOption(options url.Values, at place, key string, variables ...string) value {
	v := value{at.child(key, 0), options.Get(key)}
	options.Del(key)
	for _, name := range variables {
		if !v.given() {
			v = value{place{source: "$" + name}, os.Getenv(name)}
		}
	}
	return v
}

// nameFor picks the bucket, the host, or the last telling folder: nas for /mnt/nas/gems.
func nameFor(location string) string {
	if rest, isS3 := strings.CutPrefix(location, s3Scheme); isS3 {
		bucket, _, _ := strings.Cut(rest, "/")
		return slug(bucket)
	}
	if node, isNode := strings.CutPrefix(location, nodeScheme); isNode {
		return slug(node)
	}
	if kind := kindOf(location); kind != KindDir {
		remote, _ := Store{Kind: kind, URL: location}.Remote()
		host := (&url.URL{Host: remote.Address}).Hostname()
		if _, notIP := netip.ParseAddr(host); notIP != nil {
			host, _, _ = strings.Cut(host, ".")
		}
		return slug(host)
	}
	folders := strings.Split(location, "/")
	last := len(folders) - 1
	if last > 1 && slices.Contains(genericNames, slug(folders[last])) {
		last--
	}
	return slug(folders[last])
}

// slug makes a short valid store name of any text.
func slug(text string) string {
	name := strings.Trim(fmt.Sprintf("%.24s", notInName().ReplaceAllString(strings.ToLower(text), "-")), "-")
	return cmp.Or(name, "store")
}
