package keeper

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/config"
)

// Limits of streams.
const (
	MaxStreams = 1000
	MaxName    = 1024
	maxMirrors = 64
	maxEarlier = 64
	// notesVersion is that of a stream's definition and indexes.
	notesVersion = 1
	originLength = 24
)

// definition is a stream's file stream.json.
type definition struct {
	Version int         `json:"version"`
	Name    client.Path `json:"name"`
	Salt    string      `json:"salt"`
	// ID begins with the origin.
	ID      string              `json:"id"`
	Earlier []client.Cursor     `json:"earlier,omitempty"`
	Format  client.StreamFormat `json:"format"`
	Meta    client.Meta         `json:"meta,omitzero"`
	Sealing client.Sealing      `json:"sealing,omitzero"`
	Mirrors []string            `json:"mirrors,omitempty"`
	Created time.Time           `json:"created"`
	// Lost is when its live log was last found to have lost records.
	Lost    time.Time `json:"lost,omitzero"`
	Closed  bool      `json:"closed,omitzero"`
	Removed bool      `json:"removed,omitzero"`
}

func define(name client.Path, format client.StreamFormat, now time.Time) definition {
	d := definition{Version: notesVersion, Name: name, Salt: rand.Text(), Format: cmp.Or(format, client.FormatLines), Created: now.UTC()}
	d.ID = d.origin()
	return d
}

// origin names the live log. It follows from the name, so no forged definition can lead to another stream's.
func (d *definition) origin() string {
	return blob.Sum(fmt.Appendf(nil, "%q %q", d.Name, d.Salt)).String()[:originLength]
}

// renew gives the stream another ID, since the positions from one on will be used again.
func (d *definition) renew(from int64, now time.Time) {
	d.Earlier = append(slices.Clone(d.Earlier[max(len(d.Earlier)-maxEarlier+1, 0):]), client.Cursor{Stream: d.ID, Position: from})
	for i := range d.Earlier {
		d.Earlier[i].Position = min(d.Earlier[i].Position, from)
	}
	d.ID, d.Lost = d.origin()+blob.Sum([]byte(rand.Text())).String()[:8], now.UTC()
}

// with applies the settings that a request gives.
func (d definition) with(req client.StreamRequest) (definition, error) {
	if req.Format != "" && req.Format != d.Format {
		return d, client.Errorf(client.CodeUsage, "stream %q has the format %s, not %.20s; use that, or another stream", d.Name, d.Format, req.Format)
	}
	if err := req.Meta.Validate(); err != nil {
		return d, err
	}
	if d.Meta = req.Meta.Over(d.Meta); req.Sealing != nil {
		d.Sealing = *req.Sealing
	}
	if req.Mirrors != nil {
		d.Mirrors = slices.Compact(slices.Sorted(slices.Values(*req.Mirrors)))
	}
	return d, d.check()
}

func (d *definition) check() error {
	seconds := d.Sealing.Seconds
	switch {
	case d.Version != notesVersion:
		return fmt.Errorf("its definition is of version %d and this release knows %d; upgrade gems", d.Version, notesVersion)
	case !strings.HasPrefix(d.ID, d.origin()) || len(d.ID) > 2*originLength || strings.Trim(d.ID, "0123456789abcdef") != "" || len(d.Earlier) > maxEarlier:
		return fmt.Errorf("its definition has an impossible id")
	case archive.SealedSuffixes[d.Format] == "":
		return client.Errorf(client.CodeUsage, "%.20q is not a format; use lines, json or bytes", d.Format)
	case d.Sealing.Size != 0 && (d.Sealing.Size < config.MinSealSize || d.Sealing.Size > config.MaxSealSize):
		return client.Errorf(client.CodeUsage, "a sealed file's size is from %d to %d bytes", config.MinSealSize, config.MaxSealSize)
	case seconds != 0 && !(seconds >= config.MinSealAfter.Seconds() && seconds <= config.MaxSealAfter.Seconds()):
		return client.Errorf(client.CodeUsage, "the time until sealing is from %v to %.0f seconds", config.MinSealAfter.Seconds(), config.MaxSealAfter.Seconds())
	case len(d.Mirrors) > maxMirrors:
		return client.Errorf(client.CodeUsage, "%d mirrors are more than the limit of %d", len(d.Mirrors), maxMirrors)
	}
	return cmp.Or(checkName(d.Name), d.Meta.Validate())
}

func checkName(name client.Path) error {
	switch {
	case name == "":
		return client.Errorf(client.CodeUsage, "a stream needs a name, which is the folder that it is sealed into, such as raw/probe")
	case len(name) > MaxName:
		return client.Errorf(client.CodeUsage, "the stream's name is %d bytes long and the limit is %d; use a shorter one", len(name), MaxName)
	case slices.Contains(strings.Split(string(name), "/"), archive.StreamNotes):
		return client.Errorf(client.CodeUsage, "a stream's name cannot have %s as a part; choose another", archive.StreamNotes)
	}
	return name.Validate()
}

// sealing fills in the configuration's defaults.
func (d *definition) sealing(settings config.Streams) (size int64, after time.Duration) {
	return cmp.Or(d.Sealing.Size, settings.SealSize), cmp.Or(time.Duration(d.Sealing.Seconds*float64(time.Second)), settings.SealAfter)
}

func (d *definition) describe() client.Stream {
	return client.Stream{Name: d.Name, ID: d.ID, Earlier: d.Earlier, Format: d.Format, Meta: d.Meta, Sealing: d.Sealing, Mirrors: d.Mirrors, Created: d.Created, Closed: d.Closed}
}

const definitionName = archive.StreamNotes + "/stream.json"

func (d *definition) dataPath(first int64) client.Path {
	return d.Name.Join(client.Path(fmt.Sprintf("%0*d%s", archive.PositionDigits, first, archive.SealedSuffixes[d.Format])))
}

func indexPath(name client.Path, first int64) client.Path {
	return name.Join(client.Path(fmt.Sprintf("%s/%0*d.json", archive.StreamNotes, archive.PositionDigits, first)))
}

// pastIndexes sorts after every index and before the definition: ":" follows "9".
func pastIndexes(name client.Path) client.Path { return name.Join(archive.StreamNotes + "/:") }
