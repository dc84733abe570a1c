package config

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Notify says how a person is called. It is no part of Public: whoever can write
// to a store must not get to choose a command or an address.
type Notify struct {
	// Command is a program and its arguments.
	Command []string
	// Webhook and Heartbeat are URLs, which often hold a token.
	Webhook, Heartbeat Secret
	// After is how old a Problem gets before a person is called.
	After time.Duration
}

// SecretVariables names the environment variables that the configuration's secrets are read from.
func (c *Config) SecretVariables() []string {
	var names []string
	for _, s := range c.Stores {
		names = slices.Concat(names, s.AccessKey.Variables(), s.SecretKey.Variables(), s.SessionToken.Variables())
	}
	return slices.Concat(names, c.Notify.Webhook.Variables(), c.Notify.Heartbeat.Variables())
}

func (c *checker) notify(e notifyEntry, paths resolver) Notify {
	address := func(v value) Secret {
		return Secret{written: new(read(c, v, parseAddress, "")), label: v.key}
	}
	return Notify{
		Command: c.command(e.Command, paths),
		Webhook: address(e.Webhook), Heartbeat: address(e.Heartbeat),
		After: read(c, e.After, ParseDuration, day),
	}
}

func (c *checker) command(words []value, paths resolver) (argv []string) {
	for _, word := range words {
		argv = append(argv, word.text)
	}
	switch {
	case len(words) == 0:
	case !words[0].inList():
		return []string{"/bin/sh", "-c", argv[0]}
	case strings.Contains(argv[0], "/"):
		argv[0] = read(c, words[0], paths.path, "")
	}
	return argv
}

// parseAddress checks as much of a URL as is known before its variables are read.
func parseAddress(text string) (string, error) {
	text, err := parseCredential(strings.TrimSpace(text))
	if err == nil && !variableReference().MatchString(text) {
		err = CheckAddress(text)
	}
	return text, err
}

// CheckAddress refuses what is not a web address, without quoting it.
func CheckAddress(text string) error {
	if u, err := url.Parse(text); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return errors.New("not a web address; write it like https://host/path")
	}
	return nil
}
