package engine

import (
	"strings"
	"testing"

	"github.com/gems-archive/gems/metadb"
)

func TestAnArchiveThatOutgrowsItsHostIsPointedOut(t *testing.T) {
	groups := []metadb.Group{{Blobs: 3e6}, {Blobs: 3e6}}
	if notes := outgrownNotes(groups[:1], 16e9); notes != nil {
		t.Errorf("50 TB on 16 GB: %q", notes)
	}
	if notes := outgrownNotes(groups, 16e9); len(notes) != 1 || !strings.Contains(notes[0], "about 13 GB") {
		t.Errorf("100 TB on 16 GB: %q", notes)
	}
	if memory := hostMemory(); memory < 1<<26 {
		t.Errorf("this host has %d bytes", memory)
	}
}
