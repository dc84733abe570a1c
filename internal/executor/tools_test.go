//go:build linux

package executor

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

func staticBusybox(t *testing.T) string {
	path, err := exec.LookPath("busybox")
	if err == nil {
		file, err := elf.Open(path)
		must(t, err)
		defer func() { must(t, file.Close()) }()
		if file.Section(".interp") == nil {
			return read(t, path)
		}
	}
	t.Skip("there is no static busybox on PATH; install busybox-static")
	return ""
}

// assembleRoot copies the host's sh and cat, with their loader and libraries.
func assembleRoot(t *testing.T, root string) {
	listed, err := exec.Command("ldd", "/bin/sh", "/bin/cat").Output()
	must(t, err)
	for _, path := range regexp.MustCompile(`/[^\s:]+`).FindAllString(string(listed), -1) {
		write(t, root+path, read(t, path), 0o755)
	}
	write(t, root+"/etc/name", "own", 0o644)
	write(t, root+"/usr/bin/sim", "#!/bin/sh\ncat /etc/name\n", 0o755)
}

func TestSingleExecutableAsTools(t *testing.T) {
	busybox, e := staticBusybox(t), New(Options{})
	job := func(sealed bool, command ...string) Job {
		job := newJob(t, command...)
		job.Tools, job.Sealed = "tools/busybox", sealed
		write(t, Work(job.Dir)+"/tools/busybox", busybox, 0o600)
		return job
	}
	for _, name := range []string{"busybox", "./busybox", "tools/busybox", "./tools/busybox", "/tools/busybox"} {
		expect(t, succeed(t, e, job(true, name, "ls", "/")), "dev\ngems\nproc\nsys\ntmp\n")
	}
	expect(t, succeed(t, e, job(false, "sh", "-c", "busybox echo both")), "both\n")
	fail(t, e, job(false, "rm", "-f", "tools/busybox"), "busy")
	fail(t, e, job(true, "sh", "-c", "true"), "no host program")
	fail(t, e, job(true, "/bin/true"), "no host program")
	fail(t, e, job(true, "busybox", "sh", "-c", "/usr/bin/env"), "no host program")
}

func TestSealedToolsGetNoHostLoader(t *testing.T) {
	job := newJob(t, "sim", "hello")
	job.Tools = "sim"
	write(t, Work(job.Dir)+"/sim", read(t, "/bin/echo"), 0o755)
	expect(t, succeed(t, New(Options{}), job), "hello\n")
	job.Sealed = true
	fail(t, New(Options{}), job, "/ld-")
}

func TestFolderAsTools(t *testing.T) {
	e, job := New(Options{}), newJob(t, "date")
	job.Tools, job.Program = "env", "/bin/date"
	write(t, Work(job.Dir)+"/env/bin/date", "#!/bin/sh\necho own\n", 0o700)
	expect(t, succeed(t, e, job), "own\n")
	job.Sealed = true
	fail(t, e, job, "/bin/sh")
	write(t, Work(job.Dir)+"/env/bin/sh", staticBusybox(t), 0o700)
	expect(t, succeed(t, e, job), "own\n")
}

func TestRootFileSystemReplacesTheHost(t *testing.T) {
	for _, sealed := range []bool{false, true} {
		e, job := New(Options{}), newJob(t, "sim")
		job.Tools, job.Sealed = "root", sealed
		assembleRoot(t, Work(job.Dir)+"/root")
		expect(t, succeed(t, e, job), "own")
		job.Command = []string{"sh", "-c", "ls"}
		fail(t, e, job, "not found")
		job.Command = []string{"sh", "-c", "echo > /etc/name"}
		fail(t, e, job, "Read-only")
	}
}

// tarOf packs names and contents. A content of "->X" makes a link to X.
func tarOf(t *testing.T, folder string, pairs ...string) string {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	if folder != "" {
		must(t, w.AddFS(os.DirFS(folder)))
	}
	for i := 0; i < len(pairs); i += 2 {
		if target, ok := strings.CutPrefix(pairs[i+1], "->"); ok {
			must(t, w.WriteHeader(&tar.Header{Name: pairs[i], Typeflag: tar.TypeSymlink, Linkname: target}))
			continue
		}
		must(t, w.WriteHeader(&tar.Header{Name: pairs[i], Mode: 0o755, Size: int64(len(pairs[i+1]))}))
		_, err := io.WriteString(w, pairs[i+1])
		must(t, err)
	}
	must(t, w.Close())
	return packed.String()
}

