package main

import (
	"github.com/gems-archive/gems/internal/config"
)

// ownPlaces lists what a put leaves out: the state folder, the directory stores and the keys.
func ownPlaces(cfg *config.Config) (places []string) {
	private := []string{cfg.StateDir, cfg.Listen.KeyFile, cfg.Nodes.NATSCredentials}
	for _, key := range cfg.KeyFiles() {
		private = append(private, key, key+config.UnsavedSuffix)
	}
	for _, s := range cfg.Stores {
		// A store's links are not followed, since its mount may hang.
		if private = append(private, s.IdentityFile); s.Kind == config.KindDir {
			places = append(places, s.URL)
		}
	}
	for _, place := range private {
		if place != "" {
			places = append(places, place, config.ThroughLinks(place))
		}
	}
	return places
}
