//go:build linux

package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// visitor asks gemsd's port with a token of its own. Each request has a new connection.
type visitor struct {
	client        *http.Client
	origin, token string
}

// newVisitor issues a token with these flags.
func (g *gems) newVisitor(ctx context.Context, address, name string, flags ...string) (*visitor, error) {
	issued, err := ask[struct {
		Token string `json:"token"`
	}](g.command(ctx, append([]string{"token", "add", name}, flags...)...))
	certificate, readErr := os.ReadFile(filepath.Join(g.stateDir(), "api.crt"))
	jar, jarErr := cookiejar.New(nil)
	if err := cmp.Or(err, readErr, jarErr); err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
	return &visitor{&http.Client{Timeout: time.Minute, Transport: transport, Jar: jar}, "https://" + address, issued.Token}, nil
}

// signIn starts a session of the dashboard, and lands on a page.
func (v *visitor) signIn(ctx context.Context, page string) error {
	_, err := v.send(ctx, http.MethodPost, "/login?next="+page, url.Values{"token": {v.token}})
	return err
}

func (v *visitor) get(ctx context.Context, page string) ([]byte, error) {
	return v.send(ctx, http.MethodGet, page, nil)
}

func (v *visitor) send(ctx context.Context, method, page string, form url.Values) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, v.origin+page, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+v.token)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	answer, err := v.client.Do(req)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(answer.Body)
	if answer.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", page, answer.Status, tail(body))
	}
	return body, errors.Join(err, answer.Body.Close())
}
