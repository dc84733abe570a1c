package chirp_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gems-archive/gems/internal/chirptest"
	"github.com/gems-archive/gems/internal/store/chirp"
	"github.com/gems-archive/gems/internal/store/storetest"
)

func TestQueryFindsRealServers(t *testing.T) {
	catalog := chirptest.RequireCatalog(t)
	addresses := map[string]string{}
	for _, owner := range []string{"ada", "bo"} {
		addresses[owner] = chirptest.Require(t, chirptest.Options{Catalog: catalog, Owner: owner}).Address
	}
	servers, err := chirp.Query(t.Context(), catalog.Address)
	if err != nil || len(servers) != 2 {
		t.Fatalf("found %+v, %v", servers, err)
	}
	for _, s := range servers {
		if s.Address+":"+strconv.Itoa(s.Port) != addresses[s.Owner] || s.Free <= 0 || s.Total < s.Free || time.Since(s.LastHeard).Abs() > time.Hour {
			t.Errorf("found %+v", s)
		}
	}
	catalog.Kill()
	_, err = chirp.Query(t.Context(), catalog.Address)
	storetest.Fails(t, err, nil, "catalog_server")
}

func queryMock(t *testing.T, handler http.HandlerFunc) ([]chirp.Server, error) {
	mock := httptest.NewServer(handler)
	defer mock.Close()
	return chirp.Query(t.Context(), mock.Listener.Addr().String())
}

func answer(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
}

const goodEntry = `{"type":"chirp","name":"WS7.lab","port":9094,"address":"192.0.2.7","owner":"ada","avail":20,"total":10}`

func TestQueryLeavesOutMalformedEntries(t *testing.T) {
	entries := []string{goodEntry, "7", "null"}
	for _, change := range [][2]string{
		{"chirp", "catalog"}, {"WS7.lab", "a/b"}, {"WS7.lab", ""}, {"WS7.lab", "-x"}, {"9094", "70000"}, {"9094", `"x"`},
		{"192.0.2.7", "0.0.0.0"}, {"ada", `\u001b[2J`}, {"ada", "\xff"}, {":20", ":-1"}, {":10", ":9000000000000000000"},
	} {
		entries = append(entries, strings.Replace(goodEntry, change[0], change[1], 1))
	}
	servers, err := queryMock(t, answer("["+strings.Join(entries, ",")+"]"))
	if err != nil || len(servers) != 1 || servers[0].Name != "ws7.lab" || servers[0].Free != 10 {
		t.Fatalf("found %+v, %v", servers, err)
	}
}

func TestQueryRefusesWhatIsNotAWholeBoundedList(t *testing.T) {
	for cause, handler := range map[string]http.HandlerFunc{
		"not a list": answer("<html>"),
		"cut short":  answer("[" + goodEntry),
		"over 10000": answer("[" + strings.Repeat(goodEntry+",", 10_001) + "0]"),
		"MiB":        answer(`["` + strings.Repeat("x", 33<<20) + `"]`),
		"status 302": http.RedirectHandler("/elsewhere", http.StatusFound).ServeHTTP,
	} {
		_, err := queryMock(t, handler)
		storetest.Fails(t, err, nil, cause)
	}
}
