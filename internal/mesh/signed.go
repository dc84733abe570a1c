package mesh

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// ErrForged says that a message was not signed by the host that it had to come from.
var ErrForged = errors.New("the signature is wrong")

// ErrExpired says that a job or a probe is past its time.
var ErrExpired = errors.New("the job has expired")

// Signed is an Ed25519 signature, followed by the JSON that it covers.
type Signed []byte

// Signable is a message that can be signed. Its purpose is signed with it, so that one kind never passes for another.
type Signable interface{ Purpose() string }

// Purpose implements Signable.
func (Job) Purpose() string { return "job" }

// Purpose implements Signable.
func (Probe) Purpose() string { return "probe" }

func covered(purpose string, body []byte) []byte {
	return slices.Concat([]byte("gems mesh 1 "+purpose+"\n"), body)
}

// Sign returns a message under the host's signature.
func (i *Identity) Sign(message Signable) (Signed, error) {
	// An error message may quote a path that is not UTF-8.
	body, err := json.Marshal(message, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return nil, fmt.Errorf("sign a %s: %w", message.Purpose(), err)
	}
	return append(ed25519.Sign(i.key, covered(message.Purpose(), body)), body...), nil
}

// Open returns a message if the roster's host from has signed it.
func Open[T Signable](roster *Roster, from Name, signed Signed) (message T, err error) {
	peer, ok := roster.Peer(from)
	if !ok || len(peer.Key) != ed25519.PublicKeySize {
		return message, fmt.Errorf("%s is %w", from, ErrStranger)
	}
	if len(signed) < ed25519.SignatureSize {
		return message, ErrForged
	}
	signature, body := signed[:ed25519.SignatureSize], signed[ed25519.SignatureSize:]
	if !ed25519.Verify(peer.Key, covered(message.Purpose(), body), signature) {
		return message, ErrForged
	}
	err = json.Unmarshal(body, &message)
	return message, err
}

// OpenJob returns a job that the control host has signed, and that has not expired.
func (t *Trust) OpenJob(signed Signed) (Job, error) {
	job, err := Open[Job](t.Roster, Controller, signed)
	return job, t.current(job.Expires, err)
}

// OpenProbe is OpenJob for a probe.
func (t *Trust) OpenProbe(signed Signed) (Probe, error) {
	probe, err := Open[Probe](t.Roster, Controller, signed)
	return probe, t.current(probe.Expires, err)
}

func (t *Trust) current(expires time.Time, err error) error {
	if err == nil && t.Now().After(expires) {
		return ErrExpired
	}
	return err
}

// Header returns the message as the value of an HTTP header.
func (s Signed) Header() string { return base64.RawURLEncoding.EncodeToString(s) }

// FromHeader undoes Header. Text that is not a message gives one that does not open.
func FromHeader(value string) Signed {
	signed, err := base64.RawURLEncoding.DecodeString(value)
	if err != nil {
		return nil
	}
	return signed
}
