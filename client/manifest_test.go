package client

import (
	"crypto/md5"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/tooltest"
)

func oddNames() map[string]string {
	return map[string]string{
		"plain": "1", "sub/two words": "2", `back\slash`: "3", "new\nline": "4", "Icon\r": "5", "*star": "6", " lead": "7",
		"a (1) = b": "8", "100%25": "9", "caf\u00e9": "10", "cafe\u0301": "11", "-": "12", "empty": "", "large": seededBytes(1, largeSize),
	}
}

func md5Line(content, name string) string {
	return fmt.Sprintf("%x  %s\n", md5.Sum([]byte(content)), name)
}

func listed(t *testing.T, text string) UploadOptions {
	t.Helper()
	return UploadOptions{Manifests: []string{filepath.Join(writeTree(t, map[string]string{"list": text}), "list")}}
}

func TestPutReadsWhatCoreutilsWrite(t *testing.T) {
	tree := oddNames()
	tree["latin\xe9"] = "13"
	src := writeTree(t, tree)
	for _, command := range []string{
		"find . -type f -exec md5sum {} +",
		"find . -type f -exec sha256sum --binary {} +",
		"find . -type f -exec sha256sum --tag {} +",
		`find "$PWD" -type f -exec sha512sum {} +`,
		`here=${PWD##*/}; cd ..; find "$here" -type f -exec sha1sum {} +`,
	} {
		report := newMemoryArchive().upload(t, src, listed(t, tooltest.Run(t, src, "sh", "-c", command)))
		wantNamed(t, command, report.Failed)
		wantEqual(t, command, [2]int64{report.Files, report.Manifest.Listed}, [2]int64{int64(len(tree)), int64(len(tree))})
	}
}

