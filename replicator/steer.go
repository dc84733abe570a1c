package replicator

import (
	"cmp"
	"context"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// Steer pauses, resumes, retries or boosts repairs. It changes only the catalog,
// which a running pass follows, even in another process.
func (rep *Replicator) Steer(ctx context.Context, req client.SteerRequest) (report client.SteerReport, err error) {
	defer rep.Rerank()
	var refusal error
	err = rep.archive.DB.Update(ctx, func(tx *metadb.Tx) {
		event := metadb.Event{Event: client.Event{Actor: client.Caller(ctx), Action: "steered"}}
		switch req.Action {
		case client.PauseRepairs, client.ResumeRepairs:
			tx.ChangeFacts(func(f *metadb.Facts) { f.RepairPaused = req.Action == client.PauseRepairs })
			if report.Message = "Repairs are no longer paused: gemsd goes on with them, or `gemsctl repair` does."; req.Action == client.PauseRepairs {
				report.Message = "Repairs are paused, until `gemsctl repair resume`."
			}
		case client.RetryRepairs, client.BoostRepairs:
			report, refusal = rep.hasten(tx, req)
		default:
			refusal = client.Errorf(client.CodeUsage, "%q is not a way to steer repairs", req.Action)
		}
		if event.Reason = report.Message; refusal == nil {
			tx.Log(event)
		}
	})
	return report, cmp.Or(err, refusal)
}

// hasten ends the back-off of the queued blobs under a path, and boosts them if asked.
func (rep *Replicator) hasten(tx *metadb.Tx, req client.SteerRequest) (report client.SteerReport, err error) {
	var under map[metadb.BlobID]metadb.GroupID
	// Retrying everything needs no look at the files.
	if req.Path != "" || req.Action == client.BoostRepairs {
		under = tx.BlobsUnder(req.Path)
	}
	if req.Path != "" && len(tx.Page(metadb.Selection{Path: req.Path, Shelves: []client.Shelf{client.Live}}, metadb.Position{}, 1)) == 0 {
		return report, client.Errorf(client.CodeNotFound, "%q is not in the archive; `gemsctl problems --all` names the files that wait", req.Path)
	}
	for id, f := range tx.Failures() {
		if _, named := under[id]; named || req.Path == "" {
			f.NextTry = time.Time{}
			tx.SetFailure(f)
			report.Blobs++
		}
	}
	if req.Action == client.RetryRepairs {
		report.Message = fleet.Count(report.Blobs, "failed repair is", "failed repairs are") + " due again."
		return report, nil
	}
	queued := map[metadb.GroupID]bool{}
	for _, it := range rank(rep.archive.Fleet.ViewIn(tx.Reader), tx.Groups(), nil).items {
		queued[it.ID] = true
	}
	report.Blobs = 0
	for id, group := range under {
		if queued[group] {
			tx.Boost(id, true)
			report.Blobs++
		}
	}
	if report.Message = fleet.Count(report.Blobs, "blob goes", "blobs go") + " first, with no grace period."; report.Blobs == 0 {
		report.Message = "Nothing there needs repair."
	}
	return report, nil
}

// usualThroughput is assumed until repairs have been timed.
const usualThroughput = 100e6

// SafeIn estimates how long repairs take to bring every file up to its rule. It
// reports false if they cannot without a person.
func SafeIn(r *metadb.Reader, v *fleet.View, groups []metadb.Group) (time.Duration, bool) {
	facts, failures, eventually := r.Facts(), r.Failures(), *v
	eventually.InGrace = policies.Set{}
	var bytes int64
	var wait time.Duration
	failing := map[metadb.GroupID]bool{}
	for _, f := range failures {
		failing[f.Group] = failing[f.Group] || f.Attempts > 0
	}
	for _, it := range rank(&eventually, groups, nil).items {
		if it.Chore || it.Journal {
			continue
		}
		holders := it.Good.Intersect(v.Reachable)
		for _, target := range eventually.Targets(policies.Placement{Holding: it.Holding, Size: it.MeanSize()}) {
			holders.Add(target)
			eventually.Stores[target].Used += it.Bytes
		}
		if facts.RepairPaused || failing[it.ID] || it.remedy == waiting || it.remedy == copying && !v.Satisfied(it.Holding, holders) {
			return 0, false
		}
		bytes += it.Bytes * int64(max(len(it.targets), 1))
		for id := range v.Awaited(it.Holding).Intersect(v.InGrace).All() {
			wait = max(wait, v.GraceEnds(v.Member(id)).Sub(v.Now))
		}
	}
	var room int64
	for id := range v.Writable().All() {
		room += min(max(v.Stores[id].Room(), 0), bytes)
	}
	if room < bytes {
		return 0, false
	}
	return transferTime(v, v.Now.Add(wait), float64(bytes), float64(cmp.Or(facts.Throughput, usualThroughput)))
}

// transferTime follows the bandwidth windows from a start until the bytes have moved.
func transferTime(v *fleet.View, at time.Time, bytes, throughput float64) (time.Duration, bool) {
	const step, week = 5 * time.Minute, 7 * 24 * time.Hour
	var moved float64
	for start := at; bytes > 0; at = at.Add(step) {
		if at.Sub(start) == week {
			// The windows repeat every week.
			return start.Sub(v.Now) + time.Duration(min(bytes/moved, 5000)*float64(week)), moved > 0
		}
		rate := throughput
		if limit, open := v.Config.Repair.BandwidthAt(at); !open {
			continue
		} else if limit > 0 {
			rate = min(rate, float64(limit))
		}
		if left := bytes - moved; left <= rate*step.Seconds() {
			return at.Sub(v.Now) + time.Duration(left/rate*float64(time.Second)), true
		}
		moved += rate * step.Seconds()
	}
	return 0, true
}
