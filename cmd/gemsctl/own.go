package main

import (
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/store/sftp"
)

// ownPlaces lists what a put leaves out: the state folder, the directory stores and the keys.
func ownPlaces(cfg *config.Config) (places []string) {
	private := append(cfg.ServiceSecrets(), cfg.StateDir)
	for _, key := range cfg.KeyFiles() {
		private = append(private, key, key+config.UnsavedSuffix)
	}
	for _, s := range cfg.Stores {
		switch s.Kind {
		case config.KindSFTP:
			private = append(private, sftp.Options{IdentityFile: s.IdentityFile, SSHCommand: s.SSHCommand}.KeyFiles()...)
		case config.KindDir:
			// A store's links are not followed, since its mount may hang.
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
