package config

import (
	"fmt"
	"strings"

	"github.com/gems-archive/gems/client"
)

// document is the file as written. Its tags are the list of valid keys.
type document struct {
	Place    place
	StateDir value        `key:"state_dir"`
	Stores   []storeEntry `key:"stores"`
	Pools    []poolEntry  `key:"pools"`
	Rules    []ruleEntry  `key:"rules"`
	Audit    struct {
		Place        place
		List         value `key:"list"`
		Verify       value `key:"verify"`
		VerifyWithin value `key:"verify_within"`
	} `key:"audit"`
	Repair repairEntry `key:"repair"`
	Notify notifyEntry `key:"notify"`
	GC     struct {
		Place    place
		Schedule value `key:"schedule"`
		Trash    value `key:"trash"`
		Versions value `key:"versions"`
		MaxTrim  value `key:"max_trim"`
	} `key:"gc"`
	Prices struct {
		Place   place
		Storage value `key:"storage"`
		Compute value `key:"compute"`
	} `key:"prices"`
	Plan struct {
		Place      place
		Schedule   value `key:"schedule"`
		MaxRebuild value `key:"max_rebuild"`
		Reuse      value `key:"reuse"`
	} `key:"plan"`
	Recipes recipesEntry `key:"recipes"`
	Site    value        `key:"site"`
	Sites   []siteEntry  `key:"sites"`
	Nodes   nodesEntry   `key:"nodes"`
	Routing routingEntry `key:"routing"`
	Streams streamsEntry `key:"streams"`
	Listen  listenEntry  `key:"listen"`
	Users   []userEntry  `key:"users"`
}

type storeEntry struct {
	Place        place
	Name         value `key:"name"`
	URL          value `key:"url"`
	TermsEntry   `key:",squash"`
	Endpoint     value `key:"endpoint"`
	Region       value `key:"region"`
	AccessKey    value `key:"access_key"`
	SecretKey    value `key:"secret_key"`
	SessionToken value `key:"session_token"`
	Profile      value `key:"profile"`
	CAFile       value `key:"ca_file"`
	Addressing   value `key:"addressing"`
	StorageClass value `key:"storage_class"`
	IdentityFile value `key:"identity_file"`
	KnownHosts   value `key:"known_hosts"`
	SSHCommand   value `key:"ssh_command"`
}

type poolEntry struct {
	Place      place
	Name       value `key:"name"`
	Catalog    value `key:"catalog"`
	Owner      value `key:"owner"`
	Match      value `key:"match"`
	MinFree    value `key:"min_free"`
	MaxServers value `key:"max_servers"`
	Path       value `key:"path"`
	TermsEntry `key:",squash"`
}

// TermsEntry holds the keys that stores and pools share. It is exported only so
// that the decoder can fill it.
type TermsEntry struct {
	Site         value `key:"site"`
	Capacity     value `key:"capacity"`
	KeepFree     value `key:"keep_free"`
	Grace        value `key:"grace"`
	Transfers    value `key:"transfers"`
	StallTimeout value `key:"stall_timeout"`
	Price        struct {
		Place   place
		Storage value `key:"storage"`
		Egress  value `key:"egress"`
	} `key:"price"`
	VerifyBudget value   `key:"verify_budget"`
	Unconfirmed  value   `key:"unconfirmed"`
	PurgeAfter   value   `key:"purge_after"`
	MaxFiles     value   `key:"max_files"`
	RemoteHash   value   `key:"remote_hash"`
	Auth         []value `key:"auth"`
	Encrypt      struct {
		Place   place
		KeyFile value `key:"key_file"`
	} `key:"encrypt"`
}

type recipesEntry struct {
	Place    place
	Executor value   `key:"executor"`
	Scratch  value   `key:"scratch"`
	Parallel value   `key:"parallel"`
	Timeout  value   `key:"timeout"`
	Programs []value `key:"programs"`
	Slurm    struct {
		Place     place
		Partition value   `key:"partition"`
		Account   value   `key:"account"`
		Args      []value `key:"args"`
	} `key:"slurm"`
}

type ruleEntry struct {
	Place          place
	Name           value   `key:"name"`
	Match          []value `key:"match"`
	Copies         value   `key:"copies"`
	MinCopies      value   `key:"min_copies"`
	Sites          value   `key:"sites"`
	Stores         []value `key:"stores"`
	Derivable      value   `key:"derivable"`
	Value          value   `key:"value"`
	ExpectPutEvery value   `key:"expect_put_every"`
	Evict          value   `key:"evict"`
	HostPrograms   value   `key:"host_programs"`
	MaxRebuild     value   `key:"max_rebuild"`
	PoolOnly       value   `key:"pool_only"`
}

type repairEntry struct {
	Place     place
	Grace     value         `key:"grace"`
	Bandwidth value         `key:"bandwidth"`
	Windows   []windowEntry `key:"windows"`
	Priority  value         `key:"priority"`
	GEMS      gemsEntry     `key:"gems"`
	Tradeoff  value         `key:"tradeoff"`
}

type windowEntry struct {
	Place     place
	From      value   `key:"from"`
	To        value   `key:"to"`
	Days      []value `key:"days"`
	Bandwidth value   `key:"bandwidth"`
}

type gemsEntry struct {
	Place        place
	Coefficients []value       `key:"coefficients"`
	Samples      []sampleEntry `key:"samples"`
	Threshold    value         `key:"threshold"`
}

type sampleEntry struct {
	Place    place
	Missing  value `key:"missing"`
	Wanted   value `key:"wanted"`
	Age      value `key:"age"`
	Size     value `key:"size"`
	Priority value `key:"priority"`
}

type notifyEntry struct {
	Place     place
	Command   []value `key:"command"`
	Webhook   value   `key:"webhook"`
	Heartbeat value   `key:"heartbeat"`
	After     value   `key:"after"`
}

// value is a scalar exactly as typed, so that 007 and no stay text.
type value struct {
	place
	text string
}

func (v value) given() bool { return v.text != "" }

// inList tells [a] from a lone a, which a list of values also takes.
func (v value) inList() bool { return strings.HasSuffix(v.key, "]") }

// place locates a key for messages. Text that is not in a file has no line.
type place struct {
	source string
	line   int
	key    string
}

func (p place) child(key string, line int) place {
	return place{p.source, line, strings.TrimPrefix(p.key+"."+key, ".")}
}

func (p place) errorf(format string, args ...any) error {
	where := p.source
	if p.line > 0 {
		where += fmt.Sprintf(":%d", p.line)
	}
	if p.key != "" {
		where += ": " + p.key
	}
	return client.Errorf(client.CodeUsage, "%s: %s", where, fmt.Sprintf(format, args...))
}

// checker keeps the first error, so that a run of keys reads as a table.
type checker struct {
	err error
}

func (c *checker) failf(at place, format string, args ...any) {
	if c.err == nil {
		c.err = at.errorf(format, args...)
	}
}

func (c *checker) require(entry place, key string, v value) {
	if !v.given() {
		c.failf(entry, "%s is missing; add it", key)
	}
}

// read parses v, or returns fallback if the file leaves it out.
func read[T any](c *checker, v value, parse func(string) (T, error), fallback T) T {
	if !v.given() {
		return fallback
	}
	parsed, err := parse(v.text)
	if err != nil {
		c.failf(v.place, "%v", err)
	}
	return parsed
}
