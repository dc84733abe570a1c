package config

import (
	"cmp"
	"slices"

	"github.com/gems-archive/gems/policies"
)

// Public is the part of a configuration that the journal keeps: no secrets, no
// state_dir, no command lines, and nothing that opens a port or grants rights.
// It is a stored format, so fields may be added but never
// changed. Values are spelled as in the file, with the defaults filled in.
type Public struct {
	Stores  []PublicStore `json:"stores" yaml:"stores,omitempty"`
	Pools   []PublicPool  `json:"pools,omitempty" yaml:"pools,omitempty"`
	Rules   []PublicRule  `json:"rules,omitempty" yaml:"rules,omitempty"`
	Audit   PublicAudit   `json:"audit" yaml:"audit,omitempty"`
	Repair  PublicRepair  `json:"repair" yaml:"repair,omitempty"`
	GC      PublicGC      `json:"gc" yaml:"gc,omitempty"`
	Prices  PublicPrices  `json:"prices,omitzero" yaml:"prices,omitempty"`
	Plan    PublicPlan    `json:"plan,omitzero" yaml:"plan,omitempty"`
	Recipes PublicRecipes `json:"recipes,omitzero" yaml:"recipes,omitempty"`
	Site    string        `json:"site,omitempty" yaml:"site,omitempty"`
	Sites   []PublicSite  `json:"sites,omitempty" yaml:"sites,omitempty"`
	// HadUsers says that a users key limited the socket. Who they were is not stored.
	HadUsers bool `json:"had_users,omitzero" yaml:"-"`
}

// PublicSite is the stored form of Site. Leave to spend money on probes is not stored.
type PublicSite struct {
	Name      string  `json:"name" yaml:"name"`
	Egress    float64 `json:"egress,omitzero" yaml:"egress,omitempty"`
	NodePrice float64 `json:"node_price,omitzero" yaml:"node_price,omitempty"`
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
	Evict          bool     `json:"evict,omitzero" yaml:"evict,omitempty"`
	HostPrograms   bool     `json:"host_programs,omitzero" yaml:"host_programs,omitempty"`
	MaxRebuild     string   `json:"max_rebuild,omitempty" yaml:"max_rebuild,omitempty"`
	PoolOnly       bool     `json:"pool_only,omitzero" yaml:"pool_only,omitempty"`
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
	// Tradeoff is absent if it is the default.
	Tradeoff *float64 `json:"tradeoff,omitzero" yaml:"tradeoff,omitempty"`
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

// PublicPrices is the stored form of Prices. A price that the file left out is absent.
type PublicPrices struct {
	Storage *float64 `json:"storage,omitzero" yaml:"storage,omitempty"`
	Compute *float64 `json:"compute,omitzero" yaml:"compute,omitempty"`
}

// PublicPlan is the stored form of Plan, without the defaults.
type PublicPlan struct {
	Schedule   string   `json:"schedule,omitempty" yaml:"schedule,omitempty"`
	MaxRebuild string   `json:"max_rebuild,omitempty" yaml:"max_rebuild,omitempty"`
	Reuse      *float64 `json:"reuse,omitzero" yaml:"reuse,omitempty"`
}

// PublicRecipes is the stored form of Recipes, without the defaults.
type PublicRecipes struct {
	Executor string      `json:"executor,omitempty" yaml:"executor,omitempty"`
	Scratch  string      `json:"scratch,omitempty" yaml:"scratch,omitempty"`
	Parallel int         `json:"parallel,omitzero" yaml:"parallel,omitempty"`
	Timeout  string      `json:"timeout,omitempty" yaml:"timeout,omitempty"`
	Programs []string    `json:"programs,omitempty" yaml:"programs,omitempty,flow"`
	Slurm    PublicSlurm `json:"slurm,omitzero" yaml:"slurm,omitempty,flow"`
}

// PublicSlurm is the stored form of Slurm. Its args stay out, as they may hold a secret.
type PublicSlurm struct {
	Partition string `json:"partition,omitempty" yaml:"partition,omitempty"`
	Account   string `json:"account,omitempty" yaml:"account,omitempty"`
}

// Public returns what may be written to the stores.
func (c *Config) Public() Public {
	p := Public{
		Audit:    PublicAudit{c.Audit.List.Spec, c.Audit.Verify.Spec, formatDuration(c.Audit.VerifyWithin)},
		Repair:   c.Repair.public(),
		GC:       PublicGC{c.GC.Schedule.Spec, formatDuration(c.GC.Trash), formatDuration(c.GC.Versions), formatShare(c.GC.MaxTrim)},
		Prices:   PublicPrices{givenPrice(c.Prices.Storage, c.Plan.Prices.Storage), givenPrice(c.Prices.Compute, c.Plan.Prices.Compute)},
		Plan:     PublicPlan{Schedule: c.Plan.Schedule.Spec, MaxRebuild: durationUnless(cmp.Or(c.Plan.MaxRebuild, defaultMaxRebuild), defaultMaxRebuild)},
		Recipes:  c.Recipes.public(),
		HadUsers: c.Users != nil,
	}
	if c.Site != DefaultSite {
		p.Site = c.Site
	}
	for _, s := range c.Sites {
		p.Sites = append(p.Sites, PublicSite{s.Name, s.Egress, s.NodePrice})
	}
	if c.Plan.Reuse != defaultReuse {
		p.Plan.Reuse = new(c.Plan.Reuse)
	}
	for _, s := range c.Stores {
		if s.Pool == "" {
			p.Stores = append(p.Stores, s.public(c.Repair.Grace))
		}
	}
	for _, pool := range c.Pools {
		p.Pools = append(p.Pools, pool.public(c.Repair.Grace))
	}
	for _, r := range c.Rules {
		p.Rules = append(p.Rules, PublicRule{
			Name: r.Name, Match: slices.Clone(r.Match), Stores: slices.Clone(r.Stores),
			Copies: r.Copies, MinCopies: r.MinCopies % r.Copies, Sites: r.Sites, Derivable: r.Derivable, Value: r.Value,
			ExpectPutEvery: durationUnless(r.ExpectPutEvery, 0), PoolOnly: r.PoolOnly,
			Evict: r.Evict, HostPrograms: r.HostPrograms, MaxRebuild: durationUnless(r.MaxRebuild, 0),
		})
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
	if r.Tradeoff != defaultTradeoff {
		p.Tradeoff = new(r.Tradeoff)
	}
	for _, w := range r.Windows {
		p.Windows = append(p.Windows, w.public())
	}
	return p
}

// givenPrice is nil where the planner's price is only its default.
func givenPrice(price, planned float64) *float64 {
	if price == 0 && planned != 0 {
		return nil
	}
	return &price
}

func (r Recipes) public() PublicRecipes {
	p := PublicRecipes{
		Scratch: r.Scratch, Parallel: r.Parallel, Timeout: durationUnless(cmp.Or(r.Timeout, defaultRecipeTimeout), defaultRecipeTimeout),
		Programs: slices.Clone(r.Programs), Slurm: PublicSlurm{r.Slurm.Partition, r.Slurm.Account},
	}
	if r.Executor != ExecutorLocal {
		p.Executor = r.Executor
	}
	return p
}

// PolicyRules returns the rules, checked as those of a file are.
func (p Public) PolicyRules() (policies.Rules, error) {
	doc, err := draft{Public: Public{Rules: p.Rules}}.document(journalSource)
	if err != nil {
		return nil, err
	}
	var c checker
	if rules := c.rules(doc.Rules, defaultMaxRebuild); c.err == nil {
		return rules, nil
	}
	return nil, c.err
}
