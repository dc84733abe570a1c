package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/store/crypt"
	"github.com/gems-archive/gems/internal/tooltest"
)

const encrypted = ", encrypt: {key_file: key}"

func (l *lab) makeKey(name string) {
	text, err := crypt.NewKey()
	l.must(err)
	l.write(name, text)
}

// encryptedLab starts an archive whose user has made a key.
func encryptedLab(t *testing.T, settings string, stores ...string) *lab {
	l := emptyLab(t)
	l.makeKey("key")
	l.configure(settings, stores...)
	l.run(0, "init")
	return l
}

// onlyBlob is the file of the one blob on a store.
func (l *lab) onlyBlob(store string) string {
	l.Helper()
	blobs := l.files(store + "/blobs")
	l.expect(len(blobs) == 1, "one blob on "+store, blobs)
	return blobs[0]
}

func TestNothingDependsOnANewKeyUntilItIsSaved(t *testing.T) {
	l := emptyLab(t)
	l.run(2, "init a b --key-file keys/k --key-saved").says("keys/k.unsaved", "init --key-saved").omits("AGE-SECRET")
	key := l.read("keys/k.unsaved")
	l.run(2, "init")
	l.expect(len(l.files("a", "b", "keys/k")) == 0, "no store to be marked")
	l.run(0, "init --key-saved")
	info, err := os.Stat(l.path("keys/k"))
	l.must(err)
	l.expect(bytes.Equal(l.read("keys/k"), key) && info.Mode() == 0o600 && !l.exists("keys/k.unsaved"), "that key, in private", info.Mode())
	l.expect(len(l.grep(`"encoding":"encrypted"`, "a", "b")) == 2, "two encrypted stores")

	// A lost key is not replaced, even if its stores look blank or the catalog is gone.
	l.remove("keys/k")
	l.unplug("a")
	l.unplug("b")
	l.run(anyExit, "init --key-saved")
	l.replug("a")
	l.replug("b")
	l.remove(".local")
	l.run(2, "init --key-saved").says("holds an archive already")
	l.expect(len(l.files("keys")) == 0, "no new key", l.files("keys"))
}

func TestEncryptedStoresHideRepairAndRecover(t *testing.T) {
	l := encryptedLab(t, noTrash, "a", "x"+encrypted, "y"+encrypted)
	l.write("src/telling-name", []byte("telling content"))
	l.fill(segmented, "src/large")
	l.run(0, "put src p")
	hash := l.extents("p/large")[0].Blob.String()
	for _, text := range []string{"telling", hash, "AGE-SECRET"} {
		l.noTrace(text, "x", "y")
		l.expect(!strings.Contains(strings.Join(l.files("x", "y"), " "), text), "names that reveal nothing", l.files("x"))
	}
	l.noTrace("AGE-SECRET", "a", "gems.state")
	l.sound()

	for _, lost := range [][]string{{"a/blobs", "x/blobs"}, {"x/blobs", "y/blobs"}} {
		l.remove(lost...)
		l.run(3, "audit")
		l.run(0, "repair")
		l.sound()
	}

	l.write("x/tmp/left.gems-part", []byte("abandoned"))
	l.must(os.Chtimes(l.path("x/tmp/left.gems-part"), time.Time{}, time.Now().AddDate(0, -1, 0)))
	l.run(0, "gc")
	l.expect(!l.exists("x/tmp/left.gems-part"), "the leftover to be cleared")

	l.remove("gems.yaml", "gems.state", "a")
	l.rename("key", "saved")
	l.makeKey("other")
	l.run(1, "recover x").says("--key-file")
	l.run(1, "recover x --key-file other").says("is not the key")
	l.run(anyExit, "recover x --key-file saved")
	l.heldBy("p/large", "x", "y")
	l.returns("p", "src")
	l.finds(3, "audit --verify --store y", client.Findings{})
}

