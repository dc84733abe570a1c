package config

import (
	"strings"
	"time"
)

// PublicStore is a Store whose credentials are ${VAR} references or absent.
type PublicStore struct {
	Name         string `json:"name" yaml:"name,omitempty"`
	URL          string `json:"url" yaml:"url,omitempty"`
	Endpoint     string `json:"endpoint,omitempty" yaml:"endpoint,omitempty"`
	Region       string `json:"region,omitempty" yaml:"region,omitempty"`
	AccessKey    string `json:"access_key,omitempty" yaml:"access_key,omitempty"`
	SecretKey    string `json:"secret_key,omitempty" yaml:"secret_key,omitempty"`
	SessionToken string `json:"session_token,omitempty" yaml:"session_token,omitempty"`
	Profile      string `json:"profile,omitempty" yaml:"profile,omitempty"`
	CAFile       string `json:"ca_file,omitempty" yaml:"ca_file,omitempty"`
	Addressing   string `json:"addressing,omitempty" yaml:"addressing,omitempty"`
	StorageClass string `json:"storage_class,omitempty" yaml:"storage_class,omitempty"`
	IdentityFile string `json:"identity_file,omitempty" yaml:"identity_file,omitempty"`
	KnownHosts   string `json:"known_hosts,omitempty" yaml:"known_hosts,omitempty"`
	// SSHCommand stays out of the journal: it may hold a password, and it is run.
	SSHCommand  string `json:"-" yaml:"ssh_command,omitempty"`
	PublicTerms `json:",inline" yaml:",inline"`
}

// PublicPool is the stored form of Pool.
type PublicPool struct {
	Name        string `json:"name" yaml:"name,omitempty"`
	Catalog     string `json:"catalog" yaml:"catalog,omitempty"`
	Owner       string `json:"owner,omitempty" yaml:"owner,omitempty"`
	Match       string `json:"match,omitempty" yaml:"match,omitempty"`
	MinFree     string `json:"min_free,omitempty" yaml:"min_free,omitempty"`
	MaxServers  int    `json:"max_servers" yaml:"max_servers,omitempty"`
	Path        string `json:"path" yaml:"path,omitempty"`
	PublicTerms `json:",inline" yaml:",inline"`
}

// PublicTerms are the settings that stores and pools share.
type PublicTerms struct {
	Site     string `json:"site" yaml:"site,omitempty"`
	Capacity string `json:"capacity,omitempty" yaml:"capacity,omitempty"`
	KeepFree string `json:"keep_free,omitempty" yaml:"keep_free,omitempty"`
	// Grace is absent if it is the same as that of repair.
	Grace        string        `json:"grace,omitempty" yaml:"grace,omitempty"`
	Transfers    int           `json:"transfers" yaml:"transfers,omitempty"`
	StallTimeout string        `json:"stall_timeout" yaml:"stall_timeout,omitempty"`
	Price        *PublicPrice  `json:"price,omitempty" yaml:"price,omitempty,flow"`
	VerifyBudget string        `json:"verify_budget" yaml:"verify_budget,omitempty"`
	PurgeAfter   string        `json:"purge_after,omitempty" yaml:"purge_after,omitempty"`
	MaxFiles     int64         `json:"max_files,omitzero" yaml:"max_files,omitempty"`
	Auth         []string      `json:"auth,omitempty" yaml:"auth,omitempty,flow"`
	RemoteHash   *bool         `json:"remote_hash,omitzero" yaml:"remote_hash,omitempty"`
	Encrypt      PublicEncrypt `json:"encrypt,omitzero" yaml:"encrypt,omitempty,flow"`
	// Unconfirmed is for Restore to decide, so the journal has no say in it.
	Unconfirmed bool `json:"-" yaml:"unconfirmed,omitempty"`
}

// PublicEncrypt says where the key was kept. It never holds the key.
type PublicEncrypt struct {
	KeyFile string `json:"key_file" yaml:"key_file"`
}

// PublicPrice is the stored form of Price.
type PublicPrice struct {
	Storage float64 `json:"storage" yaml:"storage"`
	Egress  float64 `json:"egress" yaml:"egress"`
}

func (s Store) public(grace time.Duration) PublicStore {
	p := PublicStore{Name: s.Name, StorageClass: s.StorageClass, PublicTerms: s.publicTerms(grace)}
	p.locate(s)
	p.SSHCommand = ""
	return p
}

func (p Pool) public(grace time.Duration) PublicPool {
	return PublicPool{
		Name: p.Name, Catalog: p.Catalog, Owner: p.Owner, Match: p.Match, MinFree: formatSize(p.MinFree),
		MaxServers: p.MaxServers, Path: p.Path, PublicTerms: p.Member.publicTerms(grace),
	}
}

func (s Store) publicTerms(grace time.Duration) PublicTerms {
	p := PublicTerms{
		Site:         s.Site,
		Capacity:     formatSize(s.Capacity),
		KeepFree:     formatSize(s.KeepFree),
		Grace:        durationUnless(s.Grace, grace),
		Transfers:    s.Transfers,
		StallTimeout: formatDuration(s.StallTimeout),
		Price:        new(PublicPrice(s.Price)),
		VerifyBudget: formatShare(s.VerifyBudget),
		PurgeAfter:   durationUnless(s.PurgeAfter, 0),
		MaxFiles:     s.MaxFiles,
	}
	p.admit(s)
	if s.Kind == KindSFTP || s.Kind == KindChirp || s.Kind == KindNode {
		p.RemoteHash = &s.RemoteHash
	}
	return p
}

// durationUnless is empty for the duration that goes without saying.
func durationUnless(d, usual time.Duration) string {
	if d == usual {
		return ""
	}
	return formatDuration(d)
}

// locate copies from s all that says how to reach it and read it.
func (p *PublicStore) locate(s Store) {
	if kindOf(p.URL) != s.Kind && p.URL != "" {
		p.StorageClass, p.RemoteHash = "", nil
	}
	p.URL, p.Endpoint, p.Region = s.URL, s.Endpoint, s.Region
	p.AccessKey, p.SecretKey, p.SessionToken = s.AccessKey.reference(), s.SecretKey.reference(), s.SessionToken.reference()
	p.Profile, p.CAFile, p.Addressing = s.Profile, s.CAFile, s.Addressing
	p.IdentityFile, p.KnownHosts, p.SSHCommand = s.IdentityFile, s.KnownHosts, s.SSHCommand
	p.admit(s)
}

// admit copies how s is logged in to and decrypted.
func (p *PublicTerms) admit(s Store) {
	p.Encrypt.KeyFile, p.Auth = s.KeyFile, nil
	if s.Auth != "" {
		p.Auth = strings.Split(s.Auth, ",")
	}
}
