// Package config reads, checks and writes gems' configuration file.
package config

import (
	"path/filepath"
	"slices"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/gems-archive/gems/policies"
)

// Config is a checked configuration with its defaults filled in.
type Config struct {
	// File is the absolute path that it was read from.
	File string
	// StateDir is absolute, and holds the catalog, the lock and the socket.
	StateDir string
	Stores   []Store
	// Rules have MinCopies and Sites filled in.
	Rules policies.Rules
	// HasRules says that the file had a rules key, even an empty one.
	HasRules bool
	Audit    Audit
	Repair   Repair
	GC       GC
	Prices   Prices
	Notify   Notify
	// PathEnv holds the environment variables that its paths depend on. A
	// process needs the same values to read the file the same way.
	PathEnv map[string]string

	// writtenRules keeps the places of Rules for CheckRules.
	writtenRules []ruleEntry
}

// Socket is where the daemon listens.
func (c *Config) Socket() string { return filepath.Join(c.StateDir, "gemsd.sock") }

// Store finds a store by name.
func (c *Config) Store(name string) (Store, bool) {
	i := slices.IndexFunc(c.Stores, func(s Store) bool { return s.Name == name })
	if i < 0 {
		return Store{}, false
	}
	return c.Stores[i], true
}

// Kind tells the backends apart.
type Kind string

// The kinds of store.
const (
	KindDir Kind = "dir"
	KindS3  Kind = "s3"
)

// Store is one place that holds copies.
type Store struct {
	Name string
	// URL is an absolute path, or s3://bucket/prefix.
	URL  string
	Kind Kind
	Site string
	// Capacity bounds what gems keeps there. Zero sets no bound.
	Capacity int64
	// KeepFree is how much of the medium gems leaves to its owner.
	KeepFree int64
	// Grace is how long the store may be unreachable before its copies are replaced.
	Grace time.Duration
	// Transfers bounds the reads, and the writes, in flight.
	Transfers int
	// StallTimeout ends a call during which no byte has moved for this long.
	StallTimeout time.Duration
	Price        Price
	// VerifyBudget is the share of its bytes that scheduled verification rereads
	// in a month, if it has an egress price.
	VerifyBudget float64
	// Unconfirmed marks a store that `recover` copied from the journal and that
	// no operator has vouched for yet. It is never contacted.
	Unconfirmed bool

	// Endpoint is http(s)://host[:port], or empty for AWS.
	Endpoint, Region     string
	AccessKey, SecretKey Secret
}

// Price is in money per GB (10⁹ bytes): stored for a month, and read out.
type Price struct {
	Storage, Egress float64
}

// Prices hold for the whole archive: per GB-month and copy, and per hour.
type Prices struct {
	Storage, Compute float64
}

// Audit schedules the auditor.
type Audit struct {
	List, Verify Schedule
	VerifyWithin time.Duration
}

// Repair tunes the replicator.
type Repair struct {
	// Grace is the default for stores that set none.
	Grace time.Duration
	// Bandwidth is in bytes a second. Zero sets no cap.
	Bandwidth int64
	// Windows come before Bandwidth. The first that matches wins.
	Windows []Window
	// Ranking is the order of the queue.
	Ranking policies.Ranking
}

// GC schedules and brakes deletion.
type GC struct {
	Schedule        Schedule
	Trash, Versions time.Duration
	// MaxTrim is the share of live copies that one pass may trim unasked.
	MaxTrim float64
}

// Schedule is a parsed cron expression.
type Schedule struct {
	Spec string
	cron.Schedule
}
