package e2e

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/client"
)

const listenOnLoopback = "listen: 127.0.0.1:0\n"

var loggedListen = regexp.MustCompile(`"listen":"([^"]+)"`)

// served is an archive whose gemsd listens on a port.
type served struct {
	*lab
	daemon *process
	url    string
}

func (l *lab) serveRemotely() served {
	daemon := l.serve()
	return served{l, daemon, "https://" + loggedListen.FindStringSubmatch(daemon.text())[1]}
}

// visitor is a user on another machine: it has a token, and no configuration.
type visitor struct {
	*lab
	url    string
	issued client.IssuedToken
	web    *http.Client
}

func (s served) visitor(name, flags string) visitor {
	v := visitor{lab: new(*s.lab), url: s.url, issued: ask[client.IssuedToken](s.lab, 0, "token add "+name+" "+flags)}
	v.config, v.env = "absent.yaml", []string{"GEMS_SERVER=" + s.url, "GEMS_TOKEN=" + v.issued.Secret}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(v.issued.Certificate))
	v.web = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	s.Cleanup(v.web.CloseIdleConnections)
	return v
}

// fetch makes a plain request, as curl would, and checks its status.
func (v visitor) fetch(status int, line string, body []byte) []byte {
	v.Helper()
	method, path, _ := strings.Cut(line, " ")
	req, err := http.NewRequest(method, v.url+path, bytes.NewReader(body))
	v.must(err)
	if v.issued.Secret != "" {
		req.Header.Set("Authorization", "Bearer "+v.issued.Secret)
	}
	resp, err := v.web.Do(req)
	v.must(err)
	defer func() { _ = resp.Body.Close() }()
	reply, err := io.ReadAll(resp.Body)
	v.must(err)
	v.expect(resp.StatusCode == status, line+" to give "+http.StatusText(status), resp.Status, string(reply[:min(len(reply), 500)]))
	return reply
}

func (v visitor) post(status int, method string, req any) []byte {
	v.Helper()
	body, err := json.Marshal(req)
	v.must(err)
	return v.fetch(status, "POST /v1/"+method, body)
}

func (v visitor) dial() *client.Remote {
	remote, err := client.DialTLS(client.TLSOptions{Server: v.url, Token: v.issued.Secret})
	v.must(err)
	return remote
}
