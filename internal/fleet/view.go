package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// Member is a store that the catalog knows.
type Member struct {
	metadb.Store
	// Config is zero, and Link nil, for a store dropped from the configuration.
	Config config.Store
	Link   *transfer.Link
	// Device is that of its store.Space, once it has been probed.
	Device uint64
}

// View is the stores at one moment.
type View struct {
	policies.World
	Config  *config.Config
	Now     time.Time
	Members []Member
	// Unread stores may hold copies that the catalog does not know of.
	Unread policies.Set
	seals  map[string]string
}

// View looks at the stores as the catalog has them now.
func (f *Fleet) View(ctx context.Context) (*View, error) { return metadb.Get(ctx, f.db, f.ViewIn) }

// ViewIn is View within a transaction.
func (f *Fleet) ViewIn(r *metadb.Reader) *View { return f.viewOf(r.Stores(), r.Seals()) }

func (f *Fleet) viewOf(rows []metadb.Store, seals map[string]string) *View {
	f.mu.Lock()
	defer f.mu.Unlock()
	v := &View{Config: f.config, Now: f.now(), Members: make([]Member, 0, len(rows)), seals: seals}
	v.Rules = f.config.Rules
	for _, row := range rows {
		m, medium := Member{Store: row}, int64(0)
		if m.Config, _ = f.config.Store(row.Name); row.Pool() != "" {
			m.Config = f.seat(row)
		}
		if b := f.backends[row.Name]; b != nil && b.unopened != nil {
			m.DownSince, m.DownReason = cmp.Or(m.DownSince, v.Now), b.unopened.Error()
		} else if err := encodingChanged(m.Config, seals[sealName(m.Config, row.Marker)]); b != nil && err != nil {
			// Its marker is not asked: the owner could write one that invites plain text.
			m.DownSince, m.DownReason = cmp.Or(m.DownSince, v.Now), err.Error()
		} else if b != nil {
			if b.link == nil || b.link.ID != row.ID {
				b.link = Connect(row.ID, b.config, b.store)
			}
			m.Link, m.Device, medium = b.link, b.device, b.medium
		} else {
			m.DownSince, m.DownReason = cmp.Or(m.DownSince, v.Now), absence(m)
		}
		v.add(m, medium)
	}
	return v
}

func absence(m Member) string {
	if m.Config.Unconfirmed {
		return "it is marked unconfirmed; check it in the configuration, remove that line and run `gemsctl recover`"
	}
	if m.Pool() != "" && !m.Address().IsValid() {
		return "another server has its address; it is followed if the pool's catalog lists it elsewhere"
	}
	return fmt.Sprintf("it is no longer in the configuration; put it back, or give it up with `gemsctl store forget %s`", m.Name)
}

func (v *View) add(m Member, medium int64) {
	m.Paused = m.Paused && (m.PausedUntil.IsZero() || v.Now.Before(m.PausedUntil))
	v.Members = append(v.Members, m)
	v.Stores[m.ID] = policies.Store{
		Name: m.Name, Pool: m.Pool(), Site: cmp.Or(m.Config.Site, m.Site), Used: m.Used, Limit: limit(m.Config, medium), Priced: m.Config.Price.Egress > 0,
		Hazard: m.History.Hazard(m.Used, v.Now),
	}
	down := !m.DownSince.IsZero()
	mark := func(set *policies.Set, in bool) {
		if in {
			set.Add(m.ID)
		}
	}
	mark(&v.Known, true)
	mark(&v.Reachable, !down)
	mark(&v.InGrace, down && v.Now.Before(v.GraceEnds(m)))
	mark(&v.Habitual, down && v.Now.Before(m.DownSince.Add(v.habit(m))))
	mark(&v.Unread, m.Unread)
	mark(&v.Paused, m.Paused)
	mark(&v.Draining, m.Draining)
	mark(&v.Refusing, m.Refusal != "")
	mark(&v.Volunteered, m.Pool() != "")
	mark(&v.Scratch, m.Config.PurgeAfter > 0)
	mark(&v.Expiring, m.Config.PurgeAfter > 0 && !m.Marked.IsZero() && m.Marked.Before(v.DueBefore(m)))
	if m.Config.MaxFiles > 0 {
		entries, blobs := filesLeft(m)
		mark(&v.Crowded, blobs <= 0)
		mark(&v.Exhausted, entries <= 0)
	}
}

