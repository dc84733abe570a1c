package crypt

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"encoding/base32"
	"fmt"
	"path"
	"strings"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/store"
)

// foreignMark ends the listed name of a file that someone without the key put
// among gems' own, so that it is never taken for a blob, an entry or a claim.
const foreignMark = " (not written with this key)"

// nameText has one letter case, for file systems that know no more.
var nameText = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// isKeyed is false for the marker, the probe and writes in progress, which backends know by name.
func isKeyed(name string) bool {
	return strings.Contains(name, "/") && !strings.HasPrefix(name, store.TempFolder)
}

// splitTop cuts a name after its first slash.
func splitTop(name string) (top, rest string) {
	end := strings.IndexByte(name, '/') + 1
	return name[:end], name[end:]
}

// hide encrypts a name below its top folder. It is SIV: the name's MAC is also
// the cipher's nonce, so a name always hides alike and only the key can make one.
func (k *key) hide(name string) string {
	if !isKeyed(name) {
		return name
	}
	top, rest := splitTop(name)
	tag := mac(k.nameTag, name)[:aes.BlockSize]
	if top == blob.Folder {
		top += fmt.Sprintf("%02x/", tag[0])
	}
	return top + nameText.EncodeToString(append(tag, k.mask(tag, []byte(rest))...))
}

// reveal undoes hide, and reports whether this key hid the name.
func (k *key) reveal(stored string) (string, bool) {
	sealed, err := nameText.DecodeString(path.Base(stored))
	if err != nil || len(sealed) <= aes.BlockSize {
		return "", false
	}
	top, _ := splitTop(stored)
	name := top + string(k.mask(sealed[:aes.BlockSize], sealed[aes.BlockSize:]))
	return name, hmac.Equal([]byte(k.hide(name)), []byte(stored))
}

func (k *key) mask(tag, text []byte) []byte {
	cipher.NewCTR(k.nameCipher, tag).XORKeyStream(text, text)
	return text
}

// describe turns an inner object into the one that callers see.
func (k *key) describe(o store.Object) store.Object {
	name, ours := o.Name, o.Name == store.ProbeName || strings.HasSuffix(o.Name, store.TempSuffix)
	if isKeyed(o.Name) {
		name, ours = k.reveal(o.Name)
	}
	switch top, _ := splitTop(o.Name); {
	case ours:
		o.Name, o.Size, o.SHA256 = name, plainSize(o.Size), blob.Hash{}
	case top == blob.Folder || top == store.JournalFolder || top == store.ClaimsFolder:
		o.Name += foreignMark
	}
	return o
}
