//go:build !linux

package wire

import "os"

const folderFlags = os.O_RDONLY
