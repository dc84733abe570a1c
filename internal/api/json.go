package api

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"reflect"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/gems-archive/gems/client"
)

// jsonPrefix starts the URL path of every plain request.
const jsonPrefix = "/v1/"

// exchange is one plain request. Its body and its reply go through impatient.
type exchange struct {
	impatient
	ctx     context.Context
	request *http.Request
	writer  http.ResponseWriter
	// begun says that the status has been sent.
	begun bool
}

// handlePlain has answer reply to the requests that match a pattern.
func (s *server) handlePlain(pattern string, answer func(*exchange) error) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if err := s.plain(w, r, answer); err != nil {
			refuse(w, err)
		}
	})
}

// plain conducts one exchange. If it returns an error, nothing has been sent.
func (s *server) plain(w http.ResponseWriter, r *http.Request, answer func(*exchange) error) error {
	s.running.RLock()
	defer s.running.RUnlock()
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() {
		conn := http.NewResponseController(w)
		_, _ = conn.SetReadDeadline(time.Now()), conn.SetWriteDeadline(time.Now().Add(farewellWait))
	})()
	x := &exchange{impatient: impatient{r.Body, w, s.limits.Stall, cancel}, ctx: ctx, request: r, writer: w}
	log, started := s.log.With().Str("call", r.Pattern).Str("caller", client.Caller(ctx)).Logger(), time.Now()
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	err := ctx.Err()
	if err == nil {
		err = survive(log, func() error { return answer(x) })
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
		w.Header().Set("Connection", "close")
	}
	logEnd(log, started, err)
	if err != nil && x.begun {
		panic(http.ErrAbortHandler) // Only a broken connection can still tell the client.
	}
	return err
}

// Paths escape invalid UTF-8 reversibly by themselves. In any other string it becomes U+FFFD.
var replyOptions = json.JoinOptions(jsontext.AllowInvalidUTF8(true), json.Deterministic(true))

func (x *exchange) reply(status int, value any) error {
	text, err := json.Marshal(value, replyOptions)
	if err != nil {
		return err
	}
	x.writer.Header().Set("Content-Type", "application/json")
	x.writer.WriteHeader(status)
	x.begun = true
	_, err = x.Write(append(text, '\n'))
	return err
}

var (
	errTooLarge = errors.New("the request is over the size limit; send smaller batches")
	errNoLength = errors.New("the request has no Content-Length; send a file, not a pipe")
)

// Refusal sets the headers that go with an error, and returns its code and its HTTP status.
func Refusal(w http.ResponseWriter, err error) (code client.Code, status int) {
	code, status = client.CodeOf(err), http.StatusInternalServerError
	switch {
	case errors.Is(err, errTooLarge):
		code, status = client.CodeUsage, http.StatusRequestEntityTooLarge
	case errors.Is(err, errNoLength):
		code, status = client.CodeUsage, http.StatusLengthRequired
	case code == client.CodeBusy || errors.Is(err, errTooManyLogins):
		status = http.StatusTooManyRequests
		w.Header().Set("Retry-After", "6")
	case code == client.CodeUnauthorized:
		status = http.StatusUnauthorized
		w.Header().Set("WWW-Authenticate", "Bearer")
	case code == client.CodeUsage:
		status = http.StatusBadRequest
	case code == client.CodeDenied:
		status = http.StatusForbidden
	case code == client.CodeNotFound:
		status = http.StatusNotFound
	}
	return code, status
}

// refuse replies with a client.Error.
func refuse(w http.ResponseWriter, err error) {
	code, status := Refusal(w, err)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, client.Error{Code: code, Message: err.Error()}, replyOptions) // The client may have gone.
}

// routeJSON serves a method as plain JSON, and adds it to the OpenAPI document.
func routeJSON[Request, Reply any](s *server, method string, do func(context.Context, Request, client.ProgressFunc) (Reply, error)) {
	s.operations = append(s.operations, operation{method, reflect.TypeFor[Request](), reflect.TypeFor[Reply]()})
	s.handlePlain("POST "+jsonPrefix+method, func(x *exchange) error {
		var req Request
		if err := x.decode(&req, s.limits.Request); err != nil {
			return err
		}
		reply, err := do(x.ctx, req, client.NoProgress)
		if err != nil {
			return err
		}
		return x.reply(http.StatusOK, reply)
	})
}

// maxJSONValues keeps a list of {} from taking a hundred times its size in memory.
const maxJSONValues = 1 << 20

// decode takes no body for an empty request.
func (x *exchange) decode(into any, limit int) error {
	if x.request.ContentLength > int64(limit) {
		return errTooLarge
	}
	body, err := io.ReadAll(io.LimitReader(x, int64(limit)+1))
	switch {
	case err != nil:
		return err
	case len(body) > limit || bytes.Count(body, []byte(",")) > maxJSONValues:
		return errTooLarge
	case len(bytes.TrimSpace(body)) == 0:
		return nil
	}
	// A mistyped dry_run must not be ignored.
	if err := json.Unmarshal(bytes.TrimPrefix(body, []byte("\uFEFF")), into, json.RejectUnknownMembers(true)); err != nil {
		return client.Errorf(client.CodeUsage, "the request does not fit: %.300v; see %s", err, documentPath)
	}
	return nil
}