// MembersOf is the stores of a pool.
func (v *View) MembersOf(pool string) (members policies.Set) {
	for id := range v.Volunteered.All() {
		if v.Stores[id].Pool == pool {
			members.Add(id)
		}
	}
	return members
}

// GraceEnds is when an unreachable store's copies start to be replaced.
func (v *View) GraceEnds(m Member) time.Time { return m.DownSince.Add(v.Grace(m)) }

// Grace is how long an outage of a store is waited out.
func (v *View) Grace(m Member) time.Duration {
	if m.Config.Name == "" {
		return v.Config.Repair.Grace
	}
	return max(m.Config.Grace, v.habit(m))
}

// habit is how long the store is usually away. Only the risk order learns, and
// not where the operator wants no grace at all.
func (v *View) habit(m Member) time.Duration {
	if v.Config.Repair.Ranking.Order != policies.ByRisk || m.Config.Grace == 0 {
		return 0
	}
	return m.History.Habit()
}

// limit is how far data may grow on a store, leaving headroom for entries and claims.
func limit(c config.Store, medium int64) int64 {
	most := cmp.Or(c.Capacity, policies.Unlimited)
	if medium > 0 {
		most = max(min(most, medium-c.KeepFree), 0)
	}
	if most == policies.Unlimited {
		return most
	}
	return most - min(blob.MaxSize, most/50)
}

// Member finds a store by id.
func (v *View) Member(id policies.StoreID) Member {
	for i := range v.Members {
		if v.Members[i].ID == id {
			return v.Members[i]
		}
	}
	return Member{}
}

// Named finds a store that a user named.
func (v *View) Named(name string) (Member, error) {
	for i := range v.Members {
		if v.Members[i].Name == name {
			return v.Members[i], nil
		}
	}
	if _, configured := v.Config.Store(name); configured {
		return Member{}, client.Errorf(client.CodeUsage, "store %q is not part of the archive yet; run `gemsctl init`", name)
	}
	return Member{}, client.Errorf(client.CodeUsage, "there is no store named %q; the stores are %s", name, v.List(v.Known))
}

// List names the stores of a set, for a message.
func (v *View) List(set policies.Set) string { return strings.Join(v.Names(set), ", ") }

