package fleet

import (
	"cmp"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/policies"
)

// noMarker explains a store whose marker is gone.
func noMarker(m Member) error {
	switch {
	case m.Config.Pool != "":
		return fmt.Errorf("%s has no marker, so its owner has wiped it; it joins again, empty, while the pool's catalog lists it", m.Config.URL)
	case m.Config.PurgeAfter > 0:
		return fmt.Errorf("%s has no marker; if it is unmounted, mount it; if the site has purged it (purge_after is %s), run `gemsctl store init %s`, which keeps the copies that survived",
			m.Config.URL, days(m.Config.PurgeAfter), m.Name)
	}
	return fmt.Errorf("%s has no marker; if its disk is unmounted, mount it; if it is a blank replacement, run `gemsctl store init %s`", m.Config.URL, m.Name)
}

func days(d time.Duration) string {
	if d < 48*time.Hour {
		return d.String()
	}
	return humanize.FtoaWithDigits(d.Hours()/24, 1) + " days"
}

// DueBefore is the time before which whatever was written to a scratch store has
// to be replaced. The last third of its life is left for that.
func (v *View) DueBefore(m Member) time.Time { return v.Now.Add(-m.Config.PurgeAfter / 3 * 2) }

// PurgedBefore is the time before which whatever was written to a scratch store may be gone.
func (v *View) PurgedBefore(m Member) time.Time { return v.Now.Add(-m.Config.PurgeAfter) }

// PastPurge reports whether a scratch store's marker, without which no copy counts, may be gone.
func (v *View) PastPurge(m Member) bool {
	marked := cmp.Or(m.Marked, m.History.Since)
	return m.Config.PurgeAfter > 0 && !marked.IsZero() && marked.Before(v.PurgedBefore(m))
}

// WhyOverdue explains the copies on these scratch stores that no longer count.
func (v *View) WhyOverdue(stores policies.Set) (text string) {
	for id := range stores.All() {
		m := v.Member(id)
		text += fmt.Sprintf(", not counting %s, which purges files after %s and may do so at any moment", m.Name, days(m.Config.PurgeAfter))
	}
	return text
}

const (
	// blobFolders is how many folders blobs/ can have.
	blobFolders = 256
	// fixedFolders are the root, blobs/, journal/, claims/ and tmp/.
	fixedFolders = 5
	// fixedFiles are the marker, the probe and a few claims.
	fixedFiles = 6
	// leastHeadroom is for entries, and for the folder that the last blob may need.
	leastHeadroom = 10
)

// filesLeft is how many more entries fit under max_files, and how many blobs.
// Emptied folders stay, so every blob that was ever sent may have left one.
func filesLeft(m Member) (entries, blobs int64) {
	folders := fixedFolders + min(m.BlobsSent, blobFolders)
	if m.Config.Kind == config.KindChirp {
		folders *= 2 // each has an access list
	}
	// An overwrite has a temporary file beside it.
	entries = m.Config.MaxFiles - m.Files - m.Unknown - folders - fixedFiles - int64(m.Config.Transfers)
	return entries, entries - max(m.Config.MaxFiles/10, leastHeadroom)
}
