package notify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/internal/config"
)

const (
	commandLimit = 30 * time.Second
	// stderrWait is how long a child that the command left running may hold its stderr.
	stderrWait = time.Second
	keptStderr = 300
)

// withheld are kept from the command whatever the configuration says: AWS's
// credentials, and the means to speak to systemd as gemsd.
var withheld = []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "NOTIFY_SOCKET", "WATCHDOG_PID", "WATCHDOG_USEC"}

func run(ctx context.Context, cfg *config.Config, m Message) error {
	input, err := json.Marshal(m)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, commandLimit)
	defer cancel()
	var stderr head
	cmd := exec.CommandContext(ctx, cfg.Notify.Command[0], cfg.Notify.Command[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = filepath.Dir(cfg.File), bytes.NewReader(append(input, '\n')), &stderr
	cmd.Env = environment(cmd.Environ(), slices.Concat(withheld, cfg.SecretVariables()), m)
	// In a group of its own, a script's children end with it.
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, stderrWait
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	switch err := cmd.Run(); {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("it was stopped (%w); it has to end within %s", ctx.Err(), commandLimit)
	case len(stderr) > 0:
		return fmt.Errorf("%w, saying %q", err, bytes.TrimSpace(stderr))
	default:
		return fmt.Errorf("%w; check the program, which has to exit 0", err)
	}
}

func environment(inherited, hidden []string, m Message) []string {
	kept := slices.DeleteFunc(inherited, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(hidden, name)
	})
	return append(kept, "GEMS_EVENT="+string(m.Event), "GEMS_CAUSE="+m.Cause, "GEMS_TEXT="+m.Text,
		"GEMS_SINCE="+m.Since.Format(time.RFC3339), "GEMS_HOST="+m.Host, "GEMS_ARCHIVE="+m.Archive)
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), keptStderr-len(*h))]...)
	return len(p), nil
}
