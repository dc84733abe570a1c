package config

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/gems-archive/gems/internal/lazy"
)

// No error in this file quotes a URL, which may have a password in it.

// The patterns do not count, since that makes them costly to compile at every start.
const maxHostLength, maxUserLength = 253, 128

var (
	// Neither may start with a dash, which ssh would read as an option.
	hostName = lazy.Regexp(`^\w[\w.-]*$`)
	userName = lazy.Regexp(`^[\pL\pN_][\pL\pM\pN_.@+-]*$`)
	// password also finds one with a slash in it, which a URL parser takes for a path.
	password = lazy.Regexp(`^[^/@]*:.*@`)

	defaultPorts = map[Kind]string{KindSFTP: "22", KindChirp: "9094"}
	chirpMethods = []string{"hostname", "address", "unix"}
	escapeInPath = strings.NewReplacer("%", "%25", "?", "%3F", "#", "%23", "@", "%40")

	errPassword = errors.New("a password does not belong in a URL; log in with a key (identity_file or ssh-agent), and write an @ in the path as %40")
)

// Remote is the URL of an SFTP or Chirp store, taken apart.
type Remote struct {
	// User may be empty, and Address has a port only if the URL does.
	User, Address string
	// Root starts with a slash. On SFTP, /~ is the home folder.
	Root string
}

// Remote takes the URL of an SFTP or Chirp store apart.
func (s Store) Remote() (Remote, error) {
	return parseRemote(s.Kind, strings.TrimPrefix(s.URL, string(s.Kind)+"://"))
}

// parseRemote reads what follows the scheme.
func parseRemote(kind Kind, text string) (Remote, error) {
	shape := "sftp://user@host:port/path, where user and port are optional and /~/ is the home folder"
	if kind == KindChirp {
		shape = "chirp://host:port/path, where the port is optional"
	}
	u, err := url.Parse("//" + text)
	switch {
	case password().MatchString(text) || err == nil && strings.Contains(u.User.String(), ":"):
		return Remote{}, errPassword
	case err != nil || u.Path == "" || strings.ContainsAny(text, "?#") || u.User != nil && (kind == KindChirp || !userName().MatchString(u.User.Username()) || utf8.RuneCountInString(u.User.Username()) > maxUserLength):
		return Remote{}, errors.New("write the URL as " + shape)
	}
	r := Remote{User: u.User.Username()}
	if r.Address, err = parseHost(u.Host); err != nil {
		return Remote{}, err
	}
	r.Root, err = parseRoot(u.Path)
	return r, err
}

func (r Remote) url(kind Kind) string {
	return string(kind) + "://" + strings.TrimPrefix(r.User+"@", "@") + r.Address + escapeInPath.Replace(r.Root)
}

// account is equal for two spellings of one login.
func (r Remote) account(kind Kind) string {
	u := url.URL{Host: r.Address}
	return r.User + "@" + net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPorts[kind]))
}

// parseHost reads host or host:port.
func parseHost(text string) (string, error) {
	text = strings.TrimSuffix(strings.TrimSpace(text), ":")
	u := url.URL{Host: text}
	_, notIP := netip.ParseAddr(u.Hostname())
	if bracketed := strings.HasPrefix(text, "["); bracketed && notIP != nil || !bracketed && !hostName().MatchString(u.Hostname()) || len(u.Hostname()) > maxHostLength {
		return "", errors.New("write the server as host or host:port, with an IPv6 address in [ ]")
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "1"), 10, 16); err != nil || port == 0 {
		return "", errors.New("a port is a number from 1 to 65535")
	}
	return text, nil
}

// parseRoot reads a folder on a server.
func parseRoot(text string) (string, error) {
	if slices.Contains(strings.Split(text, "/"), "..") || strings.Contains(text, "${") || strings.TrimSpace(text) != text ||
		strings.ContainsFunc(text, isHidden) || strings.ToValidUTF8(text, "") != text {
		return "", errors.New("the path may not hold .. as a part, ${ or an invisible character, or end with a space")
	}
	return path.Clean("/" + text), nil
}

// auth reads Chirp's methods, from a list or from one value with commas.
func (c *checker) auth(values []value) string {
	var methods []string
	for _, v := range values {
		for word := range strings.SplitSeq(v.text, ",") {
			if method := read(c, value{v.place, cmp.Or(word, " ")}, oneOf(chirpMethods...), ""); !slices.Contains(methods, method) {
				methods = append(methods, method)
			}
		}
	}
	return strings.Join(methods, ",")
}
