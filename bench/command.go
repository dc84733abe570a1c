//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gems-archive/gems/internal/tooltest"
)

// command prepares a program with a home of its own and none of the user's
// settings, so that it finds no credentials, proxy or configuration but ours.
func command(ctx context.Context, home string, env []string, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = home
	cmd.Env = append([]string{"HOME=" + home, "TMPDIR=" + home, "PATH=" + os.Getenv("PATH"), "AWS_EC2_METADATA_DISABLED=true"}, env...)
	cmd.SysProcAttr = tooltest.DieWithParent()
	return cmd
}

// output runs cmd and returns what it printed. It must exit with one of the
// given codes, or with 0 if none is given.
func output(cmd *exec.Cmd, codes ...int) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		return nil, err
	}
	if len(codes) == 0 {
		codes = []int{0}
	}
	if !slices.Contains(codes, cmd.ProcessState.ExitCode()) {
		said := stderr.Bytes()
		if len(said) == 0 {
			said = stdout.Bytes()
		}
		return nil, fmt.Errorf("%s %s: %v, expected %v: %s",
			filepath.Base(cmd.Path), strings.Join(cmd.Args[1:], " "), cmd.ProcessState, codes, tail(said))
	}
	return stdout.Bytes(), nil
}

// run is output for a command whose words do not matter.
func run(cmd *exec.Cmd) error {
	_, err := output(cmd)
	return err
}

func tail(text []byte) []byte { return bytes.TrimSpace(text[max(len(text)-1000, 0):]) }

func goTool(ctx context.Context, args ...string) (string, error) {
	out, err := output(exec.CommandContext(ctx, "go", args...))
	return strings.TrimSpace(string(out)), err
}

// expect fails unless a count is what it should be.
func expect[N int | int64](what string, got, want N) error {
	if got != want {
		return fmt.Errorf("%s is %d, not %d", what, got, want)
	}
	return nil
}