func TestPutReadsListsAsPeopleSaveThem(t *testing.T) {
	src := writeTree(t, map[string]string{"sub/caf\u00e9": "a", "b": "b"})
	clean := md5Line("a", "sub/caf\u00e9") + md5Line("b", "b")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"UTF-16": wide, "BOM": "\ufeff" + clean, "comments": "# made on Monday\n\n" + clean + clean,
		"CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "CR": strings.ReplaceAll(clean, "\n", "\r"), "blanks": strings.ReplaceAll(clean, "\n", " \n"),
		"tabs": strings.ReplaceAll(clean, "  ", "\t"), "one space": strings.ReplaceAll(clean, "  ", " "),
		"Windows": strings.ReplaceAll(clean, "/", `\`), "macOS": strings.ReplaceAll(clean, "\u00e9", "e\u0301"),
		"another host": strings.ReplaceAll(clean, "  ", "  /no/such/run/"),
		"OpenSSL":      fmt.Sprintf("MD5(b)= %X\nSHA2-256(sub/caf\u00e9)= %s", md5.Sum([]byte("b")), blob.Sum([]byte("a"))),
	} {
		report := newMemoryArchive().upload(t, src, listed(t, text))
		wantNamed(t, name, report.Failed)
		wantEqual(t, name, report.Files, 2)
	}
}

func TestPutStoresOnlyWhatItsListVouchesFor(t *testing.T) {
	large := seededBytes(2, largeSize)
	src := writeTree(t, map[string]string{
		"good": "good", "bad": "bAd", "cut": "", "large": large[1:] + "x", "link": "->good", "stray": "?", "stray-link": "->good", "tmp/x": "x",
		"MD5SUMS": md5Line("good", "good") + md5Line("bad", "bad") + md5Line("cut", "cut") + md5Line(large, "large") + md5Line("good", "link") +
			md5Line("gone", "gone") + md5Line("y", "tmp/y") + md5Line("z", "../elsewhere"),
	})
	opts := UploadOptions{Manifests: []string{src + "/MD5SUMS"}, Exclude: []string{"tmp/"}}
	for _, run := range []string{"dry", "real", "held without a check"} {
		a := newMemoryArchive()
		if run == "held without a check" {
			a.upload(t, src, UploadOptions{})
		}
		opts.DryRun = run == "dry"
		report := a.upload(t, src, opts)
		wantNamed(t, run, report.Failed, "p/bad", "p/cut", "p/gone", "p/large", "p/link", "p/stray")
		wantEqual(t, run, fmt.Sprint(report.Files, *report.Manifest), fmt.Sprint(3, ManifestReport{Listed: 7, Matched: 1, Mismatched: 3, Missing: 1, Unread: 2, Unlisted: 1, Exempt: 2, Outside: 1}))
		if run == "real" {
			wantEqual(t, "stored", fmt.Sprint(a.paths()), "[p p/MD5SUMS p/good p/stray-link]")
		}
	}
	opts.StoreUnlisted = true
	report := newMemoryArchive().upload(t, src, opts)
	wantNamed(t, "failed", report.Failed, "p/bad", "p/cut", "p/gone", "p/large", "p/link")
	wantNamed(t, "unchecked", report.Manifest.Unchecked, "p/stray")
}

func TestPutChecksTheBytesThatItSends(t *testing.T) {
	src, a := writeTree(t, map[string]string{"f": "new"}), newMemoryArchive()
	a.keep(FileInfo{Path: "p/f", Kind: KindFile}, []byte("old"))
	opts, offers := listed(t, md5Line("new", "f")), 0
	opts.Replace = true
	// By the second offer the file has been hashed, and found to agree.
	a.onOffer = func() error {
		if offers++; offers == 2 {
			return os.WriteFile(src+"/f", []byte("bad"), 0o644)
		}
		return nil
	}
	wantNamed(t, "failed", a.upload(t, src, opts).Failed, "p/f")
	wantEqual(t, "held", a.files["p/f"].SHA256, blob.Sum([]byte("old")))
}

func TestPutOfOneFileChecksOnlyThat(t *testing.T) {
	src := writeTree(t, map[string]string{"a.fq": "a", "b.fq": "B", "b.fq.md5": md5Line("b", "-"), "all": md5Line("a", "a.fq") + md5Line("c", "c.fq")})
	wantNamed(t, "a", newMemoryArchive().upload(t, src+"/a.fq", UploadOptions{Manifests: []string{src + "/all"}}).Failed)
	wantEqual(t, "b", newMemoryArchive().upload(t, src+"/b.fq", UploadOptions{Manifests: []string{src + "/b.fq.md5"}}).Manifest.Mismatched, 1)
}

func TestPutRefusesABadListBeforeStoring(t *testing.T) {
	src, good := writeTree(t, map[string]string{"a": "a"}), md5Line("a", "a")
	for text, cause := range map[string]string{
		"# nothing\n":                       "no checksums",
		good + "name,size\n":                "line 2",
		good + good[1:]:                     "31 digits",
		good + good[:32]:                    "no name",
		good + md5Line("b", "./a"):          "another checksum",
		"BLAKE2b (a) = " + good[:32]:        "BLAKE2b",
		"SHA256 (a) = " + good[:32]:         "length",
		md5Line("a", "other"):               "none of the files",
		strings.Repeat("\x00", maxListLine): "line 1",
	} {
		a := newMemoryArchive()
		if _, err := Upload(t.Context(), a, src, listed(t, text)); CodeOf(err) != CodeUsage || !strings.Contains(err.Error(), cause) || a.puts > 0 {
			t.Errorf("%.80q: got %v, want %q", text, err, cause)
		}
	}
}

func TestEveryNameSurvivesItsLine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := "x" + rapid.StringOf(rapid.SampledFrom([]rune("\\nr\n\r%250AD *()=\t"))).Draw(t, "name")
		sum := blob.Sum([]byte(name))
		_, line, _ := scanAnyLines([]byte(sumLine(sum, Path(name))), true)
		if got, c, err := parseListLine(string(line)); err != nil || got != name || c.sum != string(sum[:]) {
			t.Fatalf("%q gave %q, %v", line, got, err)
		}
		_, line, _ = scanAnyLines([]byte(bagLine(sum, Path(name))), true)
		if got, _, err := parseListLine(string(line)); err != nil || bagUnescaper.Replace(got) != name {
			t.Fatalf("%q gave %q, %v", line, got, err)
		}
	})
}