// ListBriefly is List for a set that may be too large for one line.
func (v *View) ListBriefly(set policies.Set) string {
	const most = 12
	names := v.Names(set)
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

// Links returns the stores of a set that can be contacted.
func (v *View) Links(set policies.Set) []*transfer.Link {
	var links []*transfer.Link
	for _, m := range v.Members {
		if set.Has(m.ID) && m.Link != nil {
			links = append(links, m.Link)
		}
	}
	return links
}

// RoomOn is what gems may still write to a store, or -1 if no limit is known.
func (v *View) RoomOn(id policies.StoreID) int64 {
	room := v.Stores[id].Room()
	if m := v.Member(id); m.Config.MaxFiles > 0 {
		_, blobs := filesLeft(m)
		room = min(room, min(blobs, policies.Unlimited/blob.TargetSize)*blob.TargetSize)
	} else if v.Stores[id].Limit == policies.Unlimited {
		return -1
	}
	return max(room, 0)
}

// State says what a store can do now and, unless all is well, why.
func (v *View) State(m Member) (client.StoreState, string) {
	s, emptied := v.Stores[m.ID], m.Draining && m.Used == 0 && !m.Unread
	switch {
	case emptied && m.Pool() != "":
		return client.StoreDrained, fmt.Sprintf("`gemsctl store forget %s` takes it out of its pool", m.Name)
	case emptied:
		return client.StoreDrained, fmt.Sprintf("it can be unplugged; then run `gemsctl store forget %s` and take it out of the configuration", m.Name)
	case m.Paused && m.PausedUntil.IsZero():
		return client.StorePaused, fmt.Sprintf("until `gemsctl store resume %s`", m.Name)
	case m.Paused:
		return client.StorePaused, "until " + Clock(m.PausedUntil)
	case !m.DownSince.IsZero():
		return client.StoreUnreachable, m.DownReason
	case m.Draining:
		return client.StoreDraining, "its copies are moving to other stores"
	case m.Refusal != "":
		return client.StoreFull, m.Refusal
	case v.Crowded.Has(m.ID):
		return client.StoreFull, fmt.Sprintf("it is near its max_files of %d, and keeps the rest for the journal; run `gemsctl gc`, raise that or add a store", m.Config.MaxFiles)
	case s.Room() <= min(blob.TargetSize, s.Limit/20):
		return client.StoreFull, "free some space there, raise its capacity or add a store"
	}
	return client.StoreOK, ""
}

// Obstacles says why the stores that a blob may use, and that lack it, do not take it.
func (v *View) Obstacles(h policies.Holding) string {
	var reasons []string
	permitted := v.Permitted(h)
	for _, m := range v.Members {
		if !permitted.Has(m.ID) || h.Good.Intersect(v.Reachable).Has(m.ID) {
			continue
		}
		switch state, why := v.State(m); {
		case state == client.StoreFull && why == m.Refusal:
			reasons = append(reasons, fmt.Sprintf("%s is full or read-only (%s)", m.Name, why))
		case state != client.StoreOK:
			reasons = append(reasons, fmt.Sprintf("%s is %s (%s)", m.Name, state, why))
		case v.Expiring.Has(m.ID) && !v.Ageing(h).Empty():
			reasons = append(reasons, m.Name+" is soon to be purged too")
		case v.Scratch.Has(m.ID) && !h.Leaving.Empty() && v.Ageing(h).Empty():
			reasons = append(reasons, m.Name+" is scratch, which takes no copy that can stay where it is")
		case v.RoomOn(m.ID) >= 0 && v.Stores[m.ID].Fullness(blob.TargetSize) > policies.FillTo:
			reasons = append(reasons, m.Name+" has too little room (free some space there, raise its capacity or add a store)")
		}
	}
	for _, pool := range v.Config.Pools {
		names := func(r policies.Rule) bool {
			return slices.Contains(r.Stores, pool.Name) && slices.ContainsFunc(h.Demands, func(d policies.Demand) bool { return d.Rule == r.Name })
		}
		if v.MembersOf(pool.Name).Empty() && slices.ContainsFunc(v.Rules, names) {
			reasons = append(reasons, "pool "+pool.Name+" has no members (`gemsctl doctor` says why)")
		}
	}
	if len(reasons) == 0 {
		reasons = append(reasons, "no other store is allowed or adds a site; add a store and run `gemsctl init`, or change the rule")
	}
	for id := range v.Ageing(h).All() {
		if m := v.Member(id); !v.PastPurge(m) {
			reasons = append(reasons, fmt.Sprintf("%s purges files after %s, and at least two thirds of that have passed", m.Name, days(m.Config.PurgeAfter)))
		}
	}
	return strings.Join(reasons, "; ")
}

// Wants puts a demand into words.
func (v *View) Wants(d policies.Demand) string {
	need := v.Need(d)
	text := fmt.Sprintf("rule %s wants %s", d.Rule, Count(need.Copies, "copy", "copies"))
	if need.Sites > 1 {
		text += fmt.Sprintf(" on %d sites", need.Sites)
	}
	if need.Allowed.Overlaps(v.Volunteered) && !need.PoolOnly {
		text += ", at least one outside its pools"
	}
	if d.At != "" {
		text += ", and `gemsctl replicate` one at " + strings.Join(slices.Collect(d.At.All()), " and at ")
	}
	return text
}

// Count puts a number before its noun.
func Count[N int | int64](n N, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return humanize.Comma(int64(n)) + " " + many
}

// Clock writes a time for a message.
func Clock(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }

// Be says how many there are.
func Be(n int) string {
	switch n {
	case 0:
		return "is none"
	case 1:
		return "is 1"
	}
	return fmt.Sprintf("are %d", n)
}
