package mesh

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"github.com/gems-archive/gems/internal/transfer"
)

const (
	tokenPrefix = "gemsjoin_"
	secretSize  = 24
	checkSize   = 3
)

// ErrBadToken says that a token is unknown, used or expired, but not which.
var ErrBadToken = errors.New("the token is unknown, used or expired; get a new one with `gemsctl node add`")

// Token lets one node join. It also tells the node whom to trust.
type Token struct {
	// Address and Key are the control host's.
	Address string
	Key     []byte
	Secret  []byte
}

// NewToken returns a token with a fresh secret.
func NewToken(address string, key []byte) Token {
	secret := make([]byte, secretSize)
	_, _ = rand.Read(secret) // never fails
	return Token{Address: address, Key: key, Secret: secret}
}

// HashSecret is all that the control host keeps of a token.
func HashSecret(secret []byte) []byte {
	sum := sha256.Sum256(secret)
	return sum[:]
}

// Text is the token as one word.
func (t Token) Text() string {
	body := slices.Concat(t.Key, t.Secret, []byte(t.Address))
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(append(body, HashSecret(body)[:checkSize]...))
}

// ParseToken undoes Text. A token that was cut short or mistyped is refused, since it might name another host.
func ParseToken(text string) (Token, error) {
	const fixed = ed25519.PublicKeySize + secretSize
	text, prefixed := strings.CutPrefix(strings.Join(strings.Fields(strings.TrimPrefix(text, "\uFEFF")), ""), tokenPrefix)
	raw, err := base64.RawURLEncoding.DecodeString(text)
	end := len(raw) - checkSize
	if !prefixed || err != nil || end <= fixed || !slices.Equal(raw[end:], HashSecret(raw[:end])[:checkSize]) {
		return Token{}, errors.New("this is not a whole join token; copy the word that starts with " + tokenPrefix + " from `gemsctl node add`")
	}
	return Token{Key: raw[:ed25519.PublicKeySize], Secret: raw[ed25519.PublicKeySize:fixed], Address: string(raw[fixed:end])}, nil
}

// Registry is what the control host's hub needs of the catalog and the stores.
type Registry interface {
	// Admit spends a token and puts its node on the roster, or fails with ErrBadToken.
	Admit(ctx context.Context, secret, key []byte, address string) (Peer, error)
	// Locate records where a node listens now.
	Locate(ctx context.Context, node Name, address string) error
	// Stores returns the stores that answer.
	Stores(ctx context.Context) ([]Reached, error)
}

// Reached is a Reach with the way to it.
type Reached struct {
	Reach
	Link *transfer.Link
}
