package node

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/store"
)

// signEvery is how often a call that is getting on says so.
const signEvery = 500 * time.Millisecond

// Handler answers the calls of a Store from a local one. Whoever mounts it decides who may call.
func Handler(local store.Store) http.Handler {
	mux := http.NewServeMux()
	for pattern, do := range map[string]func(*request) error{
		"POST prepare": func(r *request) error { return r.local.Prepare(r.Context()) },
		"PUT object":   (*request).put, "GET object": (*request).read,
		"DELETE object": func(r *request) error { return r.local.Delete(r.Context(), r.name) },
		"GET stat":      (*request).stat, "GET list": (*request).list, "GET space": (*request).space, "GET hash": (*request).hash,
	} {
		mux.HandleFunc(strings.Replace(pattern, " ", " "+Prefix, 1), func(w http.ResponseWriter, r *http.Request) {
			if err := do(&request{Request: r, w: w, local: local, name: r.URL.Query().Get("name"), signed: time.Now()}); err != nil {
				writeError(w, err)
			}
		})
	}
	return mux
}

// request is one call. Its methods return an error only before they have answered.
type request struct {
	*http.Request
	w      http.ResponseWriter
	local  store.Store
	name   string
	signed time.Time
}

// tick shows progress to a caller that sees no bytes move.
func (r *request) tick(int) error {
	if time.Since(r.signed) > signEvery {
		r.signed = time.Now()
		r.w.WriteHeader(http.StatusProcessing)
	}
	return nil
}

func (r *request) reply(value any) error {
	_ = json.MarshalWrite(r.w, value) // the caller has gone
	return nil
}

func (r *request) put() error {
	if r.ContentLength < 0 || r.ContentLength > maxBody {
		return fmt.Errorf("%q: %w: it is larger than any blob", r.name, store.ErrRefused)
	}
	buffer := blob.NewBuffer(int(r.ContentLength))
	defer buffer.Release()
	for rest := buffer.Data; len(rest) > 0; _ = r.tick(0) {
		n, err := r.Body.Read(rest)
		if rest = rest[n:]; err != nil && len(rest) > 0 {
			return fmt.Errorf("receive %q: %w", r.name, err)
		}
	}
	return r.local.Put(r.Context(), r.name, store.Body{Data: buffer.Data, Tick: r.tick})
}

func (r *request) read() error {
	query := r.URL.Query()
	offset, badOffset := strconv.ParseUint(query.Get("offset"), 10, 63)
	length, badLength := strconv.ParseUint(query.Get("length"), 10, 31)
	if err := cmp.Or(badOffset, badLength); err != nil || length > maxBody {
		return fmt.Errorf("read %q: the range is negative, or larger than any blob", r.name)
	}
	buffer := blob.NewBuffer(int(length))
	defer buffer.Release()
	n, err := r.local.Read(r.Context(), r.name, int64(offset), buffer.Data, r.tick)
	if err != nil {
		return err
	}
	r.w.Header().Set("Content-Type", "application/octet-stream")
	r.w.Header().Set("Content-Length", strconv.Itoa(n))
	_, _ = r.w.Write(buffer.Data[:n]) // the caller notices a short body
	return nil
}

func (r *request) stat() error {
	found, err := r.local.Stat(r.Context(), r.name)
	if err != nil {
		return err
	}
	return r.reply(object{Size: found.Size, Modified: found.Modified.UnixNano()})
}

func (r *request) space() error {
	room, err := r.local.Space(r.Context())
	if err != nil {
		return err
	}
	return r.reply(space{Total: room.Total, Free: room.Free, Files: room.Files, FreeFiles: room.FreeFiles})
}

func (r *request) list() error {
	out := bufio.NewWriterSize(r.w, maxLine)
	write := func(l line) error {
		if err := json.MarshalWrite(out, l); err != nil {
			return err
		}
		_, err := io.WriteString(out, "\n")
		// A slow disk's listing must not look stalled while it fills the buffer.
		if err == nil && time.Since(r.signed) > signEvery {
			r.signed = time.Now()
			err = cmp.Or(out.Flush(), http.NewResponseController(r.w).Flush())
		}
		return err
	}
	var last line
	if err := r.local.List(r.Context(), r.name, func(o store.Object) error {
		return write(line{Object: &object{Name: []byte(o.Name), Size: o.Size, Modified: o.Modified.UnixNano()}})
	}); err != nil {
		last.Error = strings.ToValidUTF8(err.Error(), "?")
	}
	_ = cmp.Or(write(last), out.Flush()) // the caller notices that the last line is missing
	return nil
}

// hash reads a blob in one piece, which is what keeps the page cache out of it.
func (r *request) hash() error {
	found, err := r.local.Stat(r.Context(), r.name)
	if err != nil {
		return err
	}
	buffer := blob.NewBuffer(int(min(found.Size, maxBody)))
	defer buffer.Release()
	into, sum := buffer.Data[:len(buffer.Data)+1], sha256.New()
	for offset, n := int64(0), len(into); n == len(into); offset += int64(n) {
		if n, err = r.local.Read(r.Context(), r.name, offset, into, r.tick); err != nil {
			return err
		}
		sum.Write(into[:n])
	}
	return r.reply(sum.Sum(nil))
}
