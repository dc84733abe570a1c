package metadb

import (
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/policies"
)

// Store is what the catalog remembers of a store.
type Store struct {
	ID policies.StoreID `json:"-"`
	// Used is the size of its copies, kept by the catalog itself.
	Used int64 `json:"-"`
	// Files counts its copies, and BlobsSent the data blobs that it was ever sent.
	Files     int64 `json:"-"`
	BlobsSent int64 `json:"-"`

	Name string `json:"name"`
	// Marker is the store id in its marker.
	Marker string `json:"marker"`
	Site   string `json:"site"`
	// Marked is when its marker was written. It is asked only of scratch stores.
	Marked time.Time `json:"marked,omitzero"`

	// DownSince is zero while the store is reachable.
	DownSince  time.Time `json:"down_since,omitzero"`
	DownReason string    `json:"down_reason,omitzero"`
	// Refusal is why it last turned a write away, while that still holds.
	Refusal string `json:"refusal,omitzero"`
	// Paused lasts until PausedUntil, if that is set.
	Paused      bool      `json:"paused,omitzero"`
	PausedUntil time.Time `json:"paused_until,omitzero"`
	Draining    bool      `json:"draining,omitzero"`
	// Unread stores were out of reach during recover.
	Unread bool `json:"unread,omitzero"`

	History policies.History `json:"history,omitzero"`

	Listed       time.Time     `json:"listed,omitzero"`
	Unknown      int64         `json:"unknown,omitzero"`
	UnknownNames []client.Path `json:"unknown_names,omitempty"`
	Advice       []string      `json:"advice,omitempty"`
	// SampledUntil is the time up to which its verification budget is spent.
	SampledUntil time.Time `json:"sampled_until,omitzero"`
}

// MemberName names a pool's member. No other store's name has a slash.
func MemberName(pool string, address netip.AddrPort) string { return pool + "/" + address.String() }

// PoolOf names the pool of the store with this name. It is empty for a configured store.
func PoolOf(name string) string { return name[:max(strings.IndexByte(name, '/'), 0)] }

// Pool is PoolOf the store's name.
func (s Store) Pool() string { return PoolOf(s.Name) }

// Address is where a pool's member was last seen. It is not valid once another has taken it.
func (s Store) Address() netip.AddrPort {
	_, text, _ := strings.Cut(s.Name, "/")
	address, _ := netip.ParseAddrPort(text)
	return address
}

// Stores lists the stores that have not been forgotten.
func (r *Reader) Stores() []Store { return r.stores(`true`) }

// Store finds a store by id.
func (r *Reader) Store(id policies.StoreID) (Store, bool) { return firstOf(r.stores(`id = ?`, id)) }

func (r *Reader) stores(where string, args ...any) []Store {
	var stores []Store
	var id policies.StoreID
	var used, files, sent int64
	var state string
	r.each(`SELECT id, used, files, blobs_sent, state FROM stores WHERE `+where+` ORDER BY id`, args, func() {
		s := r.storeState(id, state)
		s.ID, s.Used, s.Files, s.BlobsSent = id, used, files, sent
		stores = append(stores, s)
	}, &id, &used, &files, &sent, &state)
	return stores
}

// storeStates has each store's state as it was last decoded. Every copy that is made reads them all.
type storeStates [policies.MaxStores]atomic.Pointer[storeState]

type storeState struct {
	text string
	Store
}

func (r *Reader) storeState(id policies.StoreID, text string) Store {
	last := r.states[id].Load()
	if last == nil || last.text != text {
		if last = (&storeState{text, decode[Store](r, text)}); r.err == nil {
			r.states[id].Store(last)
		}
	}
	s := last.Store
	s.History.Lengths, s.UnknownNames, s.Advice = slices.Clone(s.History.Lengths), slices.Clone(s.UnknownNames), slices.Clone(s.Advice)
	return s
}

// AddStore registers a store under the lowest free id. It reports false if
// there is none.
func (tx *Tx) AddStore(s Store) (policies.StoreID, bool) {
	s.History.Since = tx.now
	taken := policies.SetOf(column[policies.StoreID](tx.Reader, `SELECT id FROM stores`)...)
	for id := range policies.Below(policies.MaxStores).Without(taken).All() {
		tx.exec(`INSERT INTO stores (id, state) VALUES (?, ?)`, id, tx.encode(s))
		return id, true
	}
	return 0, false
}

// ChangeStore edits a store, if it is still known.
func (tx *Tx) ChangeStore(id policies.StoreID, change func(*Store)) {
	if s, known := tx.Store(id); known {
		change(&s)
		tx.exec(`UPDATE stores SET state = ? WHERE id = ?`, tx.encode(s), id)
	}
}

// LoseStore records that none of a store's copies exists any more.
func (tx *Tx) LoseStore(id policies.StoreID) {
	tx.recount(column[BlobID](tx.Reader, `UPDATE copies SET state = 'missing', leaving = 0 WHERE store = ? RETURNING blob`, id)...)
}

// ForgetStore removes a store and its copies from the catalog.
func (tx *Tx) ForgetStore(id policies.StoreID) {
	tx.recount(column[BlobID](tx.Reader, `DELETE FROM copies WHERE store = ? RETURNING blob`, id)...)
	tx.exec(`DELETE FROM stores WHERE id = ?`, id)
}

// growthDays is how far back "the present growth" looks.
const growthDays = 30

// Growth is how many bytes a day the store has gained of late.
func (r *Reader) Growth(id policies.StoreID) int64 {
	return scalar[int64](r, `SELECT (s.used - g.used) / (unixepoch() / 86400 - g.day + 1)
		FROM growth g JOIN stores s ON s.id = g.store
		WHERE g.store = ? AND g.day > unixepoch() / 86400 - ? ORDER BY g.day LIMIT 1`, id, growthDays)
}

// RestartGrowth keeps what recover found from counting as growth.
func (tx *Tx) RestartGrowth() { tx.exec(`DELETE FROM growth`) }
