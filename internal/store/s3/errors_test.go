package s3

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gems-archive/gems/internal/store"
	st "github.com/gems-archive/gems/internal/store/storetest"
)

func answering(status int, contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		_, _ = fmt.Fprint(w, body)
	}
}

func refusing(status int, code, more string) http.HandlerFunc {
	return answering(status, "application/xml", "<Error><Code>"+code+"</Code>"+more+"</Error>")
}

// unreachable checks that no call takes the fault for an answer about data.
func unreachable(t *testing.T, s *Store, words ...string) {
	t.Helper()
	for _, err := range []error{
		st.TryRead(t, s, someBlob), st.TryStat(t, s, someBlob), st.TryList(t, s, ""),
		s.Put(t.Context(), someBlob, st.Body(someData)), s.Delete(t.Context(), someBlob),
	} {
		st.Fails(t, err, nil, words...)
	}
}

func TestSetupFaultsAreNamed(t *testing.T) {
	for _, c := range []struct {
		fix    string
		server http.HandlerFunc
	}{
		{"clock", refusing(403, "RequestTimeTooSkewed", "")},
		{"expired", refusing(400, "ExpiredToken", "")},
		{`set region to "eu-west-1"`, refusing(400, "AuthorizationHeaderMalformed", "<Region>eu-west-1</Region>")},
		{"bucket does not exist", refusing(404, "NoSuchBucket", "")},
		{"web console", refusing(400, "InvalidArgument", "<Message>S3 API Requests must be made to API port.</Message>")},
		{"web console", answering(200, "text/html", "<html>Sign in</html>")},
		{"web console", answering(403, "text/html", "<html>Forbidden</html>")},
		{"web console", answering(404, "text/plain", "not found")},
		{"", answering(200, "application/xml", "<ok/>")},
		{"behind it", answering(502, "text/html", "<html>Bad gateway</html>")},
	} {
		t.Run(c.fix, func(t *testing.T) { unreachable(t, at(t, serve(t, c.server)), c.fix) })
	}
}

func TestConnectionFaultsAreNamed(t *testing.T) {
	secure := httptest.NewUnstartedServer(fakeS3())
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	unreachable(t, at(t, secure.URL), "certificate", "SSL_CERT_FILE")
	unreachable(t, at(t, strings.Replace(serve(t, fakeS3()), "http:", "https:", 1)), "http://")
	secure.Close()
	unreachable(t, at(t, secure.URL), "refused", "start the server")
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") })
	unreachable(t, at(t, serve(t, http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect).ServeHTTP)), "redirect")
	unreachable(t, at(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
		w.WriteHeader(http.StatusMovedPermanently)
	})), `set region to "eu-west-1"`)
}

func TestRefusedWritesMeanNoRoom(t *testing.T) {
	body := st.Body(st.Data(16<<20, 0))
	for code, status := range map[string]int{"XMinioStorageFull": 507, "QuotaExceeded": 403, "XMinioAdminBucketQuotaExceeded": 400, "AccessDenied": 403} {
		st.Fails(t, at(t, serve(t, refusing(status, code, ""))).Put(t.Context(), someBlob, body), store.ErrNoRoom, code)
	}
}

func TestRefusedReadsAreNotAbsence(t *testing.T) {
	cold, denied := at(t, serve(t, refusing(403, "InvalidObjectState", ""))), at(t, serve(t, refusing(403, "AccessDenied", "")))
	st.Fails(t, st.TryRead(t, cold, someBlob), store.ErrCold, "restore-object")
	st.Fails(t, st.TryRead(t, denied, someBlob), store.ErrUnreadable, "s3:GetObject")
	st.Fails(t, st.TryStat(t, denied, someBlob), store.ErrUnreadable)
	st.Fails(t, st.TryRead(t, denied, store.MarkerName), nil, "s3:GetObject")
	st.Fails(t, st.TryList(t, denied, ""), nil, "s3:ListBucket")
}

func TestACallIsTriedOnceAndTheServersWordsAreCleaned(t *testing.T) {
	var calls atomic.Int32
	s := at(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		answering(503, "text/plain", "\x1b[2J"+testSecret+r.Header.Get("Authorization"))(w, r)
	}))
	err := st.TryRead(t, s, someBlob)
	st.Fails(t, err, nil, "503")
	if said := err.Error(); calls.Load() != 1 || strings.Contains(said, "\x1b") || strings.Contains(said, testSecret) || strings.Contains(said, testAccess) {
		t.Fatalf("%d calls gave %q", calls.Load(), said)
	}
}

func TestVersionsThatMayNotBeDeleted(t *testing.T) {
	fake := fakeS3()
	s := at(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if query := r.URL.Query(); query.Has("versionId") || query.Has("object-lock") {
			refusing(403, "AccessDenied", "")(w, r)
		} else {
			fake(w, r)
		}
	}))
	st.Must(t, s.Prepare(t.Context()))
	st.Must(t, s.client.EnableVersioning(t.Context(), s.bucket))
	st.Put(t, s, someBlob, someData)
	st.Fails(t, s.Delete(t.Context(), someBlob), store.ErrRefused, "s3:DeleteObjectVersion")
	st.Holds(t, s, someBlob, someData)
	for name, data := range map[string][]byte{store.ProbeName: someData, "claims/c": nil} {
		st.Put(t, s, name, data)
		st.Must(t, s.Delete(t.Context(), name))
		st.Fails(t, st.TryRead(t, s, name), store.ErrNotFound)
	}
	advises(t, s, "s3:DeleteObjectVersion")
}

func advises(t *testing.T, s *Store, want ...string) {
	t.Helper()
	advice, err := s.Advice(t.Context())
	st.Must(t, err)
	if len(advice) != len(want) {
		t.Fatalf("advice %q, want %q", advice, want)
	}
	for i, words := range want {
		if !strings.Contains(advice[i], words) {
			t.Fatalf("advice %q does not say %q", advice[i], words)
		}
	}
}
