package config

import (
	"slices"

	"github.com/gems-archive/gems/policies"
)

// Public is the part of a configuration that the journal keeps: no secrets, no
// state_dir and no notify. It is a stored format, so fields may be added but never
// changed. Values are spelled as in the file, with the defaults filled in.
type Public struct {
	Stores []PublicStore `json:"stores" yaml:"stores,omitempty"`
	Rules  []PublicRule  `json:"rules,omitempty" yaml:"rules,omitempty"`
	Audit  PublicAudit   `json:"audit" yaml:"audit,omitempty"`
	Repair PublicRepair  `json:"repair" yaml:"repair,omitempty"`
	GC     PublicGC      `json:"gc" yaml:"gc,omitempty"`
	Prices PublicPrices  `json:"prices,omitzero" yaml:"prices,omitempty"`
}

// PublicStore is a Store whose credentials are ${VAR} references or absent.
type PublicStore struct {
	Name      string `json:"name" yaml:"name,omitempty"`
	URL       string `json:"url" yaml:"url,omitempty"`
	Endpoint  string `json:"endpoint,omitempty" yaml:"endpoint,omitempty"`
	Region    string `json:"region,omitempty" yaml:"region,omitempty"`
	AccessKey string `json:"access_key,omitempty" yaml:"access_key,omitempty"`
	SecretKey string `json:"secret_key,omitempty" yaml:"secret_key,omitempty"`
	Site      string `json:"site" yaml:"site,omitempty"`
	Capacity  string `json:"capacity,omitempty" yaml:"capacity,omitempty"`
	KeepFree  string `json:"keep_free,omitempty" yaml:"keep_free,omitempty"`
	// Grace is absent if it is the same as that of repair.
	Grace        string       `json:"grace,omitempty" yaml:"grace,omitempty"`
	Transfers    int          `json:"transfers" yaml:"transfers,omitempty"`
	StallTimeout string       `json:"stall_timeout" yaml:"stall_timeout,omitempty"`
	Price        *PublicPrice `json:"price,omitempty" yaml:"price,omitempty,flow"`
	VerifyBudget string       `json:"verify_budget" yaml:"verify_budget,omitempty"`
	// Unconfirmed is for Restore to decide, so the journal has no say in it.
	Unconfirmed bool `json:"-" yaml:"unconfirmed,omitempty"`
}

// PublicPrice is the stored form of Price.
type PublicPrice struct {
	Storage float64 `json:"storage" yaml:"storage"`
	Egress  float64 `json:"egress" yaml:"egress"`
}

// PublicRule is the stored form of a rule.
type PublicRule struct {
	Name   string   `json:"name" yaml:"name,omitempty"`
	Match  []string `json:"match,omitempty" yaml:"match,omitempty,flow"`
	Copies int      `json:"copies" yaml:"copies"`
	// MinCopies is absent if it is Copies, so that it follows when that is edited.
	MinCopies      int      `json:"min_copies,omitzero" yaml:"min_copies,omitempty"`
	Sites          int      `json:"sites" yaml:"sites,omitempty"`
	Stores         []string `json:"stores,omitempty" yaml:"stores,omitempty,flow"`
	Derivable      bool     `json:"derivable,omitzero" yaml:"derivable,omitempty"`
	Value          float64  `json:"value,omitzero" yaml:"value,omitempty"`
	ExpectPutEvery string   `json:"expect_put_every,omitempty" yaml:"expect_put_every,omitempty"`
}

// PublicAudit is the stored form of Audit.
type PublicAudit struct {
	List         string `json:"list" yaml:"list,omitempty"`
	Verify       string `json:"verify" yaml:"verify,omitempty"`
	VerifyWithin string `json:"verify_within" yaml:"verify_within,omitempty"`
}

// PublicRepair is the stored form of Repair.
type PublicRepair struct {
	Grace     string         `json:"grace" yaml:"grace,omitempty"`
	Bandwidth string         `json:"bandwidth,omitempty" yaml:"bandwidth,omitempty"`
	Priority  string         `json:"priority" yaml:"priority,omitempty"`
	GEMS      PublicGEMS     `json:"gems,omitzero" yaml:"gems,omitempty"`
	Windows   []PublicWindow `json:"windows,omitempty" yaml:"windows,omitempty"`
}

