package store

import (
	"errors"
	"slices"
	"strings"

	"github.com/gems-archive/gems/internal/blob"
)

// With blob.Folder, these are the folders that gems keeps on a store.
const (
	JournalFolder = "journal/"
	ClaimsFolder  = "claims/"
)

// IsForeign reports whether a name lies outside the folders that gems keeps.
func IsForeign(name string) bool {
	top, _, _ := strings.Cut(name, "/")
	return top+"/" != blob.Folder && top+"/" != JournalFolder && top+"/" != ClaimsFolder
}

// IsAny is errors.Is for several causes.
func IsAny(err error, causes ...error) bool {
	return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
}
