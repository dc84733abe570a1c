package wire

import "golang.org/x/sys/unix"

// folderFlags open a folder that the user may enter but not list.
const folderFlags = unix.O_PATH | unix.O_DIRECTORY
