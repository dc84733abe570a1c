package client

import (
	"context"
	"strings"

	"github.com/gems-archive/gems/internal/wire"
)

// DoctorService examines the configuration and the stores.
type DoctorService interface {
	// Doctor changes nothing but for a probe on each store, which it removes.
	Doctor(ctx context.Context) (DoctorReport, error)
}

// Doctor implements Service.
func (r *Remote) Doctor(ctx context.Context) (DoctorReport, error) {
	return callRemote[DoctorReport](ctx, r, "Doctor", wire.None{}, NoProgress)
}

// DoctorReport is what is wrong, and what was measured on the way.
type DoctorReport struct {
	Stores []StoreExam `json:"stores"`
	// Findings has the faults first.
	Findings []Diagnosis `json:"findings"`
	// Daemon says that gemsd made the checks, with its own rights and credentials.
	Daemon bool `json:"daemon"`
}

// StoreExam is what Doctor measured of one store.
type StoreExam struct {
	Name string `json:"name"`
	URL  string `json:"url"`
	// Probed says that a probe was written, read back and deleted, and a folder listed.
	Probed bool `json:"probed"`
	// FreeBytes is the medium's, or -1 if that is not known.
	FreeBytes int64 `json:"free_bytes"`
	// The speeds are those of one small transfer, or zero if none was made.
	WriteBytesPerSecond int64 `json:"write_bytes_per_second"`
	ReadBytesPerSecond  int64 `json:"read_bytes_per_second"`
}

// Severity says whether gems can live with a finding.
type Severity string

// The severities.
const (
	SeverityFault   Severity = "fault"
	SeverityWarning Severity = "warning"
)

// Topic is what a finding is about.
type Topic string

// The topics.
const (
	TopicConfiguration Topic = "configuration"
	TopicArchive       Topic = "archive"
	TopicReachability  Topic = "reachability"
	TopicIdentity      Topic = "identity"
	TopicRights        Topic = "rights"
	TopicClock         Topic = "clock"
	TopicDurability    Topic = "durability"
	TopicSpace         Topic = "space"
	TopicSpeed         Topic = "speed"
	TopicIndependence  Topic = "independence"
	TopicKeys          Topic = "keys"
	TopicPool          Topic = "pool"
	TopicRecipes       Topic = "recipes"
)

// Diagnosis is one finding of Doctor.
type Diagnosis struct {
	Severity Severity `json:"severity"`
	Topic    Topic    `json:"topic"`
	// Subject is the store or pool, if it concerns just one.
	Subject string `json:"subject"`
	Problem string `json:"problem"`
	Fix     string `json:"fix"`
}

// Diagnose makes a finding of a message in gems' usual form, "cause; next step".
func Diagnose(severity Severity, topic Topic, subject, message string) Diagnosis {
	problem, fix, found := strings.Cut(strings.TrimSuffix(message, "."), "; ")
	if !found {
		fix = "correct that, and run `gemsctl doctor` again"
	}
	return Diagnosis{Severity: severity, Topic: topic, Subject: subject, Problem: problem, Fix: fix}
}
