//go:build linux

package executor

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

func TestPipesChangeNoByte(t *testing.T) {
	input := make([]byte, 300_000)
	for i := range input {
		input[i] = byte(i % 257)
	}
	for _, live := range []bool{false, true} {
		var output, log bytes.Buffer
		job := shell(t, "cat /dev/stdin >/dev/stdout; echo aside >&2")
		job.Stdin, job.Stdout, job.Log, job.Live = bytes.NewReader(input), &output, &log, live
		if kept := succeed(t, New(Options{}), job); !bytes.Equal(output.Bytes(), input) || kept != "aside\n" || log.String() != kept {
			t.Errorf("live %v: %d bytes came out, and the log is %q", live, output.Len(), kept)
		}
	}
}

func TestBrokenInputDoesNotPassForItsEnd(t *testing.T) {
	var output bytes.Buffer
	broken, job := errors.New("broken"), shell(t, "wc -l")
	job.Stdin, job.Stdout = io.MultiReader(strings.NewReader("half\n"), iotest.ErrReader(broken)), &output
	if _, err := New(Options{}).Run(t.Context(), job); !errors.Is(err, broken) || output.Len() > 0 {
		t.Errorf("got %v, and the output %q", err, &output)
	}
}

// answering ends its input only once the command has answered the first line.
type answering chan struct{}

func (a answering) Read([]byte) (int, error) {
	<-a
	return 0, io.EOF
}

func (a answering) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("\n")) {
		close(a)
	}
	return len(p), nil
}

func TestLiveFiltersAnswerBeforeTheirInputEnds(t *testing.T) {
	for _, script := range []string{"perl -pe s/1/2/", "jq .", "awk -v n=1 -F, '{ print $n }' | sed s/1/2/ | cut -c1"} {
		if !isExecutable("/usr/bin/" + strings.Fields(script)[0]) {
			continue
		}
		answer, job := make(answering), shell(t, script)
		job.Stdin, job.Stdout, job.Live, job.Timeout = io.MultiReader(strings.NewReader("1\n"), answer), answer, true, time.Minute
		succeed(t, New(Options{}), job)
	}
}
