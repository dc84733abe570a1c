package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/lazy"
)

const hiddenSecret = "[secret]"

var (
	variableReference = lazy.Regexp(`\$\{([A-Za-z_][A-Za-z0-9_]*)\}`)
	unbracedVariable  = lazy.Regexp(`^\$[A-Z_][A-Z0-9_]*$`)
)

// Secret is a credential as written: a literal, or text with ${VAR} in it. It
// is resolved only when it is used, so clients of the daemon need none.
type Secret struct {
	// written is a pointer because fmt skips Format for a Secret in an
	// unexported field, and would print a string.
	written *string
	// label names it in messages.
	label string
}

// NewSecret makes the credential that the named store has under key.
func NewSecret(store, key, written string) Secret {
	return Secret{written: &written, label: "store " + store + ": " + key}
}

// FlagSecret makes the credential that a command's flag holds.
func FlagSecret(flag, written string) Secret { return Secret{written: &written, label: flag} }

// Given reports whether the file has the secret.
func (s Secret) Given() bool { return s.text() != "" }

func (s Secret) text() string {
	if s.written == nil {
		return ""
	}
	return *s.written
}

// Variables names the environment variables that Resolve reads.
func (s Secret) Variables() []string {
	var names []string
	for _, match := range variableReference().FindAllStringSubmatch(s.text(), -1) {
		names = append(names, match[1])
	}
	return names
}

// Resolve returns the credential, with each ${VAR} read from the environment.
func (s Secret) Resolve() (string, error) {
	for _, name := range s.Variables() {
		if os.Getenv(name) == "" {
			return "", client.Errorf(client.CodeUsage,
				"%s needs the environment variable %s, which is unset or empty; export it, or for the service add it to the credentials file",
				s.label, name)
		}
	}
	return variableReference().ReplaceAllStringFunc(s.text(), func(reference string) string {
		return os.Getenv(strings.Trim(reference, "${}"))
	}), nil
}

// reference returns the secret if it is one ${VAR} and so reveals nothing.
func (s Secret) reference() string {
	if text := s.text(); variableReference().FindString(text) == text {
		return text
	}
	return ""
}

// String returns a placeholder.
func (Secret) String() string { return hiddenSecret }

// Format prints a placeholder under every verb.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, hiddenSecret) }

// MarshalText gives encoders a placeholder.
func (Secret) MarshalText() ([]byte, error) { return []byte(hiddenSecret), nil }

func parseCredential(text string) (string, error) {
	if unbracedVariable().MatchString(text) || strings.Contains(variableReference().ReplaceAllString(text, "x"), "${") {
		return "", errors.New("write an environment variable as ${NAME}, with letters, digits and _ between the braces")
	}
	return text, nil
}
