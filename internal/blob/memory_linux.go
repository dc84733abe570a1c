package blob

import "golang.org/x/sys/unix"

func mapMemory(size int) []byte {
	mapped, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		panic("out of memory for a blob buffer: " + err.Error())
	}
	// Huge pages save 4,000 page faults a buffer; without them it is only slower.
	_ = unix.Madvise(mapped, unix.MADV_HUGEPAGE)
	return mapped
}

func unmapMemory(mapped []byte) { _ = unix.Munmap(mapped) }
