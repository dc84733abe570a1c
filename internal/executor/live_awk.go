package executor

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// mawk waits for a full buffer of input unless it is interactive, and then it ignores RS, cuts
// lines at a NUL and splits long ones. So it is interactive only on the job's own input, which an
// awkGuard watches. Each of the two leaves its sign before it looks for the other's.
const (
	signInteractive = ".gems-awk-is-live"
	signOddInput    = ".gems-awk-must-buffer"
	// stdinVariable has the inode of the job's input, unless the job is Buffered.
	stdinVariable  = "GEMS_STDIN"
	longestAwkLine = 4000
)

const mawkWrapper = `reads_only_lines() {
	text=" $* " operands=1
	while [ $# -gt 1 ]; do
		case $1 in
		-F | -v) shift 2 ;;
		-F?* | -v?*) shift ;;
		-f) [ -f "$2" ] && text="$text $(cat -- "$2") " && operands=0 && shift 2 || return ;;
		*) return 1 ;;
		esac
	done
	case $text in *[!A-Z_]RS[!A-Za-z0-9_]* | *getline* | *ARG[CV]*) return 1 ;; esac
	[ $# = $operands ]
}
if [ "$(stat -L -c %i /dev/stdin 2>/dev/null)" = "${` + stdinVariable + `:-none}" ] && reads_only_lines "$@" &&
	true >` + insideWork + `/` + signInteractive + ` && [ ! -e ` + insideWork + `/` + signOddInput + ` ]; then
	exec "$program" -W interactive "$@"
fi
if [ -p /dev/stdin ] && mkdir /tmp/.gems-awk-has-told 2>/dev/null; then
	echo "gems: this awk waits for a full buffer of input; docs/pipelines.md says when it is live" >&2
fi
exec "$program" "$@"`

// ErrMustBuffer ends a Live job before its command gets input that it would misread. What it has
// printed is right, and it can be run again as Buffered.
var ErrMustBuffer = errors.New("awk cannot read a NUL or a long line at once, so from now on it waits for a full buffer")

// awkGuard is the input of a Live job.
type awkGuard struct {
	io.Reader
	work string
	// line is the length of the unfinished line, and odd says that the sign has been left.
	line int
	odd  bool
}

func (g *awkGuard) Read(p []byte) (int, error) {
	n, err := g.Reader.Read(p)
	if g.odd || g.plain(p[:n]) {
		return n, err
	}
	g.odd = true
	if err := os.Mkdir(filepath.Join(g.work, signOddInput), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return 0, err
	}
	if exists(filepath.Join(g.work, signInteractive)) {
		return 0, ErrMustBuffer
	}
	return n, err
}

func (g *awkGuard) plain(text []byte) bool {
	for line := range bytes.Lines(text) {
		if g.line += len(line); g.line > longestAwkLine {
			return false
		}
		if line[len(line)-1] == '\n' {
			g.line = 0
		}
	}
	return bytes.IndexByte(text, 0) < 0
}
