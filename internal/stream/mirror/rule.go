package mirror

import (
	"fmt"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/mesh"
)

// Barred says why a node may not see a stream's records, and is empty if it may. A node
// keeps them unencrypted, so every rule of the stream's files must allow that at its site.
func Barred(cfg *config.Config, name client.Path, node mesh.Peer) string {
	storesThere := false
	for _, s := range cfg.Stores {
		if s.Node == string(node.Name) && s.KeyFile != "" {
			return fmt.Sprintf("store %s is encrypted so that node %s sees no data", s.Name, node.Name)
		}
		storesThere = storesThere || s.Site == node.Site
	}
	for _, rule := range cfg.Rules.Below(string(name)) {
		allowed := false
		for _, s := range cfg.Stores {
			// A site with no store has said nothing, and takes what no rule restricts.
			there := s.Site == node.Site || !storesThere && len(rule.Stores) == 0
			allowed = allowed || there && rule.Allows(s.Name) && s.KeyFile == "" && s.Pool == ""
		}
		if !allowed {
			return fmt.Sprintf("rule %s allows no unencrypted store at site %s", rule.Name, node.Site)
		}
	}
	return ""
}
