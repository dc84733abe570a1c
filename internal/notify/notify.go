// Package notify delivers messages to a person, by a command or a webhook, and
// pings a heartbeat. It decides nothing, tries once, and its errors never hold a URL.
package notify

import (
	"context"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/gems-archive/gems/internal/config"
)

// maxText is in characters, and within what chat services take.
const maxText = 2000

// Event is why a message is sent.
type Event string

// The events.
const (
	Raised   Event = "raised"
	Reminder Event = "reminder"
	Cleared  Event = "cleared"
	Test     Event = "test"
	// Triggered tells of records that met a trigger's condition.
	Triggered Event = "triggered"
)

// Message is what a command reads and a webhook receives. Fields are only ever added.
type Message struct {
	Event Event `json:"event"`
	// Cause is the same in every message about one thing.
	Cause   string    `json:"cause"`
	Text    string    `json:"text"`
	Since   time.Time `json:"since"`
	Host    string    `json:"host"`
	Archive string    `json:"archive"`
}

// Channel is a way to send. Its name is its key in the configuration.
type Channel string

// The channels.
const (
	Command Channel = "command"
	Webhook Channel = "webhook"
	// Heartbeat carries no message, only the fact that it was sent.
	Heartbeat Channel = "heartbeat"
)

// Configured reports whether the channel is set up.
func (c Channel) Configured(cfg *config.Config) bool {
	switch c {
	case Command:
		return len(cfg.Notify.Command) > 0
	case Webhook:
		return cfg.Notify.Webhook.Given()
	}
	return cfg.Notify.Heartbeat.Given()
}

// Send tries once to deliver m. If time runs out, the error matches context.DeadlineExceeded.
func (c Channel) Send(ctx context.Context, cfg *config.Config, m Message) (err error) {
	m.Text, m.Since = oneLine(m.Text), m.Since.UTC().Truncate(time.Second)
	switch c {
	case Command:
		err = run(ctx, cfg, m)
	case Webhook:
		err = post(ctx, cfg.Notify.Webhook, m)
	case Heartbeat:
		err = ping(ctx, cfg.Notify.Heartbeat)
	}
	if err != nil {
		return fmt.Errorf("notify.%s failed: %w", c, err)
	}
	return nil
}

// oneLine keeps text from stores and commands from steering a terminal or a mail's headers.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return ' '
	}, fmt.Sprintf("%.*s", maxText, text))
}
