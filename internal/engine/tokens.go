package engine

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/wire"
	"github.com/gems-archive/gems/metadb"
)

const maxTokens = 10_000

var errTokensReadOnly = errors.New("the archive was opened only for reading")

// AddToken implements client.Service.
func (e *Engine) AddToken(ctx context.Context, req client.AddTokenRequest) (issued client.IssuedToken, err error) {
	if e.mode == Read {
		return issued, errTokensReadOnly
	}
	if err := req.Validate(); err != nil {
		return issued, err
	}
	cfg, now, pin := e.Config(ctx), e.archive.Now().UTC(), ""
	if !req.Expires.IsZero() && !req.Expires.After(now) {
		return issued, client.Errorf(client.CodeUsage, "the token would have expired already; give a time to come")
	}
	for _, path := range req.Paths {
		if !strings.Contains(string(path), ",") {
			continue
		}
		if _, err := e.List(ctx, client.ListRequest{Path: path, Limit: 1}); client.CodeOf(err) == client.CodeNotFound {
			return issued, client.Errorf(client.CodeUsage, "the archive has nothing at %q, which is taken as one path; repeat --path for several, or store it first if the comma is part of its name", path)
		}
	}
	if cfg.Listen.CertFile == "" {
		own, err := ownCertificate(cfg)
		if err != nil {
			return issued, err
		}
		pin, issued.Certificate = wire.Pin(own.Leaf), string(encodeCertificate(own.Leaf.Raw))
	}
	secret := wire.NewToken(pin)
	token := client.Token{ID: secret.ID, Name: req.Name, Grant: req.Grant, Added: now.Truncate(time.Second), AddedBy: client.Caller(ctx), Expires: req.Expires}
	hash := secret.Hash()
	var refusal error
	err = e.archive.DB.Update(ctx, func(tx *metadb.Tx) {
		if other, taken := tx.TokenNamed(req.Name); taken {
			refusal = client.Errorf(client.CodeUsage, "there is a token named %s already; revoke it first, or choose another name", other.Name)
		} else if tx.CountTokens() >= maxTokens {
			refusal = client.Errorf(client.CodeUsage, "there are %d tokens, which is the limit; revoke some", maxTokens)
		} else {
			tx.AddToken(metadb.Token{Token: token, Hash: hash[:]})
			tx.Log(metadb.Event{Event: client.Event{Actor: token.AddedBy, Action: "issued", Reason: describeToken(token)}})
		}
	})
	if err = cmp.Or(err, refusal); err != nil {
		return client.IssuedToken{}, err
	}
	issued.Token, issued.Secret, issued.Listen = token, secret.Reveal(), cfg.Listen.Address
	return issued, nil
}

func describeToken(t client.Token) string {
	rights, paths, until := string(t.Rights), "the whole archive", "it is revoked"
	if t.Run {
		rights += " and run"
	}
	if len(t.Paths) > 0 {
		paths = strings.Trim(fmt.Sprintf("%q", t.Paths), "[]")
	}
	if !t.Expires.IsZero() {
		until = t.Expires.UTC().Format(time.RFC3339)
	}
	return fmt.Sprintf("token %s, with %s rights to %s, until %s", t.Name, rights, paths, until)
}

// Tokens implements client.Service.
func (e *Engine) Tokens(ctx context.Context) ([]client.Token, error) {
	stored, err := metadb.Get(ctx, e.archive.DB, (*metadb.Reader).Tokens)
	tokens := []client.Token{}
	for _, t := range stored {
		tokens = append(tokens, t.Token)
	}
	return tokens, err
}

// RevokeToken implements client.Service. It needs no store, so that it works whatever else is wrong.
func (e *Engine) RevokeToken(ctx context.Context, req client.RevokeTokenRequest) (client.Token, error) {
	if e.mode == Read {
		return client.Token{}, errTokensReadOnly
	}
	var token metadb.Token
	found := false
	err := e.archive.DB.Update(ctx, func(tx *metadb.Tx) {
		// Whoever finds a token lying about knows its secret, but not its name.
		if secret, whole := wire.ParseToken(req.Name); whole {
			req.Name = secret.String()
			token, found = tx.Token(secret.ID)
		} else {
			token, found = tx.TokenNamed(req.Name)
		}
		if found && !req.DryRun {
			tx.RemoveToken(token.ID)
			tx.Log(metadb.Event{Event: client.Event{Actor: client.Caller(ctx), Action: "revoked", Reason: "token " + token.Name}})
		}
	})
	if err == nil && !found {
		err = client.Errorf(client.CodeNotFound, "there is no token named %.64q; `gemsctl token ls` lists them", req.Name)
	}
	return token.Token, err
}

// FindToken returns the token that a secret belongs to, even if it has expired.
func (e *Engine) FindToken(ctx context.Context, secret wire.Token) (client.Token, bool, error) {
	var stored metadb.Token
	err := e.archive.DB.View(ctx, func(r *metadb.Reader) { stored, _ = r.Token(secret.ID) })
	if hash := secret.Hash(); subtle.ConstantTimeCompare(hash[:], stored.Hash) != 1 {
		return client.Token{}, false, err
	}
	return stored.Token, true, err
}
