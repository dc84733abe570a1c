package dispatch

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/route"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// ErrBudget: what is left of an order's budget does not cover a copy.
var ErrBudget = archive.ErrOverBudget

// Terms are what a `replicate` has agreed to.
type Terms struct {
	// The terms cover the copies of Blobs to Stores.
	Blobs    map[metadb.BlobID]bool
	Stores   policies.Set
	Tradeoff float64
	// Budget may be nil.
	Budget *float64
	// Bytes counts all its copies, and Floor is the money for one byte of them at the cheapest.
	Bytes int64
	Floor float64
	// Squeeze is the sample that the estimate rests on.
	Squeeze mesh.Squeeze
}

// Account is what an order has done.
type Account struct {
	// Bytes counts the Copies that were made. WireBytes is what was sent for them and for failed tries.
	Copies, Bytes, WireBytes int64
	Money                    float64
	// Routes are in order of their bytes, most first.
	Routes []RouteUse
	// OverBudget says that some copy was refused for its price.
	OverBudget bool
	// Failure is why a copy last failed, and RouteFailure why a job did.
	Failure, RouteFailure string
	// AtMost says that a job was lost with its host, and is counted at the most that it can have sent.
	AtMost bool
}

// RouteUse is what went one way. Its Money is for egress.
type RouteUse struct {
	Path             string
	Bytes, WireBytes int64
	Money            float64
}

// Order holds some copies to terms of their own, and keeps their account.
type Order struct {
	dispatcher *Dispatcher
	terms      Terms

	mu      sync.Mutex
	account Account
	routes  map[string]RouteUse
	// reserved is the most that the running jobs can cost, which carry runningBytes.
	reserved              float64
	running, runningBytes int64
	// settled is closed when a job ends.
	settled chan struct{}
	// hired counts each host's jobs. While it has any it costs its rent a second, which is paid up to paidUntil.
	hired     map[mesh.Name]int
	rents     map[mesh.Name]float64
	paidUntil time.Time
	firsts    map[[2]policies.Set]policies.StoreID
}

// Open puts terms into force, until the Order is closed.
func (d *Dispatcher) Open(terms Terms) *Order {
	o := &Order{
		dispatcher: d, terms: terms, routes: map[string]RouteUse{}, settled: make(chan struct{}),
		hired: map[mesh.Name]int{}, rents: map[mesh.Name]float64{}, firsts: map[[2]policies.Set]policies.StoreID{},
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.orders = append(d.orders, o)
	clear(d.fixed)
	return o
}

// Close leaves any copies that remain to the terms of repairs.
func (o *Order) Close() {
	d := o.dispatcher
	d.mu.Lock()
	defer d.mu.Unlock()
	d.orders = slices.DeleteFunc(d.orders, func(other *Order) bool { return other == o })
}

// Account returns what has been done so far.
func (o *Order) Account() Account {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.payRent()
	account := o.account
	account.Routes = slices.SortedFunc(maps.Values(o.routes), func(a, b RouteUse) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Path, b.Path))
	})
	return account
}

// orderFor returns nil if a copy is in no order.
func (d *Dispatcher) orderFor(b metadb.Blob, target policies.StoreID) *Order {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, o := range d.orders {
		if o.terms.Blobs[b.ID] && o.terms.Stores.Has(target) {
			return o
		}
	}
	return nil
}

// first remembers which target goes first for blobs with these holders.
func (o *Order) first(holders, targets policies.Set, choose func() policies.StoreID) policies.StoreID {
	o.mu.Lock()
	defer o.mu.Unlock()
	k := [2]policies.Set{holders, targets}
	if _, chosen := o.firsts[k]; !chosen {
		o.firsts[k] = choose()
	}
	return o.firsts[k]
}

func (o *Order) payRent() {
	now := time.Now()
	for name, jobs := range o.hired {
		if jobs > 0 {
			o.account.Money += o.rents[name] * now.Sub(o.paidUntil).Seconds()
		}
	}
	o.paidUntil = now
}

// left is the budget that is neither spent nor reserved.
func (o *Order) left() float64 {
	// Sums of many small prices are not exact.
	const rounding = 1 + 1e-9
	return *o.terms.Budget*rounding - o.account.Money - o.reserved
}

// booking is one try at a copy, with the money that is set aside for it.
type booking struct {
	route.Plan
	planner *route.Planner
	size    int64
	// hosts are those that it has hired.
	hosts []mesh.Name
	// order may be nil.
	order *Order
}

// book plans a copy, and reserves the most that it can cost. The plan leaves the
// order's other bytes enough to go the cheapest way. o may be nil.
func (o *Order) book(ctx context.Context, planner *route.Planner, r route.Request) (booking, error) {
	if o == nil {
		plan, err := planner.Plan(r)
		return booking{Plan: plan, planner: planner, size: r.Size}, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for {
		if o.payRent(); o.terms.Budget != nil {
			rest := max(o.terms.Bytes-o.account.Bytes-o.runningBytes-r.Size, 0)
			r.Ceiling = new(max(o.left()-o.terms.Floor*float64(rest), 0))
		}
		plan, err := planner.Plan(r)
		if err == nil || errors.Is(err, route.ErrTooDear) && plan.Worst <= max(o.left(), 0) {
			b := booking{plan, planner, r.Size, plan.Hosts(), o}
			b.count(1)
			return b, nil
		}
		if !errors.Is(err, route.ErrTooDear) {
			return booking{}, err
		}
		if o.running == 0 {
			return booking{}, ErrBudget
		}
		// The others may cost less than they have reserved.
		settled := o.settled
		o.mu.Unlock()
		select {
		case <-settled:
		case <-ctx.Done():
		}
		if o.mu.Lock(); ctx.Err() != nil {
			return booking{}, context.Cause(ctx)
		}
	}
}

func (b booking) count(by int) {
	o := b.order
	o.running, o.runningBytes, o.reserved = o.running+int64(by), o.runningBytes+int64(by)*b.size, o.reserved+float64(by)*b.Worst
	if o.running == 0 {
		o.reserved = 0
	}
	for _, name := range b.hosts {
		o.hired[name], o.rents[name] = o.hired[name]+by, b.planner.Rent(name)
	}
}

// overruns reports whether the rent of a job that is slower than planned has used up the budget.
func (b booking) overruns() bool {
	o := b.order
	if o == nil || o.terms.Budget == nil || b.planner.Rent(b.hosts...) == 0 {
		return false
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.payRent()
	return o.left()+o.reserved < 0
}

// settle charges what the routes carried, and frees the rest of the reservation.
func (b booking) settle(uses []RouteUse, copied bool) {
	o := b.order
	if o == nil {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.payRent()
	b.count(-1)
	for _, use := range uses {
		sum := o.routes[use.Path]
		o.routes[use.Path] = RouteUse{use.Path, sum.Bytes + use.Bytes, sum.WireBytes + use.WireBytes, sum.Money + use.Money}
		o.account.WireBytes, o.account.Money = o.account.WireBytes+use.WireBytes, o.account.Money+use.Money
	}
	if copied {
		o.account.Copies, o.account.Bytes = o.account.Copies+1, o.account.Bytes+b.size
	}
	close(o.settled)
	o.settled = make(chan struct{})
}

// note changes the account. o may be nil.
func (o *Order) note(change func(*Account)) {
	if o == nil {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	change(&o.account)
}
