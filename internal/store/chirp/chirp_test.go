package chirp_test

import (
	"testing"

	"github.com/gems-archive/gems/internal/chirptest"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/chirp"
	"github.com/gems-archive/gems/internal/store/storetest"
)

const root = "/lab 50%/gems"

func open(t *testing.T, address, auth string) *chirp.Store {
	t.Helper()
	s, err := chirp.New(chirp.Options{Address: address, Root: root, Auth: auth})
	storetest.Must(t, err)
	t.Cleanup(s.Close)
	return s
}

func TestConformance(t *testing.T) {
	storetest.Conformance(t, func(t *testing.T) store.Store {
		return open(t, chirptest.Require(t, chirptest.Options{}).Address, "")
	})
}
