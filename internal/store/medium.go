package store

// InMemory reports whether a Linux file system of this statfs type is lost at a restart.
func InMemory(fileSystem int64) bool {
	const tmpfs, ramfs = 0x01021994, 0x858458f6
	return fileSystem == tmpfs || fileSystem == ramfs
}
