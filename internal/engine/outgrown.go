package engine

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/metadb"
)

// What recover holds in memory, rounded up from the figures in docs/scale.md.
const recoverBytesPerBlob, recoverBytesPerCopy = 70, 60

// hostMemory is zero if the system does not say.
func hostMemory() uint64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info)
	return uint64(info.Totalram) * uint64(info.Unit) //nolint:unconvert // narrower on some systems
}

// outgrownNotes tells of an archive that this host could hardly recover, which nothing else would show before the day.
func outgrownNotes(groups []metadb.Group, memory uint64) []string {
	var needed uint64
	for _, g := range groups {
		needed += uint64(g.Blobs) * uint64(recoverBytesPerBlob+recoverBytesPerCopy*g.Good.Len())
	}
	if memory == 0 || needed < memory/4*3 {
		return nil
	}
	return []string{fmt.Sprintf("If the catalog were lost, `gemsctl recover` would need about %s of memory, and this host has %s; add memory, or put new data in another archive.",
		humanize.Bytes(needed), humanize.Bytes(memory))}
}
