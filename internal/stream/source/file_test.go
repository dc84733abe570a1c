package source

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// logRig has a file to follow.
func logRig(t *testing.T) (r *rig, path string, followed, once File) {
	path = filepath.Join(t.TempDir(), "probe.log")
	return newRig(t, asLines), path, File{Path: path, Poll: time.Millisecond}, File{Path: path, Once: true}
}

func (r *rig) copyAndTruncate(path string) {
	old, err := os.ReadFile(path)
	r.must(err)
	r.write(path+".1", string(old))
	r.must(os.Truncate(path, 0))
}

func TestAFileIsFollowedThroughRotationAndTruncation(t *testing.T) {
	r, path, followed, _ := logRig(t)
	stop := r.follow(followed)
	r.says("no such file")
	r.write(path, "a\nhal")
	r.gets("a")
	r.write(path, "f\n")
	r.gets("a", "half")

	r.must(os.Rename(path, path+".old"))
	r.write(path, "")
	r.write(path+".old", "late")
	r.write(path, "new\n")
	r.gets("a", "half", "late", "new")

	r.must(os.WriteFile(path, []byte("longer than before\n"), 0o644))
	r.gets("a", "half", "late", "new", "longer than before")
	r.says("truncated or replaced after 4 bytes")

	r.write(path+".tmp", "longer than before\nsaved by an editor\n")
	r.must(os.Rename(path+".tmp", path))
	r.gets("a", "half", "late", "new", "longer than before", "saved by an editor")
	stop()
}

func TestAFileContinuesWhateverHappenedMeanwhile(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(r *rig, path string)
		added     []string
	}{
		"nothing": {func(*rig, string) {}, nil},
		"growth":  {func(r *rig, path string) { r.write(path, "a\n") }, []string{"a"}},
		"two rotations": {func(r *rig, path string) {
			r.write(path, "a\n")
			r.must(os.Rename(path, path+".2"))
			r.write(path+".1", "head\nb\n")
			r.write(path, "head\nc\n")
		}, []string{"a", "head", "b", "head", "c"}},
		"a copy and a truncation": {func(r *rig, path string) {
			r.write(path, "a\n")
			r.copyAndTruncate(path)
			r.write(path, "b\n")
		}, []string{"a", "b"}},
		"a copy with nothing new": {func(r *rig, path string) { r.copyAndTruncate(path) }, nil},
		"another file":            {func(r *rig, path string) { r.must(os.WriteFile(path, []byte("other\n"), 0o644)) }, []string{"other"}},
	} {
		t.Run(name, func(t *testing.T) {
			r, path, _, once := logRig(t)
			r.write(path+".9", "head\nancient\n")
			r.must(os.Chtimes(path+".9", time.Time{}, time.Now().Add(-time.Hour)))
			r.write(path, "head\n")
			r.run(once)
			c.meanwhile(r, path)
			want := append([]string{"head"}, c.added...)
			r.run(once).has(want...).run(once).has(want...)
		})
	}
}

func TestAFileInUTF16ContinuesAndALastLineIsNotDoubled(t *testing.T) {
	r, path, _, once := logRig(t)
	text := utf16("é\r\nb\r\nc\r\n")
	r.write(path, text[:10])
	r.run(once).has("é", "b")
	r.write(path, text[10:])
	r.run(once).has("é", "b", "c")
}

func TestAHalfWrittenLineWaitsForItsWriter(t *testing.T) {
	r, path, _, once := logRig(t)
	writer, err := os.Create(path)
	r.must(err)
	defer func() { _ = writer.Close() }()
	r.write(path, "a\nhal")
	needLeases(t, path)
	r.run(once).has("a")
	r.write(path, "f\n")
	r.run(once).has("a", "half")
}

func needLeases(t *testing.T, openForWriting string) {
	f, err := os.Open(openForWriting)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	if !isLocal(openForWriting) || !hasWriter(f) {
		t.Skip("this file system does not tell whether a file has a writer")
	}
}

func TestAKilledFileSourceAddsNothingTwice(t *testing.T) {
	r, path, _, once := logRig(t)
	want := numbered(60_000)
	r.write(path, strings.Join(want, "\n"))
	kills := 0
	for ; r.killAfter(1, once); kills++ {
	}
	if r.has(want...); kills < 2 {
		t.Errorf("only %d kills", kills)
	}
}
