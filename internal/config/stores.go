package config

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"
)

// MaxStores bounds the stores of one archive.
const MaxStores = 64

const (
	maxTransfers        = 256
	maxNameLength       = 64
	defaultDirTransfers = 4
	defaultS3Transfers  = 6
	defaultStallTimeout = time.Minute
	defaultVerifyBudget = 0.01
	defaultAccessKey    = "${AWS_ACCESS_KEY_ID}"
	defaultSecretKey    = "${AWS_SECRET_ACCESS_KEY}"
)

var (
	// awsPrice is S3 Standard in us-east-1, in dollars.
	awsPrice  = Price{Storage: 0.023, Egress: 0.09}
	storeName = regexp.MustCompile(`^[\pL\pN][\pL\pM\pN._-]*$`)
)

func parseStoreName(text string) (string, error) {
	if !storeName.MatchString(text) || utf8.RuneCountInString(text) > 64 {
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
	s := Store{
		Name:         read(c, e.Name, parseStoreName, ""),
		URL:          read(c, e.URL, paths.storeURL, ""),
		Kind:         KindDir,
		Site:         read(c, e.Site, parseLabel, e.Name.text),
		Capacity:     read(c, e.Capacity, parseCapacity, 0),
		KeepFree:     read(c, e.KeepFree, ParseSize, 0),
		Grace:        read(c, e.Grace, ParseDuration, grace),
		Transfers:    defaultDirTransfers,
		StallTimeout: read(c, e.StallTimeout, parsePositiveDuration, defaultStallTimeout),
		VerifyBudget: read(c, e.VerifyBudget, parseShare, defaultVerifyBudget),
		Unconfirmed:  read(c, e.Unconfirmed, parseBool, false),
	}
	if strings.HasPrefix(s.URL, s3Scheme) {
		s.Kind, s.Transfers = KindS3, defaultS3Transfers
		s.Endpoint = read(c, e.Endpoint, parseEndpoint, "")
		s.Region = read(c, e.Region, parseRegion, "")
		s.AccessKey = NewSecret(s.Name, "access_key", read(c, e.AccessKey, parseCredential, defaultAccessKey))
		s.SecretKey = NewSecret(s.Name, "secret_key", read(c, e.SecretKey, parseCredential, defaultSecretKey))
		if s.server() == "" {
			price = awsPrice
		}
	} else if stray := cmp.Or(e.Endpoint, e.Region, e.AccessKey, e.SecretKey); stray.given() {
		c.failf(stray.place, "only an S3 store takes this key; remove it, or write url as s3://bucket/prefix")
	}
	s.Transfers = read(c, e.Transfers, countUpTo(maxTransfers), s.Transfers)
	s.Price = Price{
		Storage: read(c, e.Price.Storage, parsePrice, price.Storage),
		Egress:  read(c, e.Price.Egress, parsePrice, price.Egress),
	}
	return s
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
	return stores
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
