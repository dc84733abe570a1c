package source

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"sort"
	"strings"

	"github.com/gems-archive/gems/client"
)

const (
	// marksInCheckpoint keeps a checkpoint at three quarters of its limit.
	marksInCheckpoint = 3072
	markLength        = 16
	ledgerName        = "published-files"
)

// mark stands for a file's name with a version, with that and its content, or with its inode, size and times.
type mark [markLength / 4 * 3]byte

func markOf(name client.Path, state []byte) mark {
	sum := sha256.Sum256(append(append([]byte(name), 0), state...))
	return mark(sum[:len(mark{})])
}

// ledger is the exact set of a folder's files that have been published, so no time or order of
// names is trusted. The newest marks are in the checkpoint. The others are in pages, which are files of the
// archive in the form of a checkpoint, each naming the one before.
type ledger struct {
	ledgerHead
	marks  map[mark]struct{}
	recent []byte
}

// ledgerHead is the first line of a checkpoint, and the marks are the second.
type ledgerHead struct {
	Page client.Path `json:"page,omitzero"`
	// Partial is a file of which only some records are published.
	Partial *partialFile `json:"partial,omitzero"`
}

type partialFile struct {
	progress
	Name    mark `json:"name"`
	Content mark `json:"content"`
}

func loadLedger(ctx context.Context, out *Output) (*ledger, error) {
	l := &ledger{marks: map[mark]struct{}{}}
	head, recent, err := l.read(out.Resumed().Checkpoint)
	l.ledgerHead, l.recent = head, []byte(recent)
	for page := head.Page; page != "" && err == nil; page = head.Page {
		var text string
		if text, err = fetchPage(ctx, out.Archive, page); err != nil {
			return nil, fmt.Errorf("read %q, which lists files that are published already: %w; undelete it or get the right to read it, or publish the whole folder again under another --publisher", page, err)
		}
		head, _, err = l.read(text)
	}
	return l, err
}

func (l *ledger) read(text string) (head ledgerHead, marks string, err error) {
	first, marks, _ := strings.Cut(text, "\n")
	if err := DecodeCheckpoint(first, &head); err != nil {
		return head, "", err
	}
	packed, err := base64.StdEncoding.DecodeString(marks)
	for ; len(packed) >= len(mark{}); packed = packed[len(mark{}):] {
		l.marks[mark(packed)] = struct{}{}
	}
	return head, marks, err
}

func fetchPage(ctx context.Context, archive client.Service, path client.Path) (string, error) {
	file, err := archive.Where(ctx, client.WhereRequest{Path: path})
	if err != nil {
		return "", err
	}
	if file.Size > client.MaxCheckpoint {
		return "", errors.New("it has been replaced")
	}
	page := make([]byte, file.Size)
	err = client.FetchBytes(ctx, archive.Fetch, file.ID, page)
	return string(page), err
}

func (l *ledger) has(m mark) bool {
	_, ok := l.marks[m]
	return ok
}

// next returns the marks of a file's next version, and whether its latest has this content already.
// An earlier one does not count: a file that returns to what it was has changed.
func (l *ledger) next(name client.Path, sum client.Hash) (version, content mark, unchanged bool) {
	at := func(number int, content []byte) mark {
		return markOf(name, fmt.Appendf(nil, "version %d %x", number, content))
	}
	bound := 1
	for l.has(at(bound-1, nil)) {
		bound *= 2
	}
	versions := sort.Search(bound-1, func(number int) bool { return !l.has(at(number, nil)) })
	return at(versions, nil), at(versions, sum[:]), l.has(at(versions-1, sum[:]))
}

// add returns the checkpoint that has these marks too.
func (l *ledger) add(marks ...mark) string {
	for _, m := range marks {
		if !l.has(m) {
			l.marks[m], l.recent = struct{}{}, base64.StdEncoding.AppendEncode(l.recent, m[:])
		}
	}
	return EncodeCheckpoint(l.ledgerHead) + "\n" + string(l.recent)
}

// makeRoom turns the recent marks into a page once they are many. It counts only when a checkpoint names it.
func (l *ledger) makeRoom(ctx context.Context, out *Output) error {
	if len(l.recent) < marksInCheckpoint*markLength {
		return nil
	}
	page := l.add()
	files, err := out.Attach(ctx, client.Payload{Name: ledgerName, Content: io.NewSectionReader(strings.NewReader(page), 0, int64(len(page)))})
	if err == nil {
		l.Page, l.recent = files[0].Path, l.recent[:0]
	}
	return err
}
