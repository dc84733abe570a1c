package planner

import (
	"cmp"
	"fmt"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// judge says whether a recipe may stand in for a file's copies. The plan and the
// commit that acts on it both ask.
type judge struct {
	*archive.Survey
	reader *metadb.Reader
	find   func(client.FileID) (metadb.Record, bool)

	pending  map[client.FileID]bool
	supports map[client.FileID]*support
	// pinned has the folders that were looked up.
	pinned map[client.Path]bool
}

func newJudge(s *archive.Survey, r *metadb.Reader, find func(client.FileID) (metadb.Record, bool)) *judge {
	j := &judge{Survey: s, reader: r, find: find, pending: map[client.FileID]bool{}, supports: map[client.FileID]*support{}, pinned: map[client.Path]bool{}}
	for _, id := range r.Pending() {
		j.pending[id] = true
	}
	return j
}

// support sums up what a recipe, or a folder that it pins, reads.
type support struct {
	// gone says that the archive no longer has all of it.
	gone bool
	// ailing is a file that is below its rule or cannot be rebuilt.
	ailing client.Path
	// hosted is a file that may be evicted on the strength of the host's programs.
	hosted client.Path
	// copies and sites are the least that its files are kept at, and weakest is such a file.
	copies, sites int
	weakest       client.Path
	// recorded is the fewest stores in reach that have the entries which describe it.
	recorded int
	// files counts the files with bytes.
	files int
}

func (j *judge) support(id client.FileID) *support {
	if s := j.supports[id]; s != nil {
		return s
	}
	s := &support{gone: true}
	j.supports[id] = s
	rec, known := j.find(id)
	if !known {
		return s
	}
	if rec.Recipe == nil {
		need := j.Need(rec.Demand())
		*s = support{copies: need.Copies, sites: need.Sites, weakest: rec.Path, recorded: policies.MaxStores, files: 1}
		if grade := j.GradeOf(j.reader, &rec); grade.State != client.Healthy && (grade.State != client.Evicted || grade.Obstacle != 0) {
			s.ailing = rec.Path
		}
		if rule := j.Rule(rec.Rule); rule.Evict && rule.HostPrograms && rec.Made.Recipe != 0 && rec.Made.Proof != client.Differs && !j.isPinned(&rec) {
			if s.hosted = rec.Path; rec.Made.Proof == client.Sealed {
				s.hosted = j.support(rec.Made.Recipe).hosted
			}
		}
		return s
	}
	sum := support{copies: policies.MaxStores, sites: policies.MaxStores, recorded: j.RecordedOn(rec.Entry)}
	for _, needed := range rec.Recipe.Needs() {
		part := j.support(needed)
		if part.copies < sum.copies || part.copies == sum.copies && part.sites < sum.sites {
			sum.weakest = part.weakest
		}
		sum.gone, sum.ailing, sum.files = sum.gone || part.gone, cmp.Or(sum.ailing, part.ailing), sum.files+part.files
		sum.hosted = cmp.Or(sum.hosted, part.hosted)
		sum.copies, sum.sites, sum.recorded = min(sum.copies, part.copies), min(sum.sites, part.sites), min(sum.recorded, part.recorded)
	}
	*s = sum
	return s
}

func (j *judge) isPinned(f *metadb.Record) bool {
	if f.Pinned || f.Shelf != client.Live {
		return f.Pinned && f.Shelf == client.Live
	}
	for up := f.Path.Parent(); up != ""; up = up.Parent() {
		if _, known := j.pinned[up]; !known {
			folder := j.reader.LiveAt([]client.Path{up})[up]
			j.pinned[up] = folder != nil && folder.Pinned
		}
		if j.pinned[up] {
			return true
		}
	}
	return false
}

func needsHost(rule policies.Rule) string {
	return fmt.Sprintf("its recipe needs the host's programs, which an upgrade may change; run it with --tools and --sealed, or set host_programs: true in rule %s", rule.Name)
}

// lasting says why a file has to be stored, even if it is evicted now.
func (j *judge) lasting(f *metadb.Record) string {
	rule, need, s := j.Rule(f.Rule), j.Need(f.Demand()), j.support(f.Made.Recipe)
	rec, _ := j.find(f.Made.Recipe)
	switch {
	case j.isPinned(f):
		return "it is pinned"
	case len(f.Sites) > 0:
		return "`gemsctl replicate` has asked for copies of it; `gemsctl release` ends that"
	case !rule.Evict:
		return fmt.Sprintf("rule %s does not have evict: true", f.Rule)
	case s.gone || rec.Recipe == nil:
		return "its recipe's inputs are no longer all in the archive; put them again, and repeat the run"
	case s.files == 0:
		return "its recipe reads nothing from the archive, like a download; give it --in or --tools"
	case f.Made.Proof == client.Differs:
		return "its trial gave other bytes, so it is irreplaceable"
	case !rule.HostPrograms && (rec.Recipe.Tools == "" || f.Made.Proof == client.OnHost):
		return needsHost(rule)
	case !rule.HostPrograms && s.hosted != "":
		return fmt.Sprintf("it is made from %q, whose rule lets it rely on the host's programs; pin that, or run it with --tools and try it", s.hosted)
	case s.copies < need.Copies:
		return fmt.Sprintf("it has %s, and is made from %q, which has %d; give that as many", fleet.Count(need.Copies, "copy", "copies"), s.weakest, s.copies)
	case s.sites < need.Sites:
		return fmt.Sprintf("it is on %d sites, and is made from files that need only %d; give them as many", need.Sites, s.sites)
	}
	return ""
}

// passing says why a stored file may not be evicted now.
func (j *judge) passing(f *metadb.Record) string {
	switch s := j.support(f.Made.Recipe); {
	case f.Shelf != client.Live:
		return "it is in the trash, or an earlier version"
	case j.pending[f.Made.Recipe]:
		return archive.WhyStranded(metadb.Unapproved)
	case s.ailing != "":
		return fmt.Sprintf("it is made from %q, which is not as safe as its rule asks; `gemsctl problems` says why", s.ailing)
	case s.recorded < j.Need(f.Demand()).Copies:
		return "its recipe is on fewer stores than it is; run `gemsctl repair`"
	}
	return ""
}
