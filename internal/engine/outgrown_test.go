package engine

import (
	"strings"
	"testing"

	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

func TestAnArchiveThatOutgrowsItsHostIsPointedOut(t *testing.T) {
	once := metadb.Group{Blobs: 50e6, Holding: policies.Holding{Good: policies.Only(0)}}
	groups := []metadb.Group{once, once}
	if notes := outgrownNotes(groups[:1], 16e9); notes != nil {
		t.Errorf("800 TB on 16 GB: %q", notes)
	}
	if notes := outgrownNotes(groups, 16e9); len(notes) != 1 || !strings.Contains(notes[0], "about 13 GB") {
		t.Errorf("1.6 PB on 16 GB: %q", notes)
	}
	if memory := hostMemory(); memory < 1<<26 {
		t.Errorf("this host has %d bytes", memory)
	}
}
