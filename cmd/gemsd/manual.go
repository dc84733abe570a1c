//go:build manual

package main

import "github.com/gems-archive/gems/packaging/manual"

func init() { manual.Main(newCommand(nil)) }
