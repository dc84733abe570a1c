package config

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gems-archive/gems/internal/lazy"
	"github.com/gems-archive/gems/policies"
)

// MaxStores bounds the stores of one archive.
const MaxStores = policies.MaxStores

const (
	maxTransfers        = 256
	maxNameLength       = 64
	defaultTransfers    = 4
	defaultS3Transfers  = 6
	defaultStallTimeout = time.Minute
	defaultVerifyBudget = 0.01
	defaultAccessKey    = "${AWS_ACCESS_KEY_ID}"
	defaultSecretKey    = "${AWS_SECRET_ACCESS_KEY}"
)

var (
	// awsPrice is S3 Standard in us-east-1, in dollars.
	awsPrice  = Price{Storage: 0.023, Egress: 0.09}
	storeName = lazy.Regexp(`^[\pL\pN][\pL\pM\pN._-]*$`)
)

func parseStoreName(text string) (string, error) {
	if !storeName().MatchString(text) || utf8.RuneCountInString(text) > 64 {
		return "", errors.New("a store's name is up to 64 letters, digits, dots, - and _, and starts with a letter or digit")
	}
	return text, nil
}

func parseLabel(text string) (string, error) {
	if utf8.RuneCountInString(text) > maxNameLength {
		return "", errors.New("longer than the limit of 64 characters")
	}
	return strings.TrimSpace(text), nil
}

// store reads one entry. grace and price are the archive's defaults.
func (c *checker) store(e storeEntry, paths resolver, grace time.Duration, price Price) Store {
	c.require(e.Place, "name", e.Name)
	c.require(e.Place, "url", e.URL)
	name, location := read(c, e.Name, parseStoreName, ""), read(c, e.URL, paths.storeURL, "")
	kind := kindOf(location)
	if kind != KindS3 {
		c.refuse("an S3", "s3://bucket/prefix", e.Endpoint, e.Region, e.AccessKey, e.SecretKey, e.SessionToken, e.Profile, e.CAFile, e.Addressing, e.StorageClass)
	}
	if kind != KindSFTP {
		c.refuse("an SFTP", "sftp://user@host/path", e.IdentityFile, e.KnownHosts, e.SSHCommand)
	}
	endpoint := read(c, e.Endpoint, parseEndpoint, "")
	if kind == KindS3 && (Store{Endpoint: endpoint}).server() == "" {
		price = awsPrice
	}
	s := c.terms(e.TermsEntry, kind, paths, grace, price)
	s.Name, s.URL, s.Site, s.Endpoint = name, location, cmp.Or(s.Site, name), endpoint
	s.IdentityFile, s.KnownHosts = read(c, e.IdentityFile, paths.path, ""), read(c, e.KnownHosts, paths.path, "")
	s.SSHCommand = e.SSHCommand.text
	if kind == KindS3 {
		c.bucket(e, paths, &s)
	}
	if kind == KindNode {
		s.Node = strings.TrimPrefix(location, nodeScheme)
	}
	return s
}

// refuse fails on any of the keys, which are for another kind of store.
func (c *checker) refuse(kind, shape string, keys ...value) {
	if stray := cmp.Or(keys...); stray.given() {
		c.failf(stray.place, "only %s store takes this key; remove it, or write url as %s", kind, shape)
	}
}

// terms reads the keys that stores and pools share.
func (c *checker) terms(e TermsEntry, kind Kind, paths resolver, grace time.Duration, price Price) Store {
	transfers := defaultTransfers
	if kind == KindS3 {
		transfers = defaultS3Transfers
	}
	if kind != KindChirp {
		c.refuse("a Chirp", "chirp://host/path", e.Auth...)
	}
	if kind != KindChirp && kind != KindSFTP && kind != KindNode {
		c.refuse("an SFTP or Chirp", "sftp://user@host/path", e.RemoteHash)
	}
	if e.Encrypt.Place != (place{}) {
		c.require(e.Encrypt.Place, "key_file", e.Encrypt.KeyFile)
	}
	return Store{
		Kind:         kind,
		Site:         read(c, e.Site, parseLabel, ""),
		Capacity:     read(c, e.Capacity, parseCapacity, 0),
		KeepFree:     read(c, e.KeepFree, ParseSize, 0),
		Grace:        read(c, e.Grace, ParseDuration, grace),
		Transfers:    read(c, e.Transfers, countUpTo(maxTransfers), transfers),
		StallTimeout: read(c, e.StallTimeout, parsePositiveDuration, defaultStallTimeout),
		Price: Price{
			Storage: read(c, e.Price.Storage, parsePrice, price.Storage),
			Egress:  read(c, e.Price.Egress, parsePrice, price.Egress),
		},
		VerifyBudget: read(c, e.VerifyBudget, parseShare, defaultVerifyBudget),
		Unconfirmed:  read(c, e.Unconfirmed, parseBool, false),
		PurgeAfter:   read(c, e.PurgeAfter, parsePositiveDuration, 0),
		MaxFiles:     int64(read(c, e.MaxFiles, countUpTo(math.MaxInt32), 0)),
		KeyFile:      read(c, e.Encrypt.KeyFile, paths.keyFile, ""),
		RemoteHash:   read(c, e.RemoteHash, parseBool, kind == KindChirp || kind == KindNode),
		Auth:         c.auth(e.Auth),
	}
}

