//go:build !linux

package source

import (
	"io"
	"os"
)

func widenPipe(io.Reader) {}

func isLocal(string) bool { return false }

func hasWriter(*os.File) bool { return false }
