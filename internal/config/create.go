package config

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gems-archive/gems/client"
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
	notInName = regexp.MustCompile(`[^\pL\pN]+`)
	// genericNames say what a folder is for, not which disk it is on.
	genericNames = []string{"gems", "archive", "backup", "store"}
)

// Create writes a new file with a store for each URL. If the file exists and
// has just those stores, it does nothing.
func Create(path string, urls []string) error {
	if len(urls) > MaxStores {
		return client.Errorf(client.CodeUsage, "%d stores are more than the limit of %d", len(urls), MaxStores)
	}
	d := draft{header: createdHeader, footer: createdFooter}
	var stores []Store
	for i, text := range urls {
		s, err := storeFromURL(fmt.Sprint("store URL ", i+1), text)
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
	return nil
}

func allAmong(stores, others []Store) bool {
	return !slices.ContainsFunc(stores, func(s Store) bool {
		return !slices.ContainsFunc(others, func(other Store) bool { return s.contains(other) && other.contains(s) })
	})
}

// StoreFromURL returns the store that Create would write for a URL. An S3 URL
// may end in ?endpoint=…&region=…; AWS's usual variables fill in for either.
func StoreFromURL(text string) (Store, error) { return storeFromURL("store URL", text) }

func storeFromURL(source, text string) (Store, error) {
	at := place{source: source}
	if text == "" || !utf8.ValidString(text) || strings.ContainsFunc(text, isHidden) {
		return Store{}, at.errorf("it is empty or holds an invisible character; give a folder or s3://bucket/prefix")
	}
	e := storeEntry{Place: at, URL: value{at, text}}
	if strings.HasPrefix(strings.ToLower(text), s3Scheme) {
		var query string
		e.URL.text, query, _ = strings.Cut(text, "?")
		options, err := url.ParseQuery(query)
		e.Endpoint = takeOption(options, at, "endpoint", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
		e.Region = takeOption(options, at, "region", "AWS_REGION", "AWS_DEFAULT_REGION")
		if err != nil || len(options) > 0 {
			return Store{}, at.errorf("only ?endpoint=…&region=… may follow the bucket and prefix; %v", errCredentials)
		}
	}
	c, paths := &checker{}, newResolver("")
	e.Name = value{at, nameFor(read(c, e.URL, paths.storeURL, ""))}
	if s := c.store(e, paths, defaultGrace, Price{}); c.err == nil {
		return s, nil
	}
	return Store{}, c.err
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

// nameFor picks the bucket, or the last telling folder: nas for /mnt/nas/gems.
func nameFor(location string) string {
	if rest, isS3 := strings.CutPrefix(location, s3Scheme); isS3 {
		bucket, _, _ := strings.Cut(rest, "/")
		return slug(bucket)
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
	name := strings.Trim(fmt.Sprintf("%.24s", notInName.ReplaceAllString(strings.ToLower(text), "-")), "-")
	return cmp.Or(name, "store")
}
