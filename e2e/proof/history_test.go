package proof

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/policies"
)

var (
	histories = flag.Uint64("histories", 40, "how many random histories to run")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first history")
	steps     = flag.Int("steps", 20, "the length of a history")
)

// emptyCatalog saves each recovery the migrations.
func emptyCatalog(t *testing.T) []byte {
	l := blank(t)
	l.start()
	l.stop()
	return must(os.ReadFile(l.catalogPath()))(l)
}

// TestHistories names each history by its seed.
func TestHistories(t *testing.T) {
	origin, empty := newLab(t, 4, rule("rest", 2)), emptyCatalog(t)
	catalog := origin.backup()
	for seed := *firstSeed; seed < *firstSeed+*histories; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			h := history{lab: origin.fork(t, catalog), Rand: rand.New(rand.NewPCG(seed, 0)), empty: empty, saved: catalog}
			h.changeRules()
			h.putSome()
			for range *steps {
				h.step()
			}
			h.wait(h.pick(0, 0, 11, 31))
			h.converge()
			h.checkRecoverable(empty)
		})
	}
}

// history does random things to a lab. It never destroys the last intact copy
// of anything, so no file may be lost.
type history struct {
	*lab
	*rand.Rand
	// empty and saved are catalogs to recover from.
	empty, saved []byte
	// resting has the stores that the saved catalog may have as paused.
	resting []*disk
}

func (h *history) pick(among ...int) int { return among[h.IntN(len(among))] }
func (h *history) oneIn(n int) bool      { return h.IntN(n) == 0 }
func (h *history) anyDisk() *disk        { return h.disks[h.IntN(len(h.disks))] }

func (h *history) anyFolder() client.Path { return client.Path(rune('a' + h.IntN(4))) }
func (h *history) anyPath() client.Path {
	return h.anyFolder().Join(client.Path(fmt.Sprint("f", h.IntN(3))))
}

// try runs commands that are allowed to fail while a store is away. Now and then
// it injects a fault, or a crash that may take the catalog with it.
func (h *history) try(commands ...command) {
	wire := &tripwire{crash: h.oneIn(2), after: h.oneIn(2), at: h.IntN(h.pick(8, 30, 60))}
	if !h.oneIn(6) || !slices.ContainsFunc(h.disks, func(d *disk) bool { return !d.off.Load() && !d.resting }) {
		_ = h.do(commands...)
		return
	}
	h.inject(wire.hook(h.lab))
	failure := h.attempt(commands...)
	h.hook.Store(nil)
	if wire.crash && h.oneIn(4) {
		h.loseCatalog()
	} else if wire.crash {
		h.restart()
	}
	h.note("audit, to settle that")
	if _, err := h.Audit(ctx, client.AuditRequest{}, quiet); h.calm() {
		h.check(err)
	}
	h.conclude(failure)
	h.shaken.Store(false)
}

func (h *history) step() {
	actions := []struct {
		weight int
		run    func()
	}{
		{10, h.putSome}, {6, h.removeSome}, {2, h.undeleteSome}, {4, h.moveSome},
		{7, h.toggle}, {7, h.damage}, {2, h.wipe}, {3, h.changeRules}, {3, h.restOrResume},
		{6, func() { h.wait(h.pick(1, 2, 11, 11, 31)) }},
		{1, h.restart}, {1, h.save}, {1, h.rebalance},
		{2, func() {
			h.loseCatalog()
			h.compare(h.records, h.listing())
		}},
		{2, func() { h.try(h.audit(h.oneIn(2))) }},
		{4, func() { h.try(h.repair(h.oneIn(2))) }},
		{4, func() { h.try(h.gc(h.oneIn(2))) }},
		{3, h.race},
	}
	for {
		if a := actions[h.IntN(len(actions))]; h.IntN(10) < a.weight {
			a.run()
			return
		}
	}
}

func (h *history) anyContent() *content {
	switch n := h.IntN(4000); {
	case n == 0:
		return h.newContent(blob.TargetSize + tagLength*2 + h.IntN(5000))
	case n < 6:
		return h.newContent(blob.PackBelow + h.IntN(5000))
	case n < 250:
		return h.newContent(0)
	case n < 500:
		return &content{target: h.anyPath()}
	case n < 1700 && len(h.records) > 0:
		return h.records[h.IntN(len(h.records))].content
	}
	return h.newContent(1 + h.IntN(1500))
}

func (h *history) anyPut(avoid func(client.Path) bool) command {
	var files []record
	for range 1 + h.IntN(4) {
		f := record{path: h.anyPath(), content: h.anyContent()}
		if len(h.records) > 0 && h.oneIn(6) {
			again := h.records[h.IntN(len(h.records))]
			f.path, f.content = again.path, again.content
		}
		if !avoid(f.path) && reference(files).find(f.path, client.Live) < 0 {
			files = append(files, f)
		}
	}
	// Every rule allows two stores at least, so these counts can be met.
	return h.put(client.PutOptions{Replace: !h.oneIn(3), FirstCopy: h.oneIn(6), Copies: h.pick(0, 0, 0, 0, 1, 2)}, files...)
}

