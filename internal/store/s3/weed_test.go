package s3

import (
	"testing"

	"github.com/gems-archive/gems/internal/store"
	st "github.com/gems-archive/gems/internal/store/storetest"
	"github.com/gems-archive/gems/internal/weedtest"
)

func TestOnSeaweedFS(t *testing.T) {
	t.Parallel()
	server := &realServer{Server: weedtest.Require(t)}
	t.Run("Conformance", func(t *testing.T) {
		st.Conformance(t, func(t *testing.T) store.Store { return open(t, server.options()) })
	})
	t.Run("DamageOnTheWay", server.damageOnTheWay)
	t.Run("Neighbours", server.neighbours)
	t.Run("Copying", server.copying)
}
