// Package disk has the calls on local file systems that several layers make.
package disk

import (
	"errors"
	"os"
)

// Sync makes a file's content, or a folder's names, durable.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
