package wire

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"strings"
)

const (
	tokenPrefix = "gems_"
	idLength    = 12
	maxToken    = 256
	// minSecret characters hold 128 bits, and pinLength a SHA-256.
	minSecret, pinLength = 26, 43
)

// Token is a remote user's credential, written gems_ID_SECRET, or gems_ID_SECRET.PIN
// if it also says how to recognise the daemon.
type Token struct {
	ID, Pin string
	secret  string
}

// NewToken makes a token with 128 secret bits or more.
func NewToken(pin string) Token {
	return Token{ID: rand.Text()[:idLength], secret: rand.Text(), Pin: pin}
}

// ParseToken reports whether text has the form of a token.
func ParseToken(text string) (t Token, ok bool) {
	rest, ok := strings.CutPrefix(text, tokenPrefix)
	rest, t.Pin, _ = strings.Cut(rest, ".")
	t.ID, t.secret, _ = strings.Cut(rest, "_")
	odd := func(r rune) bool { return r <= ' ' || r > '~' }
	return t, ok && len(text) <= maxToken && len(t.ID) == idLength && t.secret != "" && !strings.ContainsFunc(text, odd)
}

// CutShort reports whether text is only the start of a token. One that lacks just its pin is whole.
func CutShort(text string) bool {
	t, _ := ParseToken(text)
	return strings.HasPrefix(text, tokenPrefix) && (len(t.secret) < minSecret || strings.Contains(text, ".") && len(t.Pin) < pinLength)
}

// Reveal writes the token out.
func (t Token) Reveal() string {
	return strings.TrimSuffix(tokenPrefix+t.ID+"_"+t.secret+"."+t.Pin, ".")
}

// String keeps the secret out of messages.
func (t Token) String() string { return tokenPrefix + t.ID + "_…" }

// Hash is what the catalog keeps. The secret is random, so a fast hash will do.
func (t Token) Hash() [sha256.Size]byte { return sha256.Sum256([]byte(t.ID + "_" + t.secret)) }

// Pin identifies a certificate by its public key, so that it outlives a renewal.
func Pin(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.RawSubjectPublicKeyInfo)
	return base64.RawURLEncoding.EncodeToString(sum[:])
}
