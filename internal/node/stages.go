package node

import (
	"errors"
	"net/http"
	"path/filepath"
	"slices"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/executor"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/stream/stage"
)

// stageHandler runs the stages that gemsd has signed, if the node's owner allows any.
func (n *Node) stageHandler() http.Handler {
	cfg := n.config
	hidden := []string{cfg.StateDir, cfg.Folder, cfg.Socket, cfg.NATSCredentials}
	for _, s := range cfg.Stores {
		if hidden = append(hidden, s.KeyFile, s.IdentityFile); s.Kind == config.KindDir {
			hidden = append(hidden, s.URL)
		}
	}
	confined := executor.New(executor.Options{Hidden: slices.DeleteFunc(hidden, func(path string) bool { return path == "" })})
	var server http.Handler
	err := errors.New("its owner has not set stages in its " + config.NodeFile)
	if cfg.Stages > 0 {
		server, err = stage.NewServer(confined, filepath.Join(cfg.StateDir, "stages"), cfg.Stages, n.openOrder)
	}
	if err != nil {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, err.Error(), http.StatusForbidden) })
	}
	return server
}

func (n *Node) openOrder(signed []byte) (stage.Order, error) {
	order, err := mesh.Open[stage.Order](n.trust.Roster, mesh.Controller, signed)
	switch {
	case err != nil:
		return order, err
	case order.Host != n.config.Name:
		return order, errors.New("the order is for another node")
	case n.trust.Now().After(order.Expires):
		return order, mesh.ErrExpired
	}
	return order, nil
}