func (h *history) putSome() { h.try(h.anyPut(func(client.Path) bool { return false })) }

// race leaves out the paths at which the order of gc and put would show.
func (h *history) race() {
	put := h.anyPut(func(path client.Path) bool { return h.records.holds(path, client.Trash) })
	h.try(h.gc(true), put, h.repair(true))
}

// existing finds a file on a shelf, or its folder.
func (h *history) existing(shelf client.Shelf) (client.Path, bool) {
	for _, i := range h.Perm(len(h.records)) {
		if r := h.records[i]; r.shelf == shelf && h.oneIn(4) {
			return r.path.Parent(), true
		} else if r.shelf == shelf {
			return r.path, true
		}
	}
	return "", false
}

func (h *history) removeSome() {
	if path, ok := h.existing(client.Live); ok {
		h.try(h.remove(path))
	}
}

func (h *history) undeleteSome() {
	if path, ok := h.existing(client.Trash); ok {
		h.try(h.undelete(path))
	}
}

func (h *history) moveSome() {
	from, ok := h.existing(client.Live)
	to := h.anyPath()
	if from.Parent() == "" {
		to = h.anyFolder()
	}
	if ok && !h.records.holds(to, client.Live) {
		h.try(h.move(from, to))
	}
}

func (h *history) toggle() {
	d := h.anyDisk()
	if off := slices.IndexFunc(h.disks, func(d *disk) bool { return d.off.Load() }); off >= 0 && h.oneIn(2) {
		d = h.disks[off]
	}
	h.power(d, d.off.Load())
}

// spare reports whether another store has the object intact.
func (h *history) spare(d *disk, object string) bool {
	return slices.ContainsFunc(h.disks, func(other *disk) bool { return other != d && other.intact(object) })
}

func (h *history) damage() {
	d, folder := h.anyDisk(), []string{blob.Folder, blob.Folder, journal.Folder}[h.IntN(3)]
	// The draws are made whatever the store holds, so that a seed repeats as far as threads let it.
	for _, draw := range []int{h.Int(), h.Int()} {
		objects := d.under(folder)
		if len(objects) == 0 {
			return
		}
		switch object := objects[draw%len(objects)]; {
		case !h.spare(d, object):
		case draw>>20%3 == 0:
			h.note("lose %.30s on %s", object, d.name)
			d.Drop(object)
		default:
			h.note("rot %.30s on %s", object, d.name)
			d.Damage(object, draw>>24%len(d.Bytes(object)))
		}
	}
}

func (h *history) wipe() {
	d := h.anyDisk()
	if slices.ContainsFunc(d.holdings(), func(object string) bool { return !h.spare(d, object) }) {
		return
	}
	h.note("wipe %s", d.name)
	d.Wipe()
	h.power(d, true)
	h.check(h.do(h.changeStore(client.AdoptStore, d)))
}

func (h *history) changeRules() {
	var rules policies.Rules
	for _, name := range []string{"first", "second"}[h.IntN(2):] {
		r := rule(name, 1+h.IntN(3))
		r.Match = []string{string(h.anyFolder()) + "/**"}
		if !h.oneIn(3) {
			for _, i := range h.Perm(len(h.disks))[:max(r.Copies, h.pick(2, 2, 3))] {
				r.Stores = append(r.Stores, h.disks[i].name)
			}
		}
		rules = append(rules, r)
	}
	rest := rule("rest", h.pick(2, 2, 3))
	rest.Sites = h.pick(1, 2)
	h.setRules(append(rules, rest)...)
}

func (h *history) restOrResume() {
	if d := h.anyDisk(); d.resting && !d.off.Load() {
		h.check(h.do(h.changeStore(client.ResumeStore, d)))
	} else if h.oneIn(3) {
		h.check(h.do(h.changeStore(client.PauseStore, d)))
	} else {
		h.try(h.drain(d))
	}
}

func (h *history) rebalance() {
	h.try(command{name: "rebalance", run: func() error { return errorOf(h.Rebalance(ctx, client.RebalanceRequest{}, quiet)) }})
}

func (h *history) save() {
	h.saved, h.resting = h.backup(), slices.DeleteFunc(slices.Clone(h.disks), func(d *disk) bool { return !d.resting })
}

// loseCatalog recovers with stores away, as long as the others have the whole journal.
func (h *history) loseCatalog() {
	h.wait(1) // until then a claim to delete that a crash left would hold
	present := h.entries(slices.DeleteFunc(slices.Clone(h.disks), func(d *disk) bool { return d.off.Load() }))
	var void journal.Spans
	for _, e := range present {
		void = journal.Merge(void, e.Replaces)
	}
	for object, e := range h.entries(h.disks) {
		if present[object] == nil && !void.Has(e.Version) {
			for _, d := range h.disks {
				h.power(d, true)
			}
		}
	}
	if h.oneIn(2) {
		h.recoverFrom(h.empty)
		return
	}
	for _, d := range h.resting {
		d.resting = true
	}
	h.recoverFrom(h.saved)
}
