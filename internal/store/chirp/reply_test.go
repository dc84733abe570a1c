package chirp

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gems-archive/gems/internal/store"
)

const statLine = "1 2 33152 1 0 0 0 3 4096 8 9 9 9\n"

// scripted is a connection to a server that says these bytes, whatever it is asked.
func scripted(said []byte) *conn {
	return &conn{replies: newReplies(bytes.NewReader(said)), out: bufio.NewWriter(io.Discard)}
}

func FuzzReplies(f *testing.F) {
	for _, seed := range []string{
		"0\n" + statLine + "3\nabc", "0\n" + statLine + "9999\nabc", "0\n" + statLine + "1\na1\nb0\n", "-3\n-12\n", "-9223372036854775808\n",
		"0\n61267 4096 25 24 24 16 3\n", "0\n1 9223372036854775807 9223372036854775807 0 -1 0 0\n", "20\n" + strings.Repeat("x", 20),
		"a\n" + statLine + "b\nc\n" + statLine + "\n", "../a\n" + statLine, "no\nyes\nyes\nyes\naddress\n127.0.0.1\n", strings.Repeat("1", 2*maxLine),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, said []byte) {
		if file, err := scripted(said).stat(); file.size < 0 || file.size > maxBytes || err != nil && err.Error() == "" {
			t.Errorf("stat gave %+v, %v", file, err)
		}
		if disk, _ := scripted(said).statfs(); disk.Free < 0 || disk.Free > disk.Total || disk.Total > maxBytes {
			t.Errorf("statfs gave %+v", disk)
		}
		into := make([]byte, 20)
		if scripted(said).digest(into) == nil && !bytes.Contains(said, into) {
			t.Errorf("the digest %x was never sent", into)
		}
		if n, _ := scripted(said).read(t.Context(), "/a", 0, into[:8:8], store.NoTick); n < 0 || n > min(8, len(said)) {
			t.Errorf("read gave %d bytes", n)
		}
		if subject, _ := scripted(said).login("", []string{methodHostname, methodAddress}); len(subject) > maxEntryName {
			t.Errorf("the subject has %d bytes", len(subject))
		}
		for listing := scripted(said); ; {
			name, _, _ := listing.entry()
			if name == "" {
				break
			}
			if len(name) > maxEntryName || strings.Contains(name, "/") {
				t.Errorf("%q was listed", name)
			}
		}
	})
}

func TestUnixChallengeTouchesNoOtherFile(t *testing.T) {
	folder := t.TempDir()
	existing := filepath.Join(folder, "challenge.1")
	if err := os.WriteFile(existing, []byte("kept"), 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]bool{existing: false, filepath.Join(folder, "profile"): false, filepath.Join(folder, "challenge.2"): true} {
		if met, err := scripted([]byte(path + "\nyes\n")).meetChallenge(); met != want || err != nil {
			t.Errorf("%s: met is %t, %v", path, met, err)
		}
	}
	left, _ := os.ReadDir(folder)
	if text, _ := os.ReadFile(existing); len(left) != 1 || string(text) != "kept" {
		t.Fatalf("the folder holds %v, and the file %q", left, text)
	}
}
