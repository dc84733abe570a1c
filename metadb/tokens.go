package metadb

import (
	"maps"
	"slices"

	"github.com/gems-archive/gems/client"
)

// Token is a token with the hash of its secret.
type Token struct {
	client.Token
	Hash []byte
}

func (r *Reader) tokens(where string, args ...any) (tokens []Token) {
	var hash []byte
	var details string
	r.each(`SELECT hash, details FROM tokens WHERE `+where+` ORDER BY name`, args, func() {
		tokens = append(tokens, Token{decode[client.Token](r, details), hash})
	}, &hash, &details)
	return tokens
}

// Tokens lists the tokens by name.
func (r *Reader) Tokens() []Token { return r.tokens(`1`) }

// Token finds a token by its id.
func (r *Reader) Token(id string) (Token, bool) { return firstOf(r.tokens(`id = ?`, id)) }

// TokenNamed finds a token by its name, in any letter case.
func (r *Reader) TokenNamed(name string) (Token, bool) { return firstOf(r.tokens(`name = ?`, name)) }

// CountTokens counts the tokens, expired ones included.
func (r *Reader) CountTokens() int { return scalar[int](r, `SELECT count(*) FROM tokens`) }

// AddToken records a token.
func (tx *Tx) AddToken(t Token) {
	tx.exec(`INSERT INTO tokens VALUES (?, ?, ?, ?)`, t.ID, t.Name, t.Hash, tx.encode(t.Token))
}

// RemoveToken forgets a token.
func (tx *Tx) RemoveToken(id string) { tx.exec(`DELETE FROM tokens WHERE id = ?`, id) }

// KeysUnder is Keys for what lies at or below some paths.
func (r *Reader) KeysUnder(paths []client.Path, limit int) []string {
	found := map[string]bool{}
	var text client.Meta
	for _, path := range paths {
		from, to := inside(path)
		r.each(`SELECT text FROM metas WHERE id IN (SELECT meta FROM files WHERE shelf < 3 AND (path = ? OR path >= ? AND path < ?))`, []any{path, from, to}, func() {
			for key := range text.All() {
				found[key] = true
			}
		}, (*string)(&text))
	}
	keys := slices.Sorted(maps.Keys(found))
	return keys[:min(len(keys), limit)]
}
