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
	"sync"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/fleet"
)

// findings is a list that says what is wrong with one subject.
type findings struct {
	subject string
	list    []client.Diagnosis
}

func (f *findings) add(severity client.Severity, topic client.Topic, format string, args ...any) {
	f.list = append(f.list, client.Diagnose(severity, topic, f.subject, fmt.Sprintf(format, args...)))
}

func (f *findings) fault(topic client.Topic, err error) {
	f.add(client.SeverityFault, topic, "%v", err)
}

func (f *findings) warn(topic client.Topic, format string, args ...any) {
	f.add(client.SeverityWarning, topic, format, args...)
}

// checkup is one run of doctor.
type checkup struct {
	findings
	cfg *config.Config
	// view has no members, and archive is empty, without a catalog.
	view    *fleet.View
	archive string
	nodes   *nodeBook
	// blind says that there is a catalog which cannot be read, so that an
	// unmounted store cannot be told from a new one.
	blind bool
}

// Doctor is Engine.Doctor for a configuration whose archive may not exist or open.
func Doctor(ctx context.Context, cfg *config.Config) (client.DoctorReport, error) {
	c := checkup{cfg: cfg, nodes: new(nodeBook), view: &fleet.View{Config: cfg}}
	if _, err := os.Stat(filepath.Join(cfg.StateDir, catalogName)); errors.Is(err, fs.ErrNotExist) {
		c.warn(client.TopicArchive, "%v", noCatalog(cfg))
	} else if e, err := Open(ctx, cfg, Options{Mode: Read}); err != nil && err.Error() == noCatalog(cfg).Error() {
		// An init or a recovery that was refused has left an empty one.
		c.warn(client.TopicArchive, "%v", err)
	} else if err != nil {
		c.fault(client.TopicArchive, err)
		c.blind = true
	} else {
		report, err := e.Doctor(ctx)
		return report, errors.Join(err, e.Close())
	}
	if err := cfg.CheckRules(nil); err != nil && !c.blind {
		c.fault(client.TopicConfiguration, err)
	}
	return c.run(ctx)
}

// Doctor implements client.Service.
func (e *Engine) Doctor(ctx context.Context) (report client.DoctorReport, err error) {
	c := checkup{nodes: e.nodes}
	if err := cmp.Or(e.followFile(ctx), e.checkRules(ctx, e.archive.Fleet.Config())); err != nil {
		c.fault(client.TopicConfiguration, err)
	}
	e.archive.Fleet.RetryLogins()
	facts, err := e.archive.Facts(ctx)
	if err != nil {
		return report, err
	}
	if c.view, err = e.archive.Fleet.View(ctx); err != nil {
		return report, err
	}
	c.cfg, c.archive = c.view.Config, facts.Archive
	report, err = c.run(ctx)
	report.Daemon = e.mode == Daemon
	return report, err
}

func (c *checkup) run(ctx context.Context) (report client.DoctorReport, err error) {
	exams := c.exams()
	pools := make([]findings, len(c.cfg.Pools))
	var running sync.WaitGroup
	for _, x := range exams {
		running.Go(func() { x.run(ctx) })
	}
	for i, pool := range c.cfg.Pools {
		running.Go(func() { pools[i] = c.checkPool(ctx, pool) })
	}
	c.checkKeys()
	c.checkUsers()
	c.checkRecipes(ctx)
	running.Wait()
	c.checkStateFolder(exams)
	c.checkIndependence(exams)

	for _, x := range exams {
		report.Stores, c.list = append(report.Stores, x.StoreExam), append(c.list, x.list...)
	}
	for _, pool := range pools {
		c.list = append(c.list, pool.list...)
	}
	slices.SortStableFunc(c.list, func(a, b client.Diagnosis) int { return cmp.Compare(a.Severity, b.Severity) })
	report.Findings = c.list
	return report, ctx.Err()
}

// exams covers the configured stores, then those that only the catalog knows.
func (c *checkup) exams() (exams []*exam) {
	for _, s := range c.cfg.Stores {
		m, _ := c.view.Named(s.Name)
		exams = append(exams, newExam(c, s, m))
	}
	for _, m := range c.view.Members {
		if _, configured := c.cfg.Store(m.Name); !configured {
			exams = append(exams, newExam(c, m.Config, m))
		}
	}
	return exams
}
