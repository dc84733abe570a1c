package fleet

import (
	"github.com/gems-archive/gems/policies"
)

// MayBeOn says where data with these good copies may have others that nobody has
// looked for, and what to do. It is empty if every store has been read.
func (v *View) MayBeOn(good policies.Set) string {
	stores := v.Unread.Without(good)
	if stores.Empty() {
		return ""
	}
	return "copies may be on " + v.ListBriefly(stores) + ", which " + notRead(stores) + "; " + v.howToRead(stores)
}

// WhyUnread says that some stores have not been read, and what to do.
func (v *View) WhyUnread(stores policies.Set) string {
	text := v.ListBriefly(stores) + " " + notRead(stores) + " since the catalog was recovered; " + v.howToRead(stores)
	switch away := stores.Without(v.Reachable); away.Len() {
	case 0:
		return text
	case 1:
		return text + ", or give it up with `gemsctl store forget " + v.List(away) + "`"
	}
	return text + ", or give up any that is gone for good with `gemsctl store forget NAME`"
}

func notRead(stores policies.Set) string {
	if stores.Len() == 1 {
		return "has not been read"
	}
	return "have not been read"
}

func (v *View) howToRead(stores policies.Set) string {
	const run = "run `gemsctl recover`"
	away := stores.Without(v.Reachable)
	switch {
	case away.Empty():
		return run
	case away != stores || away.Len() == 1:
		return "bring " + v.ListBriefly(away) + " back and " + run
	}
	return "bring those back and " + run
}
