//go:build !linux

package client

import "errors"

func setDirectIO(int, bool) bool { return false }

func mostlyUncached(int, int64, int64) bool { return false }

func adviseSequential(int) {}

func adviseNeeded(int, int64) {}

func preallocate(int, int64) {}

func syncsInBulk(int) bool { return false }

func syncFileSystem(int) error { return errors.ErrUnsupported }

func renameExclusive(dir int, from, to string) error { return renameByLink(dir, from, to) }
