package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/metadb"
)

// mixedLab has one file, f, on a proxied bucket, s, and a directory, a.
func mixedLab(t *testing.T, settings, bucketKeys string) (*lab, *bucket) {
	l := emptyLab(t)
	b := l.bucket().proxied()
	l.configure(settings, b.as("s")+bucketKeys, "a")
	l.run(0, "init")
	l.stock(100*kB, "f")
	return l, b
}

// refuse answers every request with an S3 error.
func refuse(status int, code string) meddler {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, "<Error><Code>"+code+"</Code><Message>refused</Message><Region>eu-north-1</Region></Error>")
		return true
	}
}

func TestEmptyOrBrokenListingProvesNothing(t *testing.T) {
	l, b := mixedLab(t, "", "")
	for _, listing := range []string{
		"<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>",
		"<ListBucketResult><Contents><Key>gems/blo",
	} {
		b.meddle(func(w http.ResponseWriter, r *http.Request) bool {
			if r.URL.Query().Has("prefix") {
				_, _ = io.WriteString(w, listing)
			}
			return r.URL.Query().Has("prefix")
		})
		audit := ask[client.AuditReport](l, anyExit, "audit")
		l.expect(audit.Missing == 0, "nothing to be missing", audit)
	}
	b.behave()
	l.expect(ask[client.RepairReport](l, 0, "repair").CopiedBytes == 0, "nothing to repair")
}

func TestInitNamesAnEndpointThatAnswers200ToAnything(t *testing.T) {
	l := emptyLab(t)
	for _, page := range []string{"<html>Welcome to the console</html>", ""} {
		console := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, page) }))
		l.configure("", "a", `s, url: "s3://lab/gems", access_key: key, secret_key: secret, endpoint: "`+console.URL+`"`)
		l.run(1, "init").says("console")
		l.run(1, "store init s").says("console")
		console.Close()
	}
}

func TestRefusedRequestsAreNamedAndNeverReportedAsMissingData(t *testing.T) {
	l, b := mixedLab(t, "", "")
	named := func(cause string) {
		t.Helper()
		audit := ask[client.AuditReport](l, 3, "audit --verify")
		l.expect(audit.Missing+audit.Corrupt == 0 && strings.Contains(audit.Stores[0].Error, cause), "a word about the "+cause, audit)
		l.storeIs("s", client.StoreUnreachable)
		l.returns("f", "f")
	}
	for code, cause := range map[string]string{"RequestTimeTooSkewed": "clock", "ExpiredToken": "expired", "AuthorizationHeaderMalformed": "region"} {
		b.meddle(refuse(http.StatusForbidden, code))
		named(cause)
	}
	b.behave()
	l.env = []string{b.secretVariable() + "=the-wrong-secret"}
	named("secret_key")
	l.expect(strings.Count(l.run(0, "log").text(), "unreachable") == 1, "the outage to be logged once")
	l.env = nil
	l.run(2, "audit").says(b.secretVariable())
}

func TestStalledStoreIsDroppedAndTheOthersCarryOn(t *testing.T) {
	l, b := mixedLab(t, "", ", stall_timeout: 1s")
	b.meddle(func(w http.ResponseWriter, r *http.Request) bool {
		if forBlob(r, http.MethodGet) {
			w.Header().Set("Content-Length", "100000")
			_, _ = w.Write(make([]byte, 50*kB))
			_ = http.NewResponseController(w).Flush()
		}
		return (forBlob(r, http.MethodGet) || forBlob(r, http.MethodPut)) && stall(r)
	})
	l.returns("f", "f")
	audit := ask[client.AuditReport](l, 3, "audit --verify")
	l.expect(audit.Missing+audit.Corrupt == 0 && strings.Contains(audit.Stores[0].Error, "stalled"), "a stall, and no loss", audit)
	l.fill(kB, "g")
	l.run(3, "put g g").says("stalled")
	l.returns("g", "g")
	b.behave()
	l.run(0, "repair")
	l.sound()
}