func TestKeyTroubleMakesAStoreUnreachable(t *testing.T) {
	bothWays(t, "", []string{"a", "b"}, func(l *lab, _ bool) {
		l.makeKey("key")
		good := []string{"a", "b", "x" + encrypted}
		l.configure("", good...)
		l.run(0, "init")
		l.stock(kB, "f")
		key := l.read("key")
		for reason, spoil := range map[string]func(){
			"is missing":      func() { l.remove("key") },
			"is not the key":  func() { l.makeKey("key") },
			"it is encrypted": func() { l.configure("", "a", "b", "x") },
		} {
			spoil()
			got := ask[client.AuditReport](l, 3, "audit --verify")
			l.expect(got.Unreachable > 0 && got.Corrupt+got.Missing+got.Unknown == 0, "only unreachable copies", reason, got)
			l.run(3, "status").says(reason)
			before := l.files("x")
			l.returns("f", "f")
			l.run(anyExit, "gc")
			l.expect(slices.Equal(l.files("x"), before), "the store to be left alone", l.files("x"))
			l.write("key", key)
			l.configure("", good...)
			l.sound()
		}
		l.configure("", "a"+encrypted, "b", "x"+encrypted)
		l.run(3, "audit")
		l.run(3, "status").says("plain store")
	})
}

func TestDamagedCiphertextIsCorruptAndItsIntactFilesComeBack(t *testing.T) {
	l := encryptedLab(t, "", "x"+encrypted, "y"+encrypted)
	l.fill(100*kB, "src/one", "src/two")
	l.run(0, "put src p")
	pack := l.onlyBlob("x")
	for _, offset := range []int64{30, 5000, int64(len(l.read(pack))) - 1} {
		l.rot(pack, offset)
		l.finds(3, "audit --verify", client.Findings{Corrupt: 1})
		l.run(0, "repair")
		l.sound()
	}

	l.rot(pack, 5000)
	l.rot(l.onlyBlob("y"), 6000)
	l.run(anyExit, "audit --verify")
	l.run(0, "repair")
	l.sound()
	l.returns("p", "src")

	// The two files share a chunk, in which the first is damaged on every copy.
	l.rot(pack, 90*kB)
	l.rot(l.onlyBlob("y"), 90*kB)
	l.run(4, "get p/one out")
	l.returns("p/two", "src/two")
	l.run(4, "get p all")
	l.same("src/two", "all/two")
}

func TestOwnerOfAnEncryptedStoreCannotAddToTheJournal(t *testing.T) {
	l := encryptedLab(t, twoCopies, "a", "x"+encrypted)
	l.stock(kB, "real")
	l.copyFolder("x", "earlier")
	l.stock(kB, "planted")
	l.remove("x", "gems.yaml", "gems.state")
	l.rename("earlier", "x")
	l.rename("a", "plain")
	for _, name := range l.files("plain/journal", "plain/blobs") {
		l.write("x"+strings.TrimPrefix(name, "plain"), l.read(name))
	}
	l.run(anyExit, "recover x --key-file key")
	l.lists("ls", "real")
	got := ask[client.AuditReport](l, anyExit, "audit --store x")
	l.expect(got.Unknown == int64(len(l.files("plain/journal", "plain/blobs"))), "the planted files to be unknown", got)
}

// The scripts are taken from the manual, so that the manual stays right.
func TestFilesComeBackWithTheStockAge(t *testing.T) {
	for _, program := range []string{"age", "age-keygen", "jq"} {
		tooltest.Require(t, program)
	}
	l := emptyLab(t)
	l.must(exec.CommandContext(t.Context(), "age-keygen", "-o", l.path("key")).Run())
	l.configure("", "a", "x"+encrypted)
	l.run(0, "init")
	l.fill(kB, "src/small")
	l.fill(segmented, "src/large")
	l.run(0, "put src p")
	for _, page := range []string{"encryption", "format"} {
		manual, err := os.ReadFile("../docs/" + page + ".md")
		l.must(err)
		_, script, _ := strings.Cut(string(manual), "```sh\n")
		script, _, _ = strings.Cut(script, "```")
		shell := exec.CommandContext(t.Context(), "sh", "-ec", script)
		shell.Env = append(os.Environ(), "KEY="+l.path("key"), "ENCRYPTED="+l.path("x"), "STORE="+l.path("plain"), "OUT="+l.path("out"))
		said, err := shell.CombinedOutput()
		l.expect(err == nil && len(said) == 0, "the script to succeed in silence", page, err, string(said))
	}
	for _, name := range []string{"small", "large"} {
		l.expect(bytes.Equal(l.read("src/"+name), l.read("out/p/"+name)), "equal bytes", name)
	}
}
