package crypt

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"filippo.io/age"
)

const maxKeyFile = 64 << 10

// key is an age identity, and what is derived from it.
type key struct {
	identity *age.X25519Identity
	// nameTag and nameCipher hide names, and marker makes the marker's key check.
	nameTag, marker []byte
	nameCipher      cipher.Block
}

// NewKey returns the contents of a new key file. The public key is left out: no
// one needs it, and with it a store's owner could make files that age accepts.
func NewKey() ([]byte, error) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, "# The key of encrypted gems stores. Without it, nobody can read them.\n%s\n", identity), nil
}

// CheckKey says what keeps a key file from being used.
func CheckKey(file string) error {
	_, err := loadKey(file)
	return err
}

// Fingerprint tells one key from another within an archive, and reveals nothing of it.
func Fingerprint(file, archive string) (string, error) {
	k, err := loadKey(file)
	if err != nil {
		return "", err
	}
	return k.check(marker{Archive: archive}), nil
}

// loadKey never quotes the file's contents.
func loadKey(file string) (*key, error) {
	text, err := readKeyFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("its key file %s is missing; put your copy of the key back there", file)
	} else if err != nil {
		return nil, fmt.Errorf("its key cannot be read (%v); check key_file and its permissions", err)
	}
	// Editors add a byte-order mark, and pasting adds spaces.
	var lines []byte
	for line := range bytes.Lines(bytes.TrimPrefix(text, []byte("\uFEFF"))) {
		lines = append(append(lines, bytes.TrimSpace(line)...), '\n')
	}
	if identities, _ := age.ParseIdentities(bytes.NewReader(lines)); len(identities) == 1 {
		if identity, ok := identities[0].(*age.X25519Identity); ok {
			return deriveKey(identity)
		}
	}
	return nil, fmt.Errorf("its key file %s must hold exactly one AGE-SECRET-KEY-1… line, as `age-keygen` writes; put your copy of the key there", file)
}

func readKeyFile(file string) ([]byte, error) {
	// Without O_NONBLOCK, opening a FIFO would wait for a writer.
	f, err := os.OpenFile(file, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", file)
	}
	return io.ReadAll(io.LimitReader(f, maxKeyFile))
}

func deriveKey(identity *age.X25519Identity) (*key, error) {
	const size = sha256.Size
	derived, err := hkdf.Key(sha256.New, []byte(identity.String()), nil, "gems store keys 1", 3*size)
	if err != nil {
		return nil, err
	}
	k := &key{identity: identity, nameTag: derived[:size], marker: derived[2*size:]}
	k.nameCipher, err = aes.NewCipher(derived[size : 2*size])
	return k, err
}

func (k *key) equal(other *key) bool {
	return k != nil && other != nil && hmac.Equal(k.marker, other.marker)
}

func mac(key []byte, text string) []byte {
	h := hmac.New(sha256.New, key)
	h.Write([]byte(text))
	return h.Sum(nil)
}
