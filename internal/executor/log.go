package executor

import (
	"fmt"
	"slices"
)

const (
	maxLog = 1 << 20
	// logHalf leaves room for the line that marks the gap.
	logHalf = maxLog/2 - 64
)

// headAndTail keeps the two ends of a stream, in bounded memory.
type headAndTail struct {
	head, tail []byte
	total      int64
}

func (l *headAndTail) Write(p []byte) (int, error) {
	l.total += int64(len(p))
	n := min(len(p), logHalf-len(l.head))
	l.head = append(l.head, p[:n]...)
	l.tail = append(l.tail, p[n:]...)
	if len(l.tail) > 4*logHalf {
		l.tail = append(l.tail[:0], l.tail[len(l.tail)-logHalf:]...)
	}
	return len(p), nil
}

func (l *headAndTail) bytes() []byte {
	gap := l.total - 2*logHalf
	if gap <= 0 {
		return slices.Concat(l.head, l.tail)
	}
	return slices.Concat(l.head, fmt.Appendf(nil, "\n[%d bytes left out]\n", gap), l.tail[len(l.tail)-logHalf:])
}