// PublicGEMS is the stored form of the gems order's settings. Samples are kept as
// the coefficients that they give, and the published ones are left out.
type PublicGEMS struct {
	Coefficients []float64 `json:"coefficients,omitempty" yaml:"coefficients,omitempty,flow"`
	Threshold    *float64  `json:"threshold,omitzero" yaml:"threshold,omitempty"`
}

// PublicWindow is the stored form of Window.
type PublicWindow struct {
	From      string   `json:"from" yaml:"from"`
	To        string   `json:"to" yaml:"to"`
	Days      []string `json:"days,omitempty" yaml:"days,omitempty,flow"`
	Bandwidth string   `json:"bandwidth" yaml:"bandwidth"`
}

// PublicGC is the stored form of GC.
type PublicGC struct {
	Schedule string `json:"schedule" yaml:"schedule,omitempty"`
	Trash    string `json:"trash" yaml:"trash,omitempty"`
	Versions string `json:"versions" yaml:"versions,omitempty"`
	MaxTrim  string `json:"max_trim" yaml:"max_trim,omitempty"`
}

// PublicPrices is the stored form of Prices.
type PublicPrices struct {
	Storage float64 `json:"storage,omitzero" yaml:"storage,omitempty"`
	Compute float64 `json:"compute,omitzero" yaml:"compute,omitempty"`
}

// Public returns what may be written to the stores.
func (c *Config) Public() Public {
	p := Public{
		Audit:  PublicAudit{c.Audit.List.Spec, c.Audit.Verify.Spec, formatDuration(c.Audit.VerifyWithin)},
		Repair: c.Repair.public(),
		GC:     PublicGC{c.GC.Schedule.Spec, formatDuration(c.GC.Trash), formatDuration(c.GC.Versions), formatShare(c.GC.MaxTrim)},
		Prices: PublicPrices(c.Prices),
	}
	for _, s := range c.Stores {
		public := PublicStore{
			Name:         s.Name,
			Site:         s.Site,
			Capacity:     formatSize(s.Capacity),
			KeepFree:     formatSize(s.KeepFree),
			Transfers:    s.Transfers,
			StallTimeout: formatDuration(s.StallTimeout),
			Price:        new(PublicPrice(s.Price)),
			VerifyBudget: formatShare(s.VerifyBudget),
		}
		public.locate(s)
		if s.Grace != c.Repair.Grace {
			public.Grace = formatDuration(s.Grace)
		}
		p.Stores = append(p.Stores, public)
	}
	for _, r := range c.Rules {
		public := PublicRule{
			Name: r.Name, Match: slices.Clone(r.Match), Stores: slices.Clone(r.Stores),
			Copies: r.Copies, MinCopies: r.MinCopies % r.Copies, Sites: r.Sites, Derivable: r.Derivable, Value: r.Value,
		}
		if r.ExpectPutEvery > 0 {
			public.ExpectPutEvery = formatDuration(r.ExpectPutEvery)
		}
		p.Rules = append(p.Rules, public)
	}
	return p
}

func (r Repair) public() PublicRepair {
	p := PublicRepair{
		Grace: formatDuration(r.Grace), Bandwidth: formatSize(r.Bandwidth),
		Priority: string(r.Ranking.Order), GEMS: PublicGEMS{Threshold: r.Ranking.Threshold},
	}
	if k := r.Ranking.K; k != publishedCoefficients && k != (policies.Coefficients{}) {
		p.GEMS.Coefficients = k[:]
	}
	for _, w := range r.Windows {
		p.Windows = append(p.Windows, w.public())
	}
	return p
}

// locate copies from s all that says how to reach it.
func (p *PublicStore) locate(s Store) {
	p.URL, p.Endpoint, p.Region = s.URL, s.Endpoint, s.Region
	p.AccessKey, p.SecretKey = s.AccessKey.reference(), s.SecretKey.reference()
}

// PolicyRules returns the rules, checked as those of a file are.
func (p Public) PolicyRules() (policies.Rules, error) {
	doc, err := draft{Public: Public{Rules: p.Rules}}.document(journalSource)
	if err != nil {
		return nil, err
	}
	var c checker
	if rules := c.rules(doc.Rules); c.err == nil {
		return rules, nil
	}
	return nil, c.err
}
