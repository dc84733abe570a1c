//go:build !linux

package executor

import (
	"context"
	"errors"
)

var errNotLinux = errors.New("recipes run only on Linux, where they can be confined")

func launch(context.Context, plan, Job) (Result, error) { return Result{}, errNotLinux }

func serveAsLauncher() error { return errNotLinux }
