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
	Pools    []Pool
	// Rules have MinCopies and Sites filled in.
	Rules policies.Rules
	// HasRules says that the file had a rules key, even an empty one.
	HasRules bool
	Audit    Audit
	Repair   Repair
	GC       GC
	Prices   Prices
	Plan     Plan
	Recipes  Recipes
	Notify   Notify
	// Site is the control host's.
	Site    string
	Sites   []Site
	Nodes   Nodes
	Routing Routing
	Streams Streams
	Listen  Listen
	// Users is nil if the file has no users key.
	Users []User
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
	// slices.IndexFunc would copy each of these large values.
	for i := range c.Stores {
		if c.Stores[i].Name == name {
			return c.Stores[i], true
		}
	}
	return Store{}, false
}

// Pool finds a pool by name.
func (c *Config) Pool(name string) (Pool, bool) {
	i := slices.IndexFunc(c.Pools, func(p Pool) bool { return p.Name == name })
	if i < 0 {
		return Pool{}, false
	}
	return c.Pools[i], true
}

// KeyFiles lists the keys of the stores and pools, each once.
func (c *Config) KeyFiles() []string {
	var files []string
	for _, s := range c.Stores {
		files = append(files, s.KeyFile)
	}
	for _, p := range c.Pools {
		files = append(files, p.Member.KeyFile)
	}
	slices.Sort(files)
	return slices.DeleteFunc(slices.Compact(files), func(file string) bool { return file == "" })
}

// Kind tells the backends apart.
type Kind string

// The kinds of store.
const (
	KindDir   Kind = "dir"
	KindS3    Kind = "s3"
	KindSFTP  Kind = "sftp"
	KindChirp Kind = "chirp"
	KindNode  Kind = "gems"
)

// Store is one place that holds copies.
type Store struct {
	Name string
	// URL is an absolute path, s3://bucket/prefix, sftp://user@host:port/path,
	// chirp://host:port/path or gems://node.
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
	// PurgeAfter is the age at which the medium's owner deletes files. Zero means never.
	PurgeAfter time.Duration
	// MaxFiles bounds the number of objects kept there. Zero sets no bound.
	MaxFiles int64
	// KeyFile is the absolute path of the key that encrypts the store, if any does.
	KeyFile string
	// Pool names the pool that the store was found through, if any.
	Pool string
	// Node names the gemsnode whose folder the store is, if any.
	Node string

	// Endpoint is http(s)://host[:port], or empty for AWS.
	Endpoint, Region     string
	AccessKey, SecretKey Secret
	SessionToken         Secret
	// Profile names a section of AWS's shared configuration.
	Profile string
	// CAFile is the absolute path of certificates to trust instead of the system's.
	CAFile string
	// Addressing is "path" or "host", or empty to go by the endpoint.
	Addressing   string
	StorageClass string

	// IdentityFile and KnownHosts are absolute paths, or empty for what ssh uses.
	IdentityFile, KnownHosts string
	// SSHCommand, if set, logs in instead of the built-in client.
	SSHCommand string
	// RemoteHash lets an SFTP or Chirp server hash its own copies.
	RemoteHash bool
	// Auth lists Chirp's methods of authentication, separated by commas. Empty leaves the choice to the client.
	Auth string
}

// Pool is a changing set of volunteered Chirp servers.
type Pool struct {
	Name string
	// Catalog is the host:port of the Chirp catalog that lists the servers.
	Catalog string
	// Owner and Match, a pattern for the server's name, filter them. Empty admits all.
	Owner, Match string
	// MinFree is the least free space with which a server joins.
	MinFree    int64
	MaxServers int
	// Path is the folder that gems uses on each server. It starts with a slash.
	Path string
	// Member is the template for the pool's stores. It has no Name or URL.
	Member Store
}

// Price is in money per GB (10⁹ bytes): stored for a month, and read out.
type Price struct {
	Storage, Egress float64
}

// Prices hold for the whole archive: per GB-month and copy, and per hour.
type Prices struct {
	Storage, Compute float64
}

// Plan tunes the choice between keeping a file and rebuilding it.
type Plan struct {
	// Schedule has an empty Spec if plans are only applied by hand.
	Schedule Schedule
	// MaxRebuild is the default for rules that evict and set none.
	MaxRebuild time.Duration
	// Reuse is the reads a month assumed for a file that has not been read.
	Reuse float64
	// Prices are the archive's, with defaults where the file gives none.
	Prices Prices
}

// The executors that run recipes.
const (
	ExecutorLocal = "local"
	ExecutorSlurm = "slurm"
)

// Recipes says where and how recipes run.
type Recipes struct {
	// Executor is ExecutorLocal or ExecutorSlurm.
	Executor string
	// Scratch is an absolute path, or empty to let the executor choose.
	Scratch string
	// Parallel bounds the recipes that run at once. Zero lets the executor choose.
	Parallel int
	Timeout  time.Duration
	// Programs are more host folders that recipes may read and run.
	Programs []string
	Slurm    Slurm
}

// Slurm is what sbatch is told.
type Slurm struct {
	Partition, Account string
	Args               []string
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
	// Tradeoff picks among routes between sites: 0 is the cheapest plan, 1 the fastest.
	Tradeoff float64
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
