//go:build linux

package executor

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const clockReader = `#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>
static void year(time_t t) { printf("%d ", 1900 + gmtime(&t)->tm_year); }
static void *read_all(void *unused) {
	struct timespec ts; struct timeval tv; time_t t;
	clock_gettime(CLOCK_REALTIME, &ts); year(ts.tv_sec);
	clock_gettime(CLOCK_REALTIME_COARSE, &ts); year(ts.tv_sec);
	gettimeofday(&tv, 0); year(tv.tv_sec);
	year(time(&t)); year(t);
	struct stat s;
	fstat(fileno(fopen("/tmp/new", "w")), &s); year(s.st_mtime);
	stat("/tmp/new", &s); year(s.st_ctime);
	return unused;
}
int main(void) { pthread_t p; pthread_create(&p, 0, read_all, 0); return pthread_join(p, 0); }
`

func TestEveryWayToReadTheClockGetsTheOneThatWasSet(t *testing.T) {
	requireConfinement(t)
	job := newJob(t, "sh", "-c", `trap 'date -u +%Y' USR1; ./static; (./dynamic); stat -c %y /tmp/new | cut -c1-4; sleep 0.01; kill -USR1 $$; exit 3`)
	job.Clock = time.Date(2004, 6, 1, 0, 0, 0, 0, time.UTC)
	source := write(t, filepath.Join(t.TempDir(), "clock.c"), clockReader, 0o644)
	for name, flag := range map[string]string{"static": "-static", "dynamic": "-pie"} {
		if out, err := exec.Command("cc", flag, "-pthread", "-o", filepath.Join(Work(job.Dir), name), source).CombinedOutput(); err != nil && os.Getenv("CI") != "true" {
			t.Skipf("cc %s: %v: %s", flag, err, out)
		}
	}
	result, err := New(Options{}).Run(t.Context(), job)
	if err == nil || !strings.Contains(err.Error(), "status 3") || string(result.Log) != strings.Repeat("2004 ", 14)+"2004\n2004\n" {
		t.Errorf("got %q: %v", result.Log, err)
	}
}
