// Package chirptest runs the real chirp_server and catalog_server on loopback,
// for tests and benchmarks. Left to themselves, both listen on every interface
// and report to public catalogs. Kill and Restart are not for concurrent use.
package chirptest

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// serverUID runs a server that root started, as chirp_server will not run as root.
const serverUID = 9999

// Options may all be left out.
type Options struct {
	// Catalog is told of the server at once, and then every second.
	Catalog *Catalog
	// Owner and Name (default localhost) are what the catalog is told. It prefers
	// the name that the server's address resolves to.
	Owner, Name string
	// Auth lists the methods that the server accepts. The default is address.
	Auth []string
	// ACL is the root's access list. The default gives 127.0.0.1 every right.
	ACL string
	// Quota, if not zero, is how many bytes it takes. Each new connection rewrites the
	// record of it without a lock, so it holds only for one connection at a time.
	Quota int64
	// Flags are added to the command line, such as --read-only.
	Flags []string
}

// Server is one chirp_server.
type Server struct {
	process
	// Root is the folder on disk that it serves.
	Root string
}

// Start runs a server that keeps its data under dir, and waits until it serves
// and is in its catalog. For root, every user must be able to reach dir.
func Start(dir string, o Options) (*Server, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	s := &Server{process: process{dir: dir, program: "chirp_server", greeting: "address\n"}, Root: filepath.Join(dir, "root")}
	transient, acl := filepath.Join(dir, "transient"), filepath.Join(s.Root, ".__acl")
	err = errors.Join(os.MkdirAll(s.Root, 0o755), os.MkdirAll(transient, 0o755),
		os.WriteFile(acl, []byte(cmp.Or(o.ACL, "address:"+loopback+" rwlda")+"\n"), 0o644), Give(dir, s.Root, transient, acl))
	if err != nil {
		return nil, err
	}
	// Changing user undoes the kernel's tie to the parent, so the server watches too.
	args := []string{"--root=" + s.Root, "--transient=" + transient, "--catalog-name=" + cmp.Or(o.Name, "localhost"), "--parent-death"}
	if os.Geteuid() == 0 {
		args = append(args, "--user="+strconv.Itoa(serverUID))
	}
	if o.Owner != "" {
		args = append(args, "--owner="+o.Owner)
	}
	for method := range strings.FieldsSeq(cmp.Or(strings.Join(o.Auth, " "), "address")) {
		args = append(args, "--auth="+method)
	}
	if o.Quota > 0 {
		args = append(args, "--root-quota="+strconv.FormatInt(o.Quota, 10))
	}
	args = append(args, o.Flags...)
	err = s.startOnFreePort(func(string) []string {
		if o.Catalog == nil {
			// Its own address is one where no stranger listens.
			s.catalog = s.Address
			return append(args, "--advertise="+s.catalog)
		}
		s.catalog = o.Catalog.Address
		return append(args, "--advertise="+s.catalog, "--catalog-update=1s")
	})
	if err == nil && o.Catalog != nil {
		err = s.await(func() error { return o.Catalog.lists(s.Address) })
	}
	if err != nil {
		s.Kill()
		return nil, err
	}
	return s, nil
}

// URL names a folder of the server, such as "/gems", as a store.
func (s *Server) URL(path string) string { return "chirp://" + s.Address + path }

// Give hands files that a test made to the user that servers run as.
func Give(paths ...string) (err error) {
	if os.Geteuid() != 0 {
		return nil
	}
	for _, path := range paths {
		err = errors.Join(err, os.Lchown(path, serverUID, serverUID))
	}
	return err
}

// Catalog is one catalog_server.
type Catalog struct{ process }

// StartCatalog runs a catalog that keeps its history under dir.
func StartCatalog(dir string) (*Catalog, error) {
	c := &Catalog{process{dir: dir, program: "catalog_server", greeting: "GET /query.json HTTP/1.0\r\n\r\n"}}
	err := c.startOnFreePort(func(string) []string {
		c.catalog = c.Address
		return []string{"--update-host=" + c.Address, "--name=localhost", "--history=history"}
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Catalog) lists(address string) error {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 5 * time.Second}
	response, err := client.Get("http://" + c.Address + "/query.json")
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	var entries []struct {
		Port int `json:"port"`
	}
	if err := json.UnmarshalRead(response.Body, &entries); err != nil {
		return err
	}
	for _, entry := range entries {
		if net.JoinHostPort(loopback, strconv.Itoa(entry.Port)) == address {
			return nil
		}
	}
	return fmt.Errorf("the catalog does not list %s", address)
}

// RestartFull has the server refuse all further data.
func (s *Server) RestartFull() error {
	s.args = append(s.args, "--free-space=1P")
	return s.Restart()
}
