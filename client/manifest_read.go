package client

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxListedFiles bounds the lines of one list of checksums, which is held in memory.
	MaxListedFiles = 20_000_000
	maxListLine    = 4 * MaxPathLength

	bagDeclaration = "bagit.txt"
	bagPayload     = "data"
)

// checksumList is one file of checksums.
type checksumList struct {
	// file is as the user named it, and folder is where it really lies.
	file, folder string
	inBag        bool
	lines        []listLine
}

type listLine struct {
	name string
	checksum
	number int
}

// bagListAlgorithm returns what follows manifest- in the name of one of a bag's lists.
func bagListAlgorithm(name string) (algorithm string, isList bool) {
	name, isText := strings.CutSuffix(name, ".txt")
	algorithm, isList = strings.CutPrefix(strings.TrimPrefix(name, "tag"), "manifest-")
	return algorithm, isText && isList
}

func isBag(folder string) bool {
	_, err := os.Stat(filepath.Join(folder, bagDeclaration))
	return err == nil
}

// findLists returns the list that was named, or all those of the bag that it is or belongs to.
func findLists(named string) ([]*checksumList, error) {
	info, err := os.Stat(named)
	if err != nil {
		return nil, Errorf(CodeUsage, "cannot read the list %q: %v; check the name", named, errors.Unwrap(err))
	}
	folder := named
	if !info.IsDir() {
		folder = filepath.Dir(named)
		name := filepath.Base(named)
		if _, isList := bagListAlgorithm(name); !isList && name != bagDeclaration || !isBag(folder) {
			return []*checksumList{{file: named, folder: realFolder(folder), inBag: isList}}, nil
		}
	} else if !isBag(folder) {
		return nil, Errorf(CodeUsage, "%q is a folder with no %s; name a list of checksums, or a BagIt bag", named, bagDeclaration)
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	var lists []*checksumList
	var coversPayload bool
	for _, entry := range entries {
		algorithm, isList := bagListAlgorithm(entry.Name())
		if _, known := algorithmNamed(algorithm); isList && known {
			lists = append(lists, &checksumList{file: filepath.Join(folder, entry.Name()), folder: realFolder(folder), inBag: true})
			coversPayload = coversPayload || strings.HasPrefix(entry.Name(), "manifest-")
		}
	}
	if !coversPayload {
		return nil, Errorf(CodeUsage, "the bag %q has no manifest in %s; ask its sender for one", folder, listAlgorithmNames)
	}
	return lists, nil
}

// realFolder is absolute and, where that can be found out, free of links.
func realFolder(folder string) string {
	if absolute, err := filepath.Abs(folder); err == nil {
		folder = absolute
	}
	if resolved, err := filepath.EvalSymlinks(folder); err == nil {
		return resolved
	}
	return folder
}

// read refuses the whole list for one bad line, since that may have been a file's only check.
func (l *checksumList) read(ctx context.Context) error {
	f, err := os.Open(l.file)
	if err != nil {
		return Errorf(CodeUsage, "cannot read the list %q: %v", l.file, errors.Unwrap(err))
	}
	defer func() { _ = f.Close() }()
	lines := bufio.NewScanner(transform.NewReader(f, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxListLine)
	lines.Split(scanAnyLines)
	number := 1
	for ; lines.Scan() && ctx.Err() == nil; number++ {
		text := strings.TrimSpace(lines.Text())
		if text == "" || text[0] == '#' || text[0] == ';' {
			continue
		}
		name, sum, err := parseListLine(lines.Text())
		if err != nil {
			return Errorf(CodeUsage, "line %d of %q %v: %.80q; correct it, or put a # before it", number, l.file, err, text)
		}
		if len(l.lines) == MaxListedFiles {
			return Errorf(CodeUsage, "%q lists more than %d files; split it, and put the folders one by one", l.file, MaxListedFiles)
		}
		l.lines = append(l.lines, listLine{name, sum, number})
	}
	if err := lines.Err(); err != nil {
		return Errorf(CodeUsage, "cannot read line %d of %q: %v; check that it is a list of checksums", number, l.file, err)
	}
	if len(l.lines) == 0 && !l.inBag && ctx.Err() == nil {
		return Errorf(CodeUsage, "the list %q has no checksums; check that it was copied whole", l.file)
	}
	return errors.Join(ctx.Err(), l.nameLoneChecksum())
}

// nameLoneChecksum takes a checksum with no name in reads.fq.md5 to be that of reads.fq.
func (l *checksumList) nameLoneChecksum() error {
	for i := range l.lines {
		name := strings.TrimSpace(l.lines[i].name)
		switch {
		case len(l.lines) == 1 && !l.inBag && (name == "" || name == "-"):
			l.lines[i].name = strings.TrimSuffix(filepath.Base(l.file), filepath.Ext(l.file))
		case l.lines[i].name == "":
			return Errorf(CodeUsage, "line %d of %q has a checksum and no name; add the file's name", l.lines[i].number, l.file)
		}
	}
	return nil
}

// scanAnyLines ends a line at LF, CR or CRLF, as BagIt does.
func scanAnyLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexAny(data, "\r\n")
	switch {
	case end < 0 || data[end] == '\n' || bytes.HasPrefix(data[end:], []byte("\r\n")):
		return bufio.ScanLines(data, atEOF)
	case end == len(data)-1 && !atEOF:
		return 0, nil, nil
	}
	return end + 1, data[:end], nil
}
