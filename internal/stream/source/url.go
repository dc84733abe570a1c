package source

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/version"
)

const (
	maxRedirects = 5
	maxValidator = 1 << 10
)

var errOversized = errors.New("the body is over the limit")

// URL is an address whose body is an event each time that it changes.
type URL struct {
	Once          bool
	Poll, Timeout time.Duration
	address       *url.URL
}

type urlCheckpoint struct {
	ETag     client.Path `json:"etag,omitzero"`
	Modified string      `json:"modified,omitzero"`
	Body     client.Hash `json:"body"`
	// Partial is set while only some of the body's records are published.
	Partial *progress `json:"partial,omitzero"`
}

// At returns the source for an address. Any part of that but the host may be a secret, so no message repeats it.
func (u URL) At(address string) (URL, error) {
	var err error
	if u.address, err = url.Parse(strings.TrimSpace(address)); err != nil || u.address.Hostname() == "" || u.address.Scheme != "http" && u.address.Scheme != "https" {
		return u, client.Errorf(client.CodeUsage, "the URL is not valid; write one such as https://buoy.example.org/latest, with any special character of a password percent-encoded")
	}
	if u.address.User == nil && strings.Contains(address, "@") && strings.Contains(u.address.Host, ":") {
		return u, client.Errorf(client.CodeUsage, "the URL has a port and then an @, which may be a password with a special character; percent-encode that, or write the @ as %%40")
	}
	return u, nil
}

// Identity implements Source. It outlasts a change of password.
func (u URL) Identity() (kind, digest string) {
	return "url", Digest(u.address.Scheme + "://" + strings.ToLower(u.address.Host) + u.address.RequestURI())
}

// Run implements Source.
func (u URL) Run(ctx context.Context, out *Output) error {
	var state urlCheckpoint
	if err := DecodeCheckpoint(out.Resumed().Checkpoint, &state); err != nil {
		return err
	}
	// Unlike the default transport, this one asks no proxy.
	web := &http.Client{Transport: &http.Transport{ForceAttemptHTTP2: true}, CheckRedirect: stayOnHost}
	defer web.CloseIdleConnections()
	var trouble Outage
	oversized := false
	for ticks := time.Tick(u.Poll); ; {
		body, next, err := u.fetch(ctx, web, state, out.MaxRecord)
		wasOversized := oversized
		switch oversized = errors.Is(err, errOversized); {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case oversized && !wasOversized:
			out.Refuse(Refusal{Reason: fmt.Sprintf("the body from %s is over the limit of %d bytes; raise --max-record", u.address.Host, out.MaxRecord)})
		case oversized:
		case err != nil && u.Once:
			return fmt.Errorf("read the URL on %s: %w", u.address.Host, err)
		default:
			trouble.Report(out, "the URL on "+u.address.Host, err)
		}
		if err == nil {
			if err := publishBody(ctx, out, body, state, next); err != nil {
				return err
			}
			state = next
		}
		if u.Once {
			return nil
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticks:
		}
	}
}

func publishBody(ctx context.Context, out *Output, body []byte, last, next urlCheckpoint) error {
	// Even a checkpoint alone costs a sync, and some servers change their tags at every request.
	if next.Body == last.Body && (last.Partial == nil || next.Partial != nil) {
		return nil
	}
	if out.Format == client.FormatBytes {
		return out.SendAt(out.Sending, EncodeCheckpoint(next), client.Record{Data: body, Landmark: true})
	}
	s := &splitter{
		out:        out,
		checkpoint: func(at progress) string { return EncodeCheckpoint(urlCheckpoint{Body: next.Body, Partial: &at}) },
		finished:   func() string { return EncodeCheckpoint(next) },
	}
	if next.Body == last.Body {
		s.at = *last.Partial
	}
	return s.drain(ctx, io.NewSectionReader(bytes.NewReader(body), 0, int64(len(body))))
}

// fetch returns last itself if the server has nothing new.
func (u URL) fetch(ctx context.Context, web *http.Client, last urlCheckpoint, limit int) (body []byte, next urlCheckpoint, err error) {
	ctx, cancel := context.WithTimeout(ctx, u.Timeout)
	defer cancel()
	defer func() { err = u.explain(err) }()
	resp, err := web.Do(u.request(ctx, last))
	if err != nil {
		return nil, last, err
	}
	defer func() { _ = resp.Body.Close() }()
	switch code := resp.StatusCode; {
	case code == http.StatusNotModified || code == http.StatusNoContent:
		return nil, last, nil
	case code/100 == 3:
		return nil, last, errors.New("it redirects to another server, or in a circle; name the final address yourself")
	case code != http.StatusOK && code != http.StatusNonAuthoritativeInfo:
		return nil, last, fmt.Errorf("the server answers %d %s", code, http.StatusText(code))
	case resp.ContentLength > int64(limit):
		return nil, last, errOversized
	}
	if body, err = io.ReadAll(io.LimitReader(resp.Body, int64(limit)+1)); err != nil {
		return nil, last, err
	}
	if len(body) > limit {
		return nil, last, errOversized
	}
	next.Body = sha256.Sum256(body)
	if tag := resp.Header.Get("ETag"); len(tag) <= maxValidator {
		next.ETag = client.Path(tag)
	}
	// A time in whole seconds would hide a second change within the same one.
	modified, badModified := http.ParseTime(resp.Header.Get("Last-Modified"))
	if now, badNow := http.ParseTime(resp.Header.Get("Date")); cmp.Or(badModified, badNow) == nil && now.After(modified) {
		next.Modified = modified.UTC().Format(http.TimeFormat)
	}
	return body, next, nil
}

func (u URL) request(ctx context.Context, last urlCheckpoint) *http.Request {
	bare := *u.address
	bare.User = nil
	req := &http.Request{Method: http.MethodGet, URL: &bare, Header: http.Header{"User-Agent": {"gems/" + version.String()}}}
	if user := u.address.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	if last.ETag != "" {
		req.Header.Set("If-None-Match", string(last.ETag))
	}
	if last.Modified != "" {
		req.Header.Set("If-Modified-Since", last.Modified)
	}
	return req.WithContext(ctx)
}

// explain drops the URL from an error, and whatever it quotes of the server's answer, which may repeat that.
func (u URL) explain(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	switch {
	case err == nil || errors.Is(err, errOversized):
		return err
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("no whole answer came within %v", u.Timeout)
	}
	cause, _, _ := strings.Cut(err.Error(), ` "`)
	return errors.New(cause)
}

// stayOnHost follows a redirect on the same server, or from its port 80 to its port 443.
func stayOnHost(next *http.Request, via []*http.Request) error {
	from, to := via[len(via)-1].URL, next.URL
	secured := to.Scheme == "https" && to.Port() == ""
	if len(via) > maxRedirects || !strings.EqualFold(to.Host, from.Host) || to.Scheme != from.Scheme && !secured {
		return http.ErrUseLastResponse
	}
	return nil
}