// bucket reads the keys of an S3 store.
func (c *checker) bucket(e storeEntry, paths resolver, s *Store) {
	s.Region = read(c, e.Region, parseRegion, "")
	s.Profile = read(c, e.Profile, parseLabel, "")
	s.CAFile = read(c, e.CAFile, paths.path, "")
	s.StorageClass = read(c, e.StorageClass, parseStorageClass, "")
	if style := read(c, e.Addressing, oneOf("auto", "path", "host"), ""); style != "auto" {
		s.Addressing = style
	}
	if s.CAFile != "" && strings.HasPrefix(s.Endpoint, "http://") {
		c.failf(e.CAFile.place, "the endpoint is http://, which uses no certificate; write https://, or remove the key")
	}
	if s.Profile != "" {
		if stray := cmp.Or(e.AccessKey, e.SecretKey, e.SessionToken); stray.given() {
			c.failf(stray.place, "the profile gives the credentials already; keep one of the two")
		}
		return
	}
	s.AccessKey = NewSecret(s.Name, "access_key", read(c, e.AccessKey, parseCredential, defaultAccessKey))
	s.SecretKey = NewSecret(s.Name, "secret_key", read(c, e.SecretKey, parseCredential, defaultSecretKey))
	s.SessionToken = NewSecret(s.Name, "session_token", read(c, e.SessionToken, parseCredential, ""))
}

// AmbientKeys reports whether an S3 store leaves its credentials to AWS's usual variables.
func (s Store) AmbientKeys() bool {
	return s.AccessKey.text() == defaultAccessKey && s.SecretKey.text() == defaultSecretKey && !s.SessionToken.Given()
}

func (c *checker) stores(doc *document, paths resolver, cfg *Config) []Store {
	if len(doc.Stores) == 0 {
		c.failf(doc.Place, "stores: none are listed; add one, like `stores: [{name: nas, url: /mnt/nas/gems}]`")
	}
	var stores []Store
	for i, e := range doc.Stores {
		if i == MaxStores {
			c.failf(e.Place, "%d stores are more than the limit of %d", len(doc.Stores), MaxStores)
			break
		}
		s := c.store(e, paths, cfg.Repair.Grace, Price{Storage: cfg.Prices.Storage})
		for _, earlier := range stores {
			c.distinct(e, s, earlier)
		}
		if s.Kind == KindDir && Within(cfg.StateDir, s.URL) {
			c.failf(cmp.Or(doc.StateDir, e.URL).place,
				"state_dir %s is inside store %s, and would be lost with it; move one of them", cfg.StateDir, s.Name)
		}
		stores = append(stores, s)
	}
	for i, s := range stores {
		c.keyOutside(doc.Stores[i].Encrypt.KeyFile, s.KeyFile, stores)
	}
	return stores
}

// storeAround finds the directory store that a path is in, by its spelling.
func storeAround(path string, stores []Store) (Store, bool) {
	i := slices.IndexFunc(stores, func(s Store) bool { return path != "" && s.Kind == KindDir && Within(path, s.URL) })
	if i < 0 {
		return Store{}, false
	}
	return stores[i], true
}

func (c *checker) keyOutside(v value, keyFile string, stores []Store) {
	if s, inside := storeAround(keyFile, stores); inside {
		c.failf(v.place, "the key is inside store %s, whose owner could read it; keep it outside every store", s.Name)
	}
}

// distinct refuses what would make one copy, or one site, count as two.
func (c *checker) distinct(e storeEntry, s, earlier Store) {
	switch {
	case strings.EqualFold(s.Name, earlier.Name):
		c.failf(e.Name.place, "there is already a store named %q; rename one", earlier.Name)
	case s.contains(earlier) || earlier.contains(s):
		c.failf(e.URL.place, "stores %s and %s are in the same place, or one is inside the other; give each its own", earlier.Name, s.Name)
	case s.Site != earlier.Site && strings.EqualFold(s.Site, earlier.Site):
		c.failf(cmp.Or(e.Site, e.Name).place, "sites %q and %q differ only in letter case; spell them alike", earlier.Site, s.Site)
	}
}