func TestBucketOverItsQuotaIsStillASource(t *testing.T) {
	l, b := mixedLab(t, "", "")
	b.meddle(func(w http.ResponseWriter, r *http.Request) bool {
		return r.Method == http.MethodPut && refuse(http.StatusBadRequest, "XMinioAdminBucketQuotaExceeded")(w, r)
	})
	l.fill(kB, "g")
	l.run(3, "put g g")
	l.storeIs("s", client.StoreFull)
	l.remove(l.copyOf("f", "a"))
	l.run(3, "audit")
	l.returns("f", "f")
	b.behave()
	l.run(0, "repair")
	l.sound()
}

func TestDeletingFromAVersionedBucketReallyFreesTheSpace(t *testing.T) {
	l, b := mixedLab(t, noTrash, "")
	l.must(b.server.Client().EnableVersioning(t.Context(), b.name))
	l.stock(kB, "secret-name")
	l.run(0, "rm secret-name")
	l.run(0, "rm f")
	l.run(0, "gc")
	l.expect(len(b.objects("blobs/")) == 0, "no versions or delete markers", b.objects(""))
	b.download("copy")
	l.expect(len(l.files("copy")) == len(b.objects("")), "one version of each object", b.objects(""))
	l.noTrace("secret-name", "copy")
}

func TestPricedStoreIsReadLastAndOnlySampled(t *testing.T) {
	l, b := mixedLab(t, "audit: {verify_within: 1ms}", ", price: {storage: 1000, egress: 0.09}")
	reads := b.count(http.MethodGet)
	l.expect(l.extents("f")[0].Stores[1].Store == "s", "where to name it last")
	l.returns("f", "f")
	l.run(0, "check f f")
	l.run(0, "audit --verify").says("sampled")
	l.expect(reads.Load() == 0, "no paid reads", reads.Load())
	s, a := l.store("s"), l.store("a")
	l.expect(!s.Overdue && a.Overdue && s.MonthlyCost > 0.1 && s.MonthlyCost < 0.11, "a cost, and only the free store overdue", s, a)
	l.run(0, "status").says("0.1")

	l.run(0, "audit --verify --store s")
	l.expect(reads.Load() == 1, "a full reading when the store is named", reads.Load())
	l.rotIn("f", "a")
	l.returns("f", "f")
}

func TestSecretsNeverReachLogsOutputCatalogOrStores(t *testing.T) {
	l := emptyLab(t)
	b := l.bucket().proxied()
	secret := b.server.SecretKey
	inline := strings.Replace(b.as("s"), "${"+b.secretVariable()+"}", secret, 1)
	l.configure("", inline, "a")
	l.run(0, "init").omits(secret)
	daemon := l.start("gemsd", "--verbose").logs(`"ready"`)
	l.stock(kB, "f")
	for _, m := range []meddler{refuse(http.StatusForbidden, "SignatureDoesNotMatch"), func(http.ResponseWriter, *http.Request) bool { return false }} {
		b.meddle(m)
		for _, line := range []string{"audit", "status", "problems --all", "where f", "log", "gc", "service install --dry-run"} {
			l.run(anyExit, "--json "+line).omits(secret)
		}
	}
	for _, typo := range []string{"secret_key " + secret, "secret_key:" + secret, "secret_key: [" + secret + "]", "secret_key: *" + secret} {
		l.configure("", `s, url: "s3://lab/gems", endpoint: "`+b.endpoint+`", `+typo, "a")
		l.run(2, "status").omits(secret)
	}
	daemon.signal(syscall.SIGHUP).logs("keeping the old").signal(syscall.SIGTERM).exits(0).omits(secret)
	b.download("copy")
	l.noTrace(secret, "gems.state", "a", "copy")
}

func TestVersionsThatMayNotBeDeletedAreExplained(t *testing.T) {
	l, b := mixedLab(t, noTrash, "")
	l.must(b.server.Client().EnableVersioning(t.Context(), b.name))
	b.meddle(func(w http.ResponseWriter, r *http.Request) bool {
		query := r.URL.Query()
		return (query.Has("versionId") || query.Has("versions")) && refuse(http.StatusForbidden, "AccessDenied")(w, r)
	})
	l.run(0, "rm f")
	l.run(0, "gc")
	l.run(0, "audit")
	l.run(0, "status").says("version")
}

