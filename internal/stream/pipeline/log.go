package pipeline

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// logSize is the size at which a log is begun again. The one before is kept.
const logSize = 1 << 20

// logbook is a pipeline's log. A full disk does not stop the work that it describes.
type logbook struct {
	path string
	mu   sync.Mutex
}

func logIn(dir string) *logbook { return &logbook{path: filepath.Join(dir, "log")} }

// write is a stage.Log.
func (l *logbook) write(stage string, text []byte) {
	var lines []byte
	now := time.Now().UTC().Format(time.RFC3339)
	for line := range bytes.Lines(text) {
		lines = fmt.Appendf(lines, "%s %s: %s\n", now, stage, bytes.TrimSuffix(line, []byte("\n")))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if info, err := os.Stat(l.path); err == nil && info.Size() > logSize {
		_ = os.Rename(l.path, l.path+".old")
	}
	if file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		_, _ = file.Write(lines)
		_ = file.Close()
	}
}

// note adds what gems has to say about a stage.
func (l *logbook) note(stage, text string) { l.write(stage+" (gems)", []byte(text)) }

func (l *logbook) read() string {
	old, _ := os.ReadFile(l.path + ".old")
	current, _ := os.ReadFile(l.path)
	all := slices.Concat(old, current)
	return string(all[max(len(all)-logSize, 0):])
}
