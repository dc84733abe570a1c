package client

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// MaxPathLength is the longest archive path, in bytes.
const MaxPathLength = 4096

// Path names something in the archive: slash-separated, with no slash at either
// end, and empty for the root. It is bytes, never normalised.
//
// In JSON a path that is valid UTF-8 stands as it is. Any other byte becomes
// U+0000 and two hex digits, which is reversible because no path holds a NUL.
type Path string

// CleanPath turns what a user typed into a Path.
func CleanPath(typed string) (Path, error) {
	var parts []string
	for part := range strings.SplitSeq(typed, "/") {
		switch part {
		case "", ".":
		case "..":
			return "", Errorf(CodeUsage, "path %q contains \"..\"; name it from the archive's root", typed)
		default:
			parts = append(parts, part)
		}
	}
	p := Path(strings.Join(parts, "/"))
	if p == "" {
		return p, nil
	}
	return p, p.Validate()
}

// Validate checks that p is clean and names something below the root.
func (p Path) Validate() error {
	if len(p) > MaxPathLength {
		return Errorf(CodeUsage, "path %.40q… is %d bytes long and the limit is %d; use a shorter one", p, len(p), MaxPathLength)
	}
	if strings.IndexByte(string(p), 0) >= 0 {
		return Errorf(CodeUsage, "path %q contains a NUL byte", p)
	}
	for part := range strings.SplitSeq(string(p), "/") {
		if part == "" || part == "." || part == ".." {
			return Errorf(CodeUsage, "path %q has an empty, \".\" or \"..\" part", p)
		}
	}
	return nil
}

// Join appends a clean relative path.
func (p Path) Join(rel Path) Path {
	if p == "" || rel == "" {
		return p + rel
	}
	return p + "/" + rel
}

// Parent is the folder that holds p.
func (p Path) Parent() Path { return p[:max(strings.LastIndexByte(string(p), '/'), 0)] }

// Base is the last part of p.
func (p Path) Base() string { return string(p[strings.LastIndexByte(string(p), '/')+1:]) }

// Below returns p relative to folder, if p is folder or lies inside it.
func (p Path) Below(folder Path) (Path, bool) {
	if folder == "" {
		return p, true
	}
	if p == folder {
		return "", true
	}
	rel, ok := strings.CutPrefix(string(p), string(folder)+"/")
	return Path(rel), ok
}

// AppendText implements encoding.TextAppender.
func (p Path) AppendText(b []byte) ([]byte, error) {
	if utf8.ValidString(string(p)) {
		return append(b, p...), nil
	}
	for rest := string(p); rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		if r == utf8.RuneError && size == 1 {
			b = fmt.Appendf(b, "\x00%02x", rest[0])
		} else {
			b = append(b, rest[:size]...)
		}
		rest = rest[size:]
	}
	return b, nil
}

// MarshalText implements encoding.TextMarshaler.
func (p Path) MarshalText() ([]byte, error) { return p.AppendText(nil) }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Path) UnmarshalText(text []byte) error {
	plain, rest, escaped := strings.Cut(string(text), "\x00")
	if !escaped {
		*p = Path(plain)
		return nil
	}
	out := []byte(plain)
	for part := range strings.SplitSeq(rest, "\x00") {
		b, err := hex.DecodeString(part[:min(2, len(part))])
		if err != nil || len(b) != 1 {
			return errors.New("a NUL in a path must be followed by two hex digits")
		}
		out = append(append(out, b[0]), part[2:]...)
	}
	*p = Path(out)
	return nil
}
