// Package configs holds the example configuration and the systemd unit.
package configs

import _ "embed" // for go:embed

// Unit is gemsd.service, which `gemsctl service install` fits to a configuration.
//
//go:embed gemsd.service
var Unit string
