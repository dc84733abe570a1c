//go:build !linux

package blob

func mapMemory(size int) []byte { return make([]byte, size) }

func unmapMemory([]byte) {}
