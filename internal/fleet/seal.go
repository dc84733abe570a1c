package fleet

import (
	"cmp"
	"fmt"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/store/crypt"
	"github.com/gems-archive/gems/metadb"
)

// A seal says how a pool or a store is encoded: crypt.Plain, or its key's
// fingerprint. A marker cannot, since a blank server or disk has none, and would
// take whichever key is in the file.

// sealName is where the seal of a store with this id is kept. Members have their pool's.
func sealName(c config.Store, id string) string {
	if c.Pool != "" {
		return c.Pool + "/"
	}
	return id
}

// SealOf is the seal that a store would get as it is configured now.
func SealOf(c config.Store, archive string) (string, error) {
	if c.KeyFile == "" {
		return crypt.Plain, nil
	}
	return crypt.Fingerprint(c.KeyFile, archive)
}

// Seal records the seal of a store, or of its pool. A plain store needs none.
func Seal(tx *metadb.Tx, c config.Store, id, seal string) {
	if seal == "" || seal == crypt.Plain && c.Pool == "" {
		return
	}
	tx.ChangeFacts(func(f *metadb.Facts) {
		if f.Seals == nil {
			f.Seals = map[string]string{}
		}
		f.Seals[sealName(c, id)] = seal
	})
}

// Sealed is the seal on record for a store or its pool, or else empty.
func (v *View) Sealed(c config.Store) string {
	m, _ := v.Named(c.Name)
	return v.seals[sealName(c, m.Marker)]
}

// CheckSeal returns SealOf, unless that is not the seal on record for the store,
// for its pool, or for another that has the same key file.
func (v *View) CheckSeal(c config.Store, archive string) (string, error) {
	held := v.Sealed(c)
	if err := encodingChanged(c, held); err != nil {
		return "", err
	}
	seal, err := SealOf(c, archive)
	switch {
	case err != nil || seal == held || seal == crypt.Plain:
		return seal, err
	case held != "":
		return "", fmt.Errorf("%s is not the key that it was encrypted with; put that key there, %s", c.KeyFile, wayOut(c))
	}
	others := append([]config.Store{}, v.Config.Stores...)
	for _, pool := range v.Config.Pools {
		others = append(others, pool.Member)
	}
	for _, other := range others {
		if held := v.Sealed(other); other.KeyFile == c.KeyFile && held != "" && held != crypt.Plain && held != seal {
			return "", fmt.Errorf("%s is not the key that %s was encrypted with; put that key there, or name another key_file", c.KeyFile, cmp.Or(other.Pool, other.Name))
		}
	}
	return seal, nil
}

// encodingChanged is the part of CheckSeal that reads no file.
func encodingChanged(c config.Store, held string) error {
	switch {
	case held == "" || (held == crypt.Plain) == (c.KeyFile == ""):
		return nil
	case held == crypt.Plain:
		return fmt.Errorf("it was begun without encryption; remove encrypt, %s", wayOut(c))
	}
	return fmt.Errorf("it is encrypted, and the configuration no longer says so; put `encrypt: {key_file: FILE}` back, %s", wayOut(c))
}

func wayOut(c config.Store) string {
	if c.Pool != "" {
		return "or to change that, add a pool with another name and path, and drain and forget the members of " + c.Pool
	}
	return fmt.Sprintf("or start afresh on a blank disk with `gemsctl store forget %s` and `gemsctl init`", c.Name)
}
