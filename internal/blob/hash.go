// Package blob defines the unit that stores hold: an immutable object named by
// its SHA-256, which is a segment of a large file or a tar pack of small ones.
package blob

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
)

const (
	// MaxSize is the largest blob or journal entry that the format allows.
	MaxSize = 64 << 20
	// TargetSize is the size of the segments and full packs that gems writes.
	TargetSize = 16 << 20
	// PackBelow is the size under which a file shares a pack with others.
	PackBelow = 4 << 20
)

// Folder holds the data blobs on a store.
const Folder = "blobs/"

// Hash is a SHA-256. The zero value stands for "none".
type Hash [sha256.Size]byte

// Sum hashes data.
func Sum(data []byte) Hash { return sha256.Sum256(data) }

// IsZero reports whether h stands for "none".
func (h Hash) IsZero() bool { return h == Hash{} }

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// AppendText writes lower-case hex, or nothing for the zero hash.
func (h Hash) AppendText(b []byte) ([]byte, error) {
	if h.IsZero() {
		return b, nil
	}
	return hex.AppendEncode(b, h[:]), nil
}

// MarshalText implements encoding.TextMarshaler.
func (h Hash) MarshalText() ([]byte, error) { return h.AppendText(nil) }

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *Hash) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*h = Hash{}
		return nil
	}
	if len(text) != hex.EncodedLen(len(h)) {
		return fmt.Errorf("a SHA-256 has 64 hex digits, not %d", len(text))
	}
	_, err := hex.Decode(h[:], text)
	return err
}

// ObjectName is where the blob with this hash lives on a store.
func (h Hash) ObjectName() string {
	s := h.String()
	return Folder + s[:2] + "/" + s
}

// ParseObjectName is the reverse of ObjectName.
func ParseObjectName(name string) (Hash, bool) {
	var h Hash
	err := h.UnmarshalText([]byte(name[strings.LastIndexByte(name, '/')+1:]))
	return h, err == nil && h.ObjectName() == name
}
