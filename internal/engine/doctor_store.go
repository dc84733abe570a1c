package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/crypt"
	"github.com/gems-archive/gems/internal/store/s3"
	"github.com/gems-archive/gems/internal/transfer"
)

const (
	// answerLimit lets a sleeping disk spin up. examLimit bounds all of a store's checks.
	answerLimit, examLimit = 20 * time.Second, 45 * time.Second
	speedProbe             = 4 << 20
	// speedProbesAtOnce bounds their memory, however many stores there are.
	speedProbesAtOnce = 8
	// At slowSpeed, refilling a terabyte takes twelve days.
	slowSpeed = 1e6
	maxSkew   = time.Minute
	// A store is nearly full with room for fewer blobs, or files, than this.
	fewBlobs, fewFiles = 16, 1000
)

// speedTurns is shared by all the checkups of a process.
var speedTurns = transfer.NewBudget(speedProbesAtOnce)

var errUnconfirmed = errors.New("it is marked unconfirmed, so it was not contacted; check it in the configuration, remove that line and run `gemsctl recover`")

// exam is the checks of one store, over a connection of its own.
type exam struct {
	findings
	client.StoreExam
	of     *checkup
	config config.Store
	// member has no name if the catalog does not know the store.
	member fleet.Member
	link   *transfer.Link
	// device is that of a directory store that is, or would be, in the right place.
	device uint64
}

func newExam(of *checkup, s config.Store, m fleet.Member) *exam {
	name := cmp.Or(s.Name, m.Name)
	return &exam{findings: findings{subject: name}, StoreExam: client.StoreExam{Name: name, URL: s.URL, FreeBytes: -1}, of: of, config: s, member: m}
}

// fail is a fault, except where the archive expects to do without the store.
func (x *exam) fail(topic client.Topic, err error) {
	if x.config.Pool != "" || x.member.Paused || x.member.Draining && x.member.Used == 0 {
		x.warn(topic, "%v", err)
	} else {
		x.fault(topic, err)
	}
}

func within(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("it did not finish answering in %s; check the store and its link", limit))
}

func (x *exam) run(ctx context.Context) {
	switch {
	case x.config.Unconfirmed:
		x.fail(client.TopicIdentity, errUnconfirmed)
		return
	case x.config.URL == "":
		x.fail(client.TopicReachability, errors.New(x.member.DownReason))
		return
	}
	opened, err := x.of.nodes.openStore(x.config)
	if err != nil {
		x.fault(client.TopicConfiguration, err)
		return
	}
	x.link = fleet.Connect(0, x.config, opened)
	defer x.link.Close()
	began := time.Now()
	limited, cancel := within(ctx, examLimit)
	defer cancel()
	if !x.checkIdentity(limited) {
		return
	}
	x.checkSpace(limited)
	advised := x.checkDurability(limited)
	if x.member.Paused {
		x.warn(client.TopicRights, "it is paused, so no probe was written; run `gemsctl store resume %s` when it is ready", x.Name)
		return
	}
	// A bucket with advice may keep what is deleted.
	costly := x.config.Price != config.Price{} || x.config.StorageClass != "" || advised && x.config.Kind == config.KindS3
	if x.member.Name == "" {
		defer x.tidyDirectory()()
	}
	if x.checkProbe(limited); x.Probed && !costly {
		x.checkSpeed(ctx, examLimit-time.Since(began))
	}
}

// markerAt returns errBlank for a store without a marker.
func markerAt(ctx context.Context, link *transfer.Link) (fleet.Marker, error) {
	marker, err := fleet.ReadMarker(ctx, link)
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, s3.ErrNoBucket) {
		err = errBlank
	}
	return marker, err
}

// checkIdentity reports whether a probe may be written: the marker is right, or
// the store is new and its folder exists.
func (x *exam) checkIdentity(ctx context.Context) bool {
	ctx, cancel := within(ctx, answerLimit)
	defer cancel()
	marker, err := markerAt(ctx, x.link)
	known := x.member.Name != ""
	switch {
	case errors.Is(err, crypt.ErrMismatch):
		x.fault(client.TopicKeys, err)
	case errors.Is(err, store.ErrUnreadable):
		x.fail(client.TopicRights, err)
	case err != nil && !errors.Is(err, errBlank) && !errors.Is(err, fleet.ErrBadMarker):
		x.fail(client.TopicReachability, err)
	case x.of.blind:
	case known:
		if err = fleet.Identify(ctx, x.of.view, x.member, x.link, x.of.archive); err != nil {
			x.fail(client.TopicIdentity, err)
		}
		return err == nil
	case errors.Is(err, errBlank):
		return x.checkBlank(ctx)
	case err != nil:
		x.fault(client.TopicIdentity, fmt.Errorf("%v; if the address is right, run `gemsctl store init %s`", err, x.Name))
	default:
		x.explainStranger(marker)
	}
	return false
}

func (x *exam) explainStranger(marker fleet.Marker) {
	members := x.of.view.Members
	twin := slices.IndexFunc(members, func(m fleet.Member) bool { return m.Marker == marker.Store })
	switch {
	case x.of.archive == "":
		x.fault(client.TopicIdentity, errors.New("it holds an archive already; run `gemsctl recover` to rebuild its catalog, or name an empty place"))
	case marker.Archive != x.of.archive:
		x.fault(client.TopicIdentity, errors.New("it belongs to another archive; check its url and what is mounted there"))
	case twin >= 0:
		x.fault(client.TopicIdentity, sameStore(x.Name, members[twin].Name))
	default:
		x.warn(client.TopicIdentity, "it has this archive's marker, but is not part of it; run `gemsctl init` to add it, or take it out of the configuration")
	}
}

