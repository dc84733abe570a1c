package chirp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	catalogPort    = "9097"
	catalogTimeout = 30 * time.Second
	// An entry takes about a kilobyte, and a catalog lists other services too.
	maxCatalogBytes = 32 << 20
	maxServers      = 10_000
	maxNameLength   = 253
	// maxBytes is above any real disk, and small enough to be summed.
	maxBytes = 1 << 56
)

// Server is what a catalog says of a Chirp server. Anybody may have said it.
type Server struct {
	// Name is a well-formed host name or IP address, in lower case.
	Name string
	Port int
	// Address is the IP address that the report came from. Owner is printable.
	Address, Owner string
	Free, Total    int64
	LastHeard      time.Time
}

// Query lists the Chirp servers in the catalog at host[:port]. Malformed entries
// are left out. It contacts no other host.
func Query(ctx context.Context, catalog string) ([]Server, error) {
	address, err := withPort(catalog, catalogPort)
	if err != nil {
		return nil, err
	}
	servers, err := query(ctx, address)
	if err != nil {
		return nil, fmt.Errorf("ask the Chirp catalog %s: %w; check its address, and that catalog_server runs there", address, err)
	}
	return servers, nil
}

func query(ctx context.Context, address string) ([]Server, error) {
	ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, (&url.URL{Scheme: "http", Host: address, Path: "/query.json"}).String(), nil)
	if err != nil {
		return nil, err
	}
	// A bare transport follows no redirect and knows no proxy.
	transport := http.Transport{DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 64 << 10}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered with status %d", response.StatusCode)
	}
	return parseCatalog(response.Body)
}

func parseCatalog(body io.Reader) ([]Server, error) {
	limited := &io.LimitedReader{R: body, N: maxCatalogBytes}
	// One odd entry must not hide the others.
	decoder := jsontext.NewDecoder(limited, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '[' {
		return nil, errors.New("its answer is not a list of servers")
	}
	var servers []Server
	for decoder.PeekKind() != ']' {
		value, err := decoder.ReadValue()
		if limited.N == 0 {
			return nil, fmt.Errorf("its answer is over %d MiB", maxCatalogBytes>>20)
		}
		if err != nil {
			return nil, fmt.Errorf("its list is cut short or malformed: %w", err)
		}
		if server, ok := parseServer(value); ok {
			servers = append(servers, server)
		}
		if len(servers) > maxServers {
			return nil, fmt.Errorf("it lists over %d Chirp servers", maxServers)
		}
	}
	return servers, nil
}

func parseServer(value jsontext.Value) (Server, bool) {
	var e struct {
		Type    string `json:"type"`
		Name    string `json:"name"`
		Port    uint16 `json:"port"`
		Address string `json:"address"`
		Owner   string `json:"owner"`
		Free    uint64 `json:"avail"`
		Total   uint64 `json:"total"`
		Heard   uint32 `json:"lastheardfrom"`
	}
	if json.Unmarshal(value, &e) != nil || e.Type != "chirp" || e.Port == 0 || !isHost(e.Name) || !isIP(e.Address) ||
		len(e.Owner) > maxNameLength || strings.ContainsFunc(e.Owner, isUnprintable) || e.Total > maxBytes {
		return Server{}, false
	}
	return Server{
		Name: strings.ToLower(e.Name), Port: int(e.Port), Address: e.Address, Owner: e.Owner,
		Free: int64(min(e.Free, e.Total)), Total: int64(e.Total), LastHeard: time.Unix(int64(e.Heard), 0),
	}, true
}

func isUnprintable(r rune) bool { return !unicode.IsPrint(r) }

func isIP(text string) bool {
	ip, err := netip.ParseAddr(text)
	return err == nil && ip.Zone() == "" && !ip.IsUnspecified() && !ip.IsMulticast()
}

func isHost(name string) bool {
	if _, err := netip.ParseAddr(name); err == nil {
		return isIP(name)
	}
	return name != "" && len(name) <= maxNameLength && name[0] != '-' && name[0] != '.' &&
		!strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII || !isPlain(byte(r)) })
}

// isPlain reports whether a byte may stand in a host name, or unescaped in a path.
func isPlain(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '.' || b == '_' || b == '-'
}

// withPort turns host[:port] into host:port.
func withPort(address, usual string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port = strings.Trim(address, "[]"), usual
	}
	if number, err := netip.ParseAddrPort("0.0.0.0:" + port); err != nil || number.Port() == 0 || !isHost(host) {
		return "", fmt.Errorf("%q is not a host's address; write host or host:port", address)
	}
	return net.JoinHostPort(host, port), nil
}
