package mesh

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"math/big"
	"os"
	"path/filepath"
	"time"

	"github.com/gems-archive/gems/internal/config/atomicfile"
)

// KeyFile is where a host keeps its identity, in its state folder.
const KeyFile = "host.key"

// Identity is a host's private key. It never leaves the host.
type Identity struct {
	key ed25519.PrivateKey
	// The certificate only carries the key through TLS: nobody reads its names or dates.
	certificate tls.Certificate
}

// NewIdentity returns an identity that is kept nowhere.
func NewIdentity() *Identity {
	seed := make([]byte, ed25519.SeedSize)
	_, _ = rand.Read(seed) // never fails
	return identityOf(ed25519.NewKeyFromSeed(seed))
}

func identityOf(key ed25519.PrivateKey) *Identity {
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		panic(err) // the template is constant, and any Ed25519 key signs it
	}
	return &Identity{key: key, certificate: tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}}
}

// LoadIdentity reads the key in a state folder. The error is fs.ErrNotExist if there is none.
func LoadIdentity(stateDir string) (*Identity, error) {
	file := filepath.Join(stateDir, KeyFile)
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	if block, _ := pem.Decode(text); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if key, ok := parsed.(ed25519.PrivateKey); ok {
			return identityOf(key), nil
		}
	}
	return nil, fmt.Errorf("%s holds no Ed25519 key; restore it, or remove it and join the nodes again", file)
}

// EnsureIdentity is LoadIdentity, but makes the key if there is none.
func EnsureIdentity(stateDir string) (*Identity, error) {
	identity, err := LoadIdentity(stateDir)
	if !errors.Is(err, fs.ErrNotExist) {
		return identity, err
	}
	// Of two processes one wins, and both use its key.
	if err := atomicfile.Create(filepath.Join(stateDir, KeyFile), NewIdentity().text(), 0o600); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("make this host's key: %w", err)
	}
	return LoadIdentity(stateDir)
}

// Save makes this the key of a state folder, in place of any other.
func (i *Identity) Save(stateDir string) error {
	return atomicfile.Replace(filepath.Join(stateDir, KeyFile), i.text(), 0o600)
}

func (i *Identity) text() []byte {
	der, _ := x509.MarshalPKCS8PrivateKey(i.key) // fails only for other types of key
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
}

// Public returns the key by which the others know this host.
func (i *Identity) Public() []byte { return i.key.Public().(ed25519.PublicKey) }

// Format keeps the private key out of anything that is printed.
func (i *Identity) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "identity %x", i.Public()[:4]) }
