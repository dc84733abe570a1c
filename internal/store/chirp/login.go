package chirp

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const (
	methodHostname, methodAddress, methodUnix = "hostname", "address", "unix"
	// defaultAuth leaves out unix, which lets the server name a file on this host.
	defaultAuth = methodHostname + "," + methodAddress
)

func parseMethods(auth string) ([]string, error) {
	var methods []string
	for method := range strings.SplitSeq(cmp.Or(auth, defaultAuth), ",") {
		method = strings.TrimSpace(method)
		if method != methodHostname && method != methodAddress && method != methodUnix {
			return nil, fmt.Errorf("%q is not a Chirp login method; use hostname, address or unix", method)
		}
		methods = append(methods, method)
	}
	return methods, nil
}

// login returns who the server takes us for, as its access lists spell it.
func (c *conn) login(address string, methods []string) (string, error) {
	for _, method := range methods {
		accepted, err := c.try(method)
		if err != nil {
			return "", err
		}
		if !accepted {
			continue
		}
		if _, err := c.line(); err != nil { // the method again
			return "", err
		}
		subject, err := c.line()
		return fmt.Sprintf("%s:%.200s", method, subject), err
	}
	return "", final{fmt.Errorf("the Chirp server %s refused the login by %s; set auth to a method that it accepts (hostname, address or unix), or have its owner add one with --auth",
		address, strings.Join(methods, " and "))}
}

func (c *conn) try(method string) (bool, error) {
	c.send(method)
	if offered, err := c.yes(); !offered {
		return false, err
	}
	verdict := c.yes
	if method == methodUnix {
		verdict = c.meetChallenge
	}
	if identified, err := verdict(); !identified {
		return false, err
	}
	return c.yes()
}

// meetChallenge creates the empty file that the server names, for as long as it looks.
func (c *conn) meetChallenge() (bool, error) {
	path, err := c.line()
	if err != nil {
		return false, err
	}
	if !filepath.IsAbs(path) || !strings.HasPrefix(filepath.Base(path), "challenge.") {
		c.send("no")
		return false, nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		c.send("no")
		return false, nil
	}
	_ = file.Close()
	defer func() { _ = os.Remove(path) }()
	c.send("yes")
	return c.yes()
}

// learnDescriptors asks whether the server keeps quotas. One that does numbers
// its own ledgers among a client's files, so a guess could write to one of them.
func (c *conn) learnDescriptors(folder string) error {
	err := c.ask("lsalloc", folder)()
	if c.firstFree = errors.Is(err, noQuotas); err == nil {
		_, err = c.line()
	}
	if isRefusal(err) {
		return nil
	}
	return err
}
