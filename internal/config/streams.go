package config

import (
	"cmp"
	"errors"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Bounds of a stream's sealing. A sealed file is read into memory whole.
const (
	MinSealSize, MaxSealSize = 1000, 64 << 20
	MinSealAfter             = 100 * time.Millisecond
	MaxSealAfter             = 366 * 24 * time.Hour
)

// Streams says where the live log is kept, and when it is sealed.
type Streams struct {
	// Folder is absolute, and holds the embedded live log.
	Folder string
	// SealSize and SealAfter hold for the streams that set none.
	SealSize  int64
	SealAfter time.Duration
	// LiveLimit bounds each stream's live log.
	LiveLimit int64
	// KeepFree is how much of Folder's disk the live log leaves to others. Zero lets gemsd choose.
	KeepFree int64
	// NATS lists the URLs of an outside cluster, separated by commas. Empty embeds a server.
	NATS                    string
	NATSCredentials, NATSCA string
	// Replicas is how many of that cluster's servers keep each new live log.
	Replicas int
}

type streamsEntry struct {
	Place           place
	SealSize        value   `key:"seal_size"`
	SealAfter       value   `key:"seal_after"`
	LiveLimit       value   `key:"live_limit"`
	KeepFree        value   `key:"keep_free"`
	NATS            []value `key:"nats"`
	NATSCredentials value   `key:"nats_credentials"`
	NATSCA          value   `key:"nats_ca"`
	Replicas        value   `key:"replicas"`
}

func (c *checker) streams(e streamsEntry, paths resolver, stateDir string) Streams {
	if stray := cmp.Or(e.NATSCredentials, e.NATSCA, e.Replicas); stray.given() && e.NATS == nil {
		c.failf(stray.place, "only an outside cluster takes this key; remove it, or add nats")
	}
	return Streams{
		Folder:          filepath.Join(stateDir, "streams"),
		SealSize:        read(c, e.SealSize, ParseSealSize, 16<<20),
		SealAfter:       read(c, e.SealAfter, ParseSealAfter, 10*time.Minute),
		LiveLimit:       read(c, e.LiveLimit, parseLiveLimit, 10e9),
		KeepFree:        read(c, e.KeepFree, parseCapacity, 0),
		NATS:            c.natsServers(e.NATS),
		NATSCredentials: read(c, e.NATSCredentials, paths.path, ""),
		NATSCA:          read(c, e.NATSCA, paths.path, ""),
		Replicas:        read(c, e.Replicas, parseReplicas, 1),
	}
}

// natsServers reads URLs, from a list or from one value with commas.
func (c *checker) natsServers(values []value) string {
	var servers []string
	for _, v := range values {
		for text := range strings.SplitSeq(v.text, ",") {
			servers = append(servers, read(c, value{v.place, cmp.Or(text, " ")}, parseNATS, ""))
		}
	}
	return strings.Join(servers, ",")
}

// ParseSealSize reads the size at which a stream is sealed.
func ParseSealSize(text string) (int64, error) {
	size, err := ParseSize(text)
	if err == nil && (size < MinSealSize || size > MaxSealSize) {
		err = errors.New("a sealed file's size is from 1kB to 64MiB")
	}
	return size, err
}

// ParseSealAfter reads the age at which a stream is sealed.
func ParseSealAfter(text string) (time.Duration, error) {
	age, err := parsePositiveDuration(text)
	if err == nil && (age < MinSealAfter || age > MaxSealAfter) {
		err = errors.New("the time until sealing is from 100ms to 366d")
	}
	return age, err
}

func parseLiveLimit(text string) (int64, error) {
	size, err := ParseSize(text)
	if err == nil && size < 5e6 {
		err = errors.New("a live log needs at least 5MB; write it like 10GB")
	}
	return size, err
}

func parseReplicas(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > 5 {
		return 0, errors.New("JetStream keeps from 1 to 5 replicas")
	}
	return n, nil
}
