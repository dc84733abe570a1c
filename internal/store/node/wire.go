package node

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"time"
	"unicode"

	"github.com/gems-archive/gems/internal/store"
)

// Prefix starts the path of every call. The verb follows it, and names travel in the query.
const Prefix = "/store/"

const (
	// kindHeader names the kind of a failure, whose text is the body.
	kindHeader = "Gems-Error"
	// maxBody is well above the largest blob, encrypted.
	maxBody = 128 << 20
	// maxLine bounds an answer that is not data, and each line of a listing.
	maxLine = 32 << 10
	// step is how many bytes move between ticks.
	step = 256 << 10
)

// kinds are the errors that keep their meaning across the wire.
var kinds = map[string]error{
	"not-found": store.ErrNotFound, "unreadable": store.ErrUnreadable, "no-room": store.ErrNoRoom, "refused": store.ErrRefused,
}

// object is a store.Object, whose name need not be UTF-8.
type object struct {
	Name     []byte `json:"name"`
	Size     int64  `json:"size"`
	Modified int64  `json:"modified_nanoseconds"`
}

func (o object) described() store.Object {
	return store.Object{Name: string(o.Name), Size: o.Size, Modified: time.Unix(0, o.Modified)}
}

// line is one line of a listing. The last has no object, so that a listing that was cut short shows.
type line struct {
	Object *object `json:"object,omitzero"`
	Error  string  `json:"error,omitzero"`
}

type space struct {
	Total     int64 `json:"total"`
	Free      int64 `json:"free"`
	Files     int64 `json:"files"`
	FreeFiles int64 `json:"free_files"`
}

func writeError(w http.ResponseWriter, err error) {
	for name, kind := range kinds {
		if errors.Is(err, kind) {
			w.Header().Set(kindHeader, name)
		}
	}
	http.Error(w, err.Error(), http.StatusConflict)
}

// said is a node's own account of a failure.
type said struct {
	node, text string
	kind       error
}

func (s said) Unwrap() error { return s.kind }

// Error keeps a node's words from passing for more than one line of text.
func (s said) Error() string {
	return "node " + s.node + ": " + strings.Join(strings.FieldsFunc(s.text, func(r rune) bool { return !unicode.IsPrint(r) }), " ")
}

func readError(node string, response *http.Response) error {
	text, _ := io.ReadAll(io.LimitReader(response.Body, 2000))
	return said{node: node, text: string(text), kind: kinds[response.Header.Get(kindHeader)]}
}
