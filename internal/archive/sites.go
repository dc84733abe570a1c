package archive

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// Unsent is what it takes to have the files at a path at some sites.
type Unsent struct {
	// Files and Bytes count the stored files, and EvictedFiles those that have no bytes to send.
	Files, Bytes, EvictedFiles int64
	// BlobBytes is the size of their blobs: equal content counts once, and a pack counts whole.
	BlobBytes int64
	Sites     []SiteLack
}

// SiteLack is one site's part.
type SiteLack struct {
	Site string
	// HeldBytes are there already.
	HeldBytes int64
	Copies    []CopyJob
	// Blocked says why some blobs have no store there to go to now, and BlockedBytes is their size.
	Blocked      string
	BlockedBytes int64
}

// Unsent lists the copies that some sites lack. It refuses a site that is unknown,
// or that a file's rule does not allow.
func (s *Survey) Unsent(path client.Path, sites []string) (u Unsent, err error) {
	if err := s.checkSites(sites); err != nil {
		return u, err
	}
	r, selection := s.reader, metadb.Selection{Path: path, Shelves: liveOnly}
	var blobs []metadb.Blob
	seen, rules, found := map[blob.Hash]bool{}, map[string]bool{}, false
	for page := r.Page(selection, metadb.Position{}, batchFiles); len(page) > 0; page = r.Page(selection, positionOf(page[len(page)-1]), batchFiles) {
		located := r.Locate(page)
		for _, f := range page {
			if found = true; f.Evicted {
				u.EvictedFiles++
			} else if f.Kind != client.KindFolder {
				u.Files, u.Bytes = u.Files+1, u.Bytes+f.Size
			}
			if !rules[f.Rule] && f.Size > 0 {
				if rules[f.Rule], err = true, s.checkAllowed(f, sites); err != nil {
					return u, err
				}
			}
			for _, x := range f.Extents {
				if !seen[x.Blob] {
					seen[x.Blob], blobs, u.BlobBytes = true, append(blobs, located[x.Blob]), u.BlobBytes+located[x.Blob].Size
				}
			}
		}
	}
	if !found {
		return u, NotFound(path)
	}
	for site := range policies.ListSites(sites).All() {
		u.Sites = append(u.Sites, s.lackAt(site, blobs))
	}
	return u, nil
}

func (s *Survey) lackAt(site string, blobs []metadb.Blob) SiteLack {
	lack, world, there := SiteLack{Site: site}, s.World, s.AtSite(site)
	var prefer policies.Set
	for _, b := range blobs {
		if s.Staying(b.Holding).Overlaps(there) {
			lack.HeldBytes += b.Size
			continue
		}
		p := policies.Placement{Holding: b.Holding, Size: b.Size, Prefer: prefer, Avoid: s.Known.Without(there)}
		p.Demands = slices.Clone(b.Demands)
		for i := range p.Demands {
			p.Demands[i].At = policies.SiteList(site)
		}
		targets := world.Targets(p)
		switch {
		case !b.Good.Overlaps(s.Reachable):
			lack.Blocked, lack.BlockedBytes = "some of the data has no good copy in reach; `gemsctl problems` names it", lack.BlockedBytes+b.Size
		case len(targets) == 0:
			lack.Blocked, lack.BlockedBytes = s.Obstacles(policies.Holding{Demands: b.Demands, Fence: b.Fence, Good: s.Known.Without(there)}), lack.BlockedBytes+b.Size
		default:
			lack.Copies, prefer = append(lack.Copies, CopyJob{Blob: b, Target: targets[0]}), policies.Only(targets[0])
			world.Stores[targets[0]].Used += b.Size
		}
	}
	return lack
}

func (s *Survey) checkSites(sites []string) error {
	var known []string
	for id := range s.Known.All() {
		known = append(known, s.Stores[id].Site)
	}
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	for _, site := range sites {
		if !slices.Contains(known, site) || strings.Contains(site, "\n") {
			return client.Errorf(client.CodeUsage, "no store is at a site called %q; the sites are %s", site, strings.Join(known, ", "))
		}
	}
	if len(sites) == 0 {
		return client.Errorf(client.CodeUsage, "no site is named; the sites are %s", strings.Join(known, ", "))
	}
	return nil
}

func (s *Survey) checkAllowed(f metadb.Record, sites []string) error {
	for _, site := range sites {
		if !s.AtSite(site).Overlaps(s.Need(f.Demand()).Allowed) {
			return client.Errorf(client.CodeUsage, "%q is under rule %s, which allows no store at site %s; name another site, or add such a store to the rule", f.Path, f.Rule, site)
		}
	}
	return nil
}

// KeepAt asks for a copy of the stored files at a path at each of some sites, until
// Release. Unsent has checked the sites. The copies are Problems from then on.
func (a *Archive) KeepAt(ctx context.Context, path client.Path, sites []string) (client.ChangeReport, error) {
	event := client.Event{Action: "replicated", Path: path, Reason: "a copy is kept at " + strings.Join(sites, ", ")}
	return a.changeSites(ctx, metadb.Selection{Path: path, Shelves: liveOnly}, event, false, func(f *metadb.Record) []string {
		if f.Size == 0 || f.Evicted {
			return f.Sites
		}
		return slices.Collect(policies.ListSites(slices.Concat(f.Sites, sites)).All())
	})
}

// Release ends what KeepAt asked for at some sites, or with none at all of them,
// for the trash and earlier versions too. gc then trims what no rule needs.
func (a *Archive) Release(ctx context.Context, path client.Path, sites []string, dryRun bool) (client.ChangeReport, error) {
	selection := metadb.Selection{Path: path, Shelves: []client.Shelf{client.Live, client.Trash, client.Version}}
	event := client.Event{Action: "released", Path: path, Reason: "no copy is asked for at " + cmp.Or(strings.Join(sites, ", "), "any site")}
	return a.changeSites(ctx, selection, event, dryRun, func(f *metadb.Record) []string {
		return slices.DeleteFunc(slices.Clone(f.Sites), func(site string) bool { return len(sites) == 0 || slices.Contains(sites, site) })
	})
}

// changeSites reports the files whose sites change.
func (a *Archive) changeSites(ctx context.Context, s metadb.Selection, event client.Event, dryRun bool, sitesOf func(*metadb.Record) []string) (report client.ChangeReport, err error) {
	err = a.changing(ctx, func(w *writer) error {
		found, err := a.walk(ctx, s, func(page []metadb.Record) error {
			var changed []metadb.Record
			for _, f := range page {
				if sites := sitesOf(&f); !slices.Equal(sites, f.Sites) {
					f.Sites = sites
					changed, report.Files, report.Bytes = append(changed, f), report.Files+1, report.Bytes+f.Size
				}
			}
			if dryRun {
				return nil
			}
			return w.commitAll(changed, event)
		})
		if err == nil && !found {
			return NotFound(s.Path)
		}
		return err
	})
	return report, err
}
