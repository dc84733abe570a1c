package chirp

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/gems-archive/gems/internal/store"
)

const (
	// maxLine bounds a line of a reply, and the buffer that replies pass through.
	maxLine = 16 << 10
	// maxEntryName is above the longest name on any file system.
	maxEntryName = 1024

	typeMask, typeFile, typeFolder = 0o170000, 0o100000, 0o040000
)

var errMalformed = errors.New("its reply is not valid Chirp")

func malformed(line string) error { return fmt.Errorf("%w: %.60q", errMalformed, line) }

// replies parses what a server says, and believes none of its lengths.
type replies struct{ in *bufio.Reader }

func newReplies(r io.Reader) replies { return replies{bufio.NewReaderSize(r, maxLine)} }

func (r replies) line() (string, error) {
	line, err := r.in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return "", malformed(string(line))
	}
	if err != nil {
		return "", err
	}
	return string(line[:len(line)-1]), nil
}

func (r replies) yes() (bool, error) {
	line, err := r.line()
	if err == nil && line != "yes" && line != "no" {
		err = malformed(line)
	}
	return line == "yes", err
}

// number reads the line that starts every reply. A negative one is a refusal.
func (r replies) number() (int64, error) {
	line, err := r.line()
	if err != nil {
		return 0, err
	}
	first, _, _ := strings.Cut(line, " ")
	n, err := strconv.ParseInt(first, 10, 64)
	switch {
	case err != nil:
		return 0, malformed(line)
	case n < 0:
		return 0, refusal(n)
	}
	return n, nil
}

// count reads a number of bytes, which may not exceed limit.
func (r replies) count(limit int) (int, error) {
	n, err := r.number()
	if n > int64(limit) {
		return 0, fmt.Errorf("%w: %d bytes where %d is the most", errMalformed, n, limit)
	}
	return int(n), err
}

func (r replies) status() error {
	_, err := r.number()
	return err
}

func parseNumbers(line string, want int) ([]int64, error) {
	words := strings.Fields(line)
	if len(words) != want {
		return nil, malformed(line)
	}
	numbers := make([]int64, want)
	for i, word := range words {
		n, err := strconv.ParseInt(word, 10, 64)
		// Device and inode numbers may use all 64 bits.
		if err != nil && !errors.Is(err, strconv.ErrRange) {
			return nil, malformed(line)
		}
		numbers[i] = n
	}
	return numbers, nil
}

// info is the part of a stat line that gems uses.
type info struct {
	kind, size int64
	modified   time.Time
}

func parseInfo(line string) (info, error) {
	const fields, mode, size, modified = 13, 2, 7, 11
	// A sparse file or a wild clock is odd, but must not spoil a listing or overflow a sum.
	const lastSecond = 1 << 33
	n, err := parseNumbers(line, fields)
	if err != nil || n[size] < 0 {
		return info{}, malformed(line)
	}
	return info{n[mode] & typeMask, min(n[size], maxBytes), time.Unix(min(max(n[modified], 0), lastSecond), 0)}, nil
}

// described reads the reply to stat or open: a number, then a stat line.
func (r replies) described() (int64, info, error) {
	n, err := r.number()
	if err != nil {
		return 0, info{}, err
	}
	line, err := r.line()
	if err != nil {
		return 0, info{}, err
	}
	found, err := parseInfo(line)
	return n, found, err
}

func (r replies) stat() (info, error) {
	_, found, err := r.described()
	return found, err
}

// medium is the reply to statfs.
type medium struct {
	store.Space
	fileSystem int64
}

func (r replies) statfs() (medium, error) {
	const fields, unit, blocks, available, files, freeFiles = 7, 1, 2, 4, 5, 6
	if err := r.status(); err != nil {
		return medium{}, err
	}
	line, err := r.line()
	if err != nil {
		return medium{}, err
	}
	n, err := parseNumbers(line, fields)
	if err != nil || n[unit] <= 0 || n[blocks] < 0 {
		return medium{}, malformed(line)
	}
	total := min(n[blocks], maxBytes/n[unit])
	return medium{fileSystem: n[0], Space: store.Space{
		Total: total * n[unit], Free: min(max(n[available], 0), total) * n[unit],
		Files: min(max(n[files], 0), maxBytes), FreeFiles: min(max(n[freeFiles], 0), maxBytes),
	}}, nil
}

// entry reads the next entry of a listing. Its name is empty at the end.
func (r replies) entry() (string, info, error) {
	name, err := r.line()
	if name == "" {
		return "", info{}, err
	}
	// Names are not escaped, so someone else's may take several lines.
	for len(name) <= maxEntryName && !strings.Contains(name, "/") {
		line, err := r.line()
		if err != nil {
			return "", info{}, err
		}
		if found, err := parseInfo(line); err == nil {
			return name, found, nil
		}
		name += "\n" + line
	}
	return "", info{}, malformed(name)
}

// digest reads the reply to hash, which must fill into.
func (r replies) digest(into []byte) error {
	n, err := r.number()
	if err != nil {
		return err
	}
	if n != int64(len(into)) {
		return fmt.Errorf("%w: a digest of %d bytes", errMalformed, n)
	}
	_, err = io.ReadFull(r.in, into)
	return err
}
