package e2e

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
)

func TestStreamsOverPlainHTTP(t *testing.T) {
	s := newLab(t, listenOnLoopback, "a", "b").serveRemotely()
	ann, reader := s.visitor("ann", "--rights write --path ann"), s.visitor("reader", "--rights read")
	post := func(status int, query, body string) (reply struct {
		Records int64 `json:"records"`
		End     int64 `json:"end"`
	}) {
		s.must(json.Unmarshal(ann.fetch(status, "POST /v1/streams/ann/"+query, []byte(body)), &reply))
		return reply
	}
	const body = "\ufeff{\"T\":1}\r\n{\"T\":2}\r\n"
	s.expect(post(200, "s?format=json&publisher=one", body).Records == 2, "two records")
	again := post(200, "s?publisher=one", body)
	s.expect(again.Records == 0 && again.End == 2, "a repeat to add nothing", again)
	s.expect(post(409, "s", "oops\n{\"T\":3}").End == 3, "the stream to go on after a bad record")
	s.expect(post(200, "b?format=bytes", strings.Repeat("x", 1<<20)).Records == 1, "a body of bytes to be one record")

	lines := strings.Split(string(reader.fetch(200, "GET /v1/streams/ann/s?from=1&where=T!=2", nil)), "\n")
	s.expect(len(lines) == 2 && strings.HasPrefix(lines[0], `{"position":2,`) && strings.HasSuffix(lines[0], `"record":{"T":3}}`), "the third record", lines)
	reader.fetch(403, "POST /v1/streams/ann/s", []byte("{}"))
	ann.fetch(403, "GET /v1/streams/bob/s", nil)
	ann.fetch(404, "GET /v1/streams/ann/none", nil)
	ann.fetch(400, "GET /v1/streams/ann/s?from=soon", nil)
	ann.fetch(400, "GET /v1/streams/ann/s?where=T>1&where=T<3", nil)
}