func TestScheduledVerificationOfAPricedStoreStaysWithinItsBudget(t *testing.T) {
	l, b := mixedLab(t, auditAlways, ", price: {egress: 0.09}, verify_budget: 50%")
	l.stock(100*kB, numbered("g", 4)...)
	l.editCatalog(func(tx *metadb.Tx) {
		for _, s := range tx.Stores() {
			tx.ChangeStore(s.ID, func(s *metadb.Store) { s.SampledUntil = time.Now().AddDate(-1, 0, 0) })
		}
	})
	reads := b.count(http.MethodGet)
	daemon := l.serve()
	l.eventually("it has verified several times", func() bool {
		return strings.Count(daemon.text(), "audited")-strings.Count(daemon.text(), `"verified_bytes":0`) >= 3
	})
	l.expect(reads.Load() == 2, "half of five blobs, however long the budget lay unspent", reads.Load())
}

func TestGetFavoursTheFasterStore(t *testing.T) {
	l, b := mixedLab(t, "", "")
	l.stock(kB, numbered("src/f", 24)...)
	var slowReads atomic.Int64
	b.meddle(func(_ http.ResponseWriter, r *http.Request) bool {
		if forBlob(r, http.MethodGet) {
			slowReads.Add(1)
			time.Sleep(time.Second)
		}
		return false
	})
	l.returns("src", "src")
	l.expect(slowReads.Load() < 12, "most reads from the faster store", slowReads.Load())
}

func TestTargetThatKeepsFailingParksOneBlobAndHoldsUpNoOther(t *testing.T) {
	l, b := mixedLab(t, "", "")
	l.run(0, "store pause s")
	l.fill(kB, "cursed", "fine")
	l.run(3, "put cursed cursed")
	l.run(3, "put fine fine")
	l.run(0, "store resume s")
	cursed := l.extents("cursed")[0].Blob.String()
	b.meddle(func(w http.ResponseWriter, r *http.Request) bool {
		return strings.HasSuffix(r.URL.Path, cursed) && refuse(http.StatusBadRequest, "InvalidRequest")(w, r)
	})
	l.run(3, "repair")
	l.heldBy("fine", "a", "s")
	since := ask[[]client.Problem](l, 0, "problems")[0].Since
	for range 6 {
		l.run(3, "repair --now")
	}
	l.run(3, "status").says("parked", "needs a person", "InvalidRequest")
	l.expect(ask[[]client.Problem](l, 0, "problems")[0].Since.Equal(since), "its age to be kept")
	b.behave()
	l.run(0, "repair --now")
}

func TestBucketIsRecoveredFromAndDrainedAroundOtherPeoplesObjects(t *testing.T) {
	l, b := mixedLab(t, "", "")
	for _, key := range []string{"gems/thesis.tex", "gems-neighbour/blobs/x"} {
		_, err := b.server.Client().PutObject(t.Context(), b.name, key, strings.NewReader("mine"), 4, minio.PutObjectOptions{})
		l.must(err)
	}
	l.finds(0, "audit", client.Findings{Unknown: 1})

	l.remove("gems.yaml", "gems.state")
	l.env = append(l.env, "AWS_ACCESS_KEY_ID="+b.server.AccessKey, "AWS_SECRET_ACCESS_KEY="+b.server.SecretKey)
	l.run(anyExit, "recover s3://"+b.name+"/gems?endpoint="+b.endpoint)
	l.returns("f", "f")

	l.configure(twoCopies, b.as("s"), "a", "b")
	l.run(0, "recover")
	l.run(0, "init")
	l.run(0, "store drain s")
	l.expect(len(b.objects("")) == 2, "only the marker and the other person's object", b.objects(""))
}

func TestProblemKeepsItsAgeWhileItsTargetRefusesIt(t *testing.T) {
	l, b := mixedLab(t, "", "")
	b.meddle(func(w http.ResponseWriter, r *http.Request) bool {
		return forBlob(r, http.MethodPut) && refuse(http.StatusBadRequest, "XMinioAdminBucketQuotaExceeded")(w, r)
	})
	l.fill(kB, "g")
	l.run(3, "put g g")
	before := ask[[]client.Problem](l, 0, "problems")[0]
	l.run(3, "repair")
	after := ask[[]client.Problem](l, 0, "problems")[0]
	l.expect(after.Since.Equal(before.Since), "the same age", before, after)
}