func gzipped(t *testing.T, content string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := io.WriteString(w, content)
	must(t, err)
	must(t, w.Close())
	return packed.String()
}

func imageJob(t *testing.T, image string, command ...string) Job {
	job := newJob(t, command...)
	job.Tools, job.Sealed = "image", true
	write(t, Work(job.Dir)+"/image", image, 0o600)
	return job
}

func TestImages(t *testing.T) {
	e, root := New(Options{}), filepath.Join(t.TempDir(), "root")
	assembleRoot(t, root)
	plain := tarOf(t, root)
	for _, image := range []string{plain, gzipped(t, plain), string(zstd.EncodeTo(nil, []byte(plain))), tarOf(t, filepath.Dir(root))} {
		expect(t, succeed(t, e, imageJob(t, image, "sim")), "own")
	}

	blobs := []string{
		"blobs/sha256/a", gzipped(t, tarOf(t, root, "d/gone", "", "d/kept", "", "o/old", "", "link", "->/d")),
		"blobs/sha256/b", tarOf(t, "", "d/.wh.gone", "", "o/new", "", "o/.wh..wh..opq", "", "link/added", "", "app/show", "#!/bin/sh\necho $V /d/* /o/*\n"),
		"blobs/sha256/c", `{"config":{"Env":["PATH=/app","V=1"]}}`,
	}
	for _, index := range [][]string{
		{"manifest.json", `[{"Config":"blobs/sha256/c","Layers":["blobs/sha256/a","blobs/sha256/b"]}]`},
		{
			"oci-layout", "{}",
			"index.json", `{"manifests":[{"digest":"sha256:x","platform":{"architecture":"unknown"}},{"digest":"sha256:m","platform":{"architecture":"` + runtime.GOARCH + `"}}]}`,
			"blobs/sha256/m", `{"config":{"digest":"sha256:c"},"layers":[{"digest":"sha256:a"},{"digest":"sha256:b"}]}`,
		},
	} {
		expect(t, succeed(t, e, imageJob(t, tarOf(t, "", append(index, blobs...)...), "show")), "1 /d/added /d/kept /o/new\n")
	}
}

func TestPackedEnvironmentKeepsTheHost(t *testing.T) {
	job := imageJob(t, tarOf(t, "", "conda-meta/history", "", "bin/sim", "#!/bin/sh\nbasename $0\n"), "sim")
	job.Sealed = false
	expect(t, succeed(t, New(Options{}), job), "sim\n")
	job.Sealed = true
	fail(t, New(Options{}), job, "no host program")
}

func TestBadImagesAreRefusedAndStayInside(t *testing.T) {
	e, outside := New(Options{}), t.TempDir()
	secret := write(t, t.TempDir()+"/layer", tarOf(t, "", "f", "secret"), 0o644)
	for image, want := range map[string]string{
		"#!/usr/bin/env run-singularity\n\x00SIF_MAGIC": "apptainer build",
		"PK\x03\x04": "not a Linux program",
		gzipped(t, tarOf(t, "", "f", "content"))[:30]:                                                 "cannot unpack",
		tarOf(t, "", "../../f", "x"):                                                                  "leads out",
		tarOf(t, "", "l", "->l", "l/f", "x"):                                                          "too many levels",
		tarOf(t, "", "l", "->"+outside, "l/f", "x"):                                                   "not found",
		tarOf(t, "", "l", "->../../../../../../../.."+outside, "l/f", "x"):                            "not found",
		tarOf(t, "", "l", "->"+secret, "c", "{}", "manifest.json", `[{"Config":"c","Layers":["l"]}]`): "escapes",
	} {
		fail(t, e, imageJob(t, image, "sim"), want)
	}
	if exists(outside + "/f") {
		t.Error("an image wrote outside its folder")
	}
}