func (x *exam) checkBlank(ctx context.Context) bool {
	if x.of.archive != "" {
		x.warn(client.TopicIdentity, "it is not part of the archive yet; run `gemsctl init`")
	}
	if _, err := x.of.view.CheckSeal(x.config, x.of.archive); err != nil && crypt.CheckKey(x.config.KeyFile) == nil {
		x.fault(client.TopicKeys, err)
	}
	err := x.link.List(ctx, store.TempFolder, func(store.Object) {})
	switch {
	case err == nil:
		// What is wrong with a key is a finding of its own.
		return x.config.KeyFile == "" || crypt.CheckKey(x.config.KeyFile) == nil
	case ctx.Err() != nil:
		x.fault(client.TopicReachability, err)
		return false
	case x.config.Kind == config.KindDir:
		place := localPlace(x.URL)
		if x.device = place.device; place.denied != nil {
			x.fault(client.TopicRights, fmt.Errorf("%s cannot be made in %s: %v; check the path and its mount, or let this user write there", x.URL, place.folder, place.denied))
			return false
		}
	}
	x.warn(client.TopicRights, "%s does not exist yet, so no probe was written; check the url and any mount, then run `gemsctl init`, which creates it", x.URL)
	return false
}

func (x *exam) checkSpace(ctx context.Context) {
	room := int64(-1)
	if x.member.Name != "" {
		room = x.of.view.RoomOn(x.member.ID)
	}
	space, err := x.link.Space(ctx)
	if err == nil && space.Total > 0 {
		x.FreeBytes, x.device = space.Free, space.Device
		if spare := max(space.Free-x.config.KeepFree, 0); room < 0 || spare < room {
			room = spare
		}
	}
	// A store that is meant to be small is not nearly full while it is nearly empty.
	if x.member.Name != "" && x.of.view.Crowded.Has(x.member.ID) {
		x.warn(client.TopicSpace, "it is near its max_files of %d, and takes no more data; run `gemsctl gc`, raise max_files or add a store", x.config.MaxFiles)
	} else if size := cmp.Or(x.config.Capacity, space.Total); room >= 0 && room <= min(fewBlobs*blob.TargetSize, size/10) {
		x.warn(client.TopicSpace, "it has room for only %s more; free some space there, change its capacity or keep_free, or add a store", humanize.Bytes(uint64(room)))
	}
	if space.Files > 0 && space.FreeFiles < fewFiles {
		x.warn(client.TopicSpace, "its file system has room for only %d more files; delete some there, or add a store", space.FreeFiles)
	}
}

// checkDurability reports whether the store had advice of its own.
func (x *exam) checkDurability(ctx context.Context) bool {
	if x.config.Kind == config.KindDir && localPlace(x.URL).inMemory {
		x.warn(client.TopicDurability, "%s is in memory, so a restart erases its copies; move the store to a disk", x.URL)
	}
	advice, err := x.link.Advice(ctx)
	if err != nil {
		x.warn(client.TopicDurability, "its settings could not be read: %v", err)
	}
	for _, sentence := range advice {
		x.warn(client.TopicDurability, "%s", sentence)
	}
	return err != nil || len(advice) > 0
}

func (x *exam) checkProbe(ctx context.Context) {
	// Listing all of a store that is in use would be an audit.
	folder := store.TempFolder
	if x.member.Name == "" {
		folder = ""
	}
	small, err := fleet.Exercise(ctx, x.link, fleet.SmallProbe, folder)
	if err != nil {
		x.fail(client.TopicRights, err)
		return
	}
	x.Probed = true
	if skew := small.Skew.Round(time.Second); skew.Abs() > maxSkew {
		x.warn(client.TopicClock, "its clock differs from this host's by %s, which misdates its copies; run NTP on both", skew.Abs())
	}
}

// checkSpeed times a larger probe. The wait for its turn is not held against the
// store, and one that hangs gives its turn up after limit.
func (x *exam) checkSpeed(ctx context.Context, limit time.Duration) {
	release, err := speedTurns.Reserve(ctx, speedProbe)
	if err != nil {
		return
	}
	defer release()
	ctx, cancel := within(ctx, limit)
	defer cancel()
	timed, err := fleet.Exercise(ctx, x.link, speedProbe, store.TempFolder)
	switch {
	case errors.Is(err, store.ErrNoRoom):
		x.warn(client.TopicSpace, "%v", err)
	case err != nil && ctx.Err() != nil:
		x.warn(client.TopicSpeed, "it did not take and return %s in %s; check the store and its link", humanize.Bytes(speedProbe), examLimit)
	case err != nil:
		x.fail(client.TopicRights, err)
	default:
		x.WriteBytesPerSecond, x.ReadBytesPerSecond = int64(speedProbe/timed.Write.Seconds()), int64(speedProbe/timed.Read.Seconds())
		if speed := min(x.WriteBytesPerSecond, x.ReadBytesPerSecond); speed < slowSpeed {
			x.warn(client.TopicSpeed, "it moves only %s a second, so repairs will be slow; check the store and its link", humanize.Bytes(uint64(speed)))
		}
	}
}

// tidyDirectory returns what removes the folder that a probe passes through,
// unless it was there before.
func (x *exam) tidyDirectory() func() {
	temps := filepath.Join(x.URL, store.TempFolder)
	if x.config.Kind == config.KindDir {
		if _, err := os.Lstat(temps); errors.Is(err, fs.ErrNotExist) {
			return func() { _ = os.Remove(temps) }
		}
	}
	return func() {}
}
