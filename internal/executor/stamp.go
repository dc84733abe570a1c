package executor

import (
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// packageRecords change whenever a package manager or ldconfig runs.
var packageRecords = []string{
	"/etc/ld.so.cache", "/etc/alternatives", "/var/lib/dpkg/status", "/var/lib/rpm/rpmdb.sqlite", "/var/lib/rpm/Packages",
	"/usr/lib/sysimage/rpm/rpmdb.sqlite", "/lib/apk/db/installed", "/var/lib/pacman/local",
}

// installPlaces are the parts of a prefix that gain or lose a name when
// something is installed in it.
var installPlaces = []string{"bin", "sbin", "lib", "lib64", "lib/*-linux-gnu", "lib/python*/*-packages", "lib/R/*library", "conda-meta"}

// HostStamp is a cheap digest that changes when host programs or libraries are
// installed, upgraded or removed. It reads times and sizes, not contents.
func (e *Executor) HostStamp() string {
	prefixes, _ := filepath.Glob("/opt/*")
	prefixes = slices.Concat([]string{"/usr", "/usr/local"}, prefixes, e.opts.Programs)
	paths := slices.Concat(packageRecords, systemPath)
	for _, prefix := range prefixes {
		for _, place := range installPlaces {
			found, _ := filepath.Glob(filepath.Join(prefix, place))
			paths = append(paths, found...)
		}
	}
	// Programs put there by hand are often overwritten in place.
	h := newHost(e.opts.Programs, e.opts.Hidden)
	for _, folder := range h.path()[:len(h.programs)+2] {
		children, _ := os.ReadDir(folder)
		for _, child := range children {
			paths = append(paths, filepath.Join(folder, child.Name()))
		}
	}
	digest := sha256.New()
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && !withinAny(path, h.hidden) {
			_, _ = fmt.Fprintf(digest, "%q %d %d\n", path, info.Size(), info.ModTime().UnixNano())
		}
	}
	return hex.EncodeToString(digest.Sum(nil))
}

// ProgramStamp is a digest of the contents of the host programs that the
// command names. It changes if one is edited or removed.
func (e *Executor) ProgramStamp(command []string, program string) string {
	s := stamper{host: newHost(e.opts.Programs, e.opts.Hidden), seen: map[string]bool{}}
	if len(command) > 0 {
		if chosen := s.host.chosen(command[0], program); isExecutable(chosen) {
			s.add(chosen)
		} else {
			s.addWord(command[0])
		}
		isScript := false
		for _, argument := range command[1:] {
			if isScript || slices.Contains(wrappers, filepath.Base(command[0])) {
				s.addWords(argument)
			} else if filepath.IsAbs(argument) {
				s.addWord(argument)
			}
			isScript = strings.HasSuffix(command[0], "sh") && strings.HasPrefix(argument, "-") && strings.Contains(argument, "c")
		}
	}
	digest := sha256.Sum256([]byte(strings.Join(s.lines, "\n")))
	return hex.EncodeToString(digest[:])
}

// wrappers run the program that their arguments name.
var wrappers = []string{"env", "nice", "nohup", "stdbuf", "time", "timeout", "xargs"}

type stamper struct {
	host  host
	seen  map[string]bool
	lines []string
}

func (s *stamper) addWords(script string) {
	for _, word := range strings.FieldsFunc(script, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(";|&()<>`'\"={}", r) }) {
		s.addWord(word)
	}
}

// addWord adds the file that word names, if a command could reach one.
func (s *stamper) addWord(word string) {
	for _, path := range lookIn(s.host.path(), word) {
		resolved, err := filepath.EvalSymlinks(path)
		if err == nil && withinAny(resolved, s.host.folders) && (path == word || isExecutable(path)) {
			s.add(path)
			return
		}
	}
}

func (s *stamper) add(path string) {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil || s.seen[resolved] || withinAny(resolved, s.host.hidden) {
		return
	}
	s.seen[resolved] = true
	if info, err := os.Stat(resolved); err != nil || !info.Mode().IsRegular() {
		return
	}
	file, err := os.Open(resolved)
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }()
	digest := sha256.New()
	if _, err := io.Copy(digest, file); err == nil {
		s.lines = append(s.lines, hex.EncodeToString(digest.Sum(nil)))
		s.addWords(shebang(file))
	}
}

// shebang is what follows #! on a script's first line.
func shebang(file io.ReaderAt) string {
	var start [256]byte
	n, _ := file.ReadAt(start[:], 0)
	line, _, _ := bytes.Cut(start[:n], []byte("\n"))
	if rest, ok := bytes.CutPrefix(line, []byte("#!")); ok {
		return strings.Trim(string(rest), " \t")
	}
	return ""
}

// interpreterOf names what the kernel needs to start a script or a dynamic program.
func interpreterOf(path string) string {
	const unknown = "its interpreter"
	file, err := os.Open(path)
	if err != nil {
		return unknown
	}
	defer func() { _ = file.Close() }()
	if line := shebang(file); line != "" {
		return line
	}
	program, err := elf.NewFile(file)
	if err != nil {
		return unknown
	}
	for _, segment := range program.Progs {
		if segment.Type == elf.PT_INTERP {
			loader, _ := io.ReadAll(io.LimitReader(segment.Open(), 256))
			return strings.TrimRight(string(loader), "\x00")
		}
	}
	return unknown
}
