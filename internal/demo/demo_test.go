package demo

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sampleFolder has a file that spans several of compare's buffers, and a link.
func sampleFolder(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	succeed(t, os.WriteFile(filepath.Join(dir, "data"), make([]byte, 1<<20), 0o644))
	succeed(t, os.Symlink("data", filepath.Join(dir, "link")))
	return dir
}

func TestCompareSeesEveryDifference(t *testing.T) {
	original, err := survey(t.Context(), sampleFolder(t))
	succeed(t, err)
	for what, c := range map[string]struct {
		entry  string
		damage func(path string) error
	}{
		"a flipped bit": {"data", flipBit},
		"a longer file": {"data", func(path string) error { return os.Truncate(path, 1<<20+1) }},
		"a lost file":   {"data", os.Remove},
		"another link":  {"link", func(path string) error { return errors.Join(os.Remove(path), os.Symlink("./data", path)) }},
	} {
		restored := sampleFolder(t)
		succeed(t, original.compare(t.Context(), restored, nil))
		succeed(t, c.damage(filepath.Join(restored, c.entry)))
		if err := original.compare(t.Context(), restored, nil); err == nil {
			t.Errorf("%s went unnoticed", what)
		}
		succeed(t, original.compare(t.Context(), restored, map[client.Path]bool{archivePath.Join(client.Path(c.entry)): true}))
	}
}

func TestAChangedFolderIsNotTakenForDamage(t *testing.T) {
	for cause, change := range map[string]func(original, restored string) error{
		"did not come back": func(_, restored string) error { return flipBit(restored) },
		"or removed during": func(original, _ string) error { return os.Remove(original) },
		"was changed": func(original, _ string) error {
			return errors.Join(os.Truncate(original, 1), os.Chtimes(original, time.Time{}, time.Now().Add(time.Minute)))
		},
	} {
		restored := sampleFolder(t)
		source, err := survey(t.Context(), sampleFolder(t))
		succeed(t, err)
		succeed(t, change(filepath.Join(source.root, "data"), filepath.Join(restored, "data")))
		if err := source.compare(t.Context(), restored, nil); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func TestUnfitFoldersAreRefused(t *testing.T) {
	huge := sampleFolder(t)
	succeed(t, os.Truncate(filepath.Join(huge, "data"), maxBytes+1))
	for folder, cause := range map[string]string{
		t.TempDir():                 "no data",
		huge:                        "more than",
		filepath.Join(huge, "data"): "not a folder",
		filepath.Join(huge, "gone"): "no such file",
	} {
		_, err := Run(t.Context(), Options{Folder: folder})
		if client.CodeOf(err) != client.CodeUsage || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %q", folder, err, cause)
		}
	}
}

func TestStaysInScratchAndCleansUpAfterAFailure(t *testing.T) {
	folder, tmp := sampleFolder(t), config.ThroughLinks(t.TempDir())
	t.Setenv("TMPDIR", tmp)
	broken := errors.New("no engine")
	_, err := Run(t.Context(), Options{Folder: folder, Open: func(_ context.Context, cfg *config.Config) (Archive, error) {
		if !config.Within(cfg.StateDir, tmp) || len(cfg.Stores) != 3 || !config.Within(cfg.Stores[0].URL, tmp) {
			t.Errorf("the demo would use %+v", cfg)
		}
		return nil, broken
	}})
	if left, _ := os.ReadDir(tmp); !errors.Is(err, broken) || len(left) > 0 {
		t.Errorf("got %v, with %v left behind", err, left)
	}
}
