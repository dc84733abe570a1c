package client

import (
	"errors"
	"fmt"
)

// Code sorts errors by what the caller does next.
type Code string

// The codes of errors.
const (
	// CodeFailed is any failure with no better code.
	CodeFailed Code = "failed"
	// CodeUsage is a bad request or configuration.
	CodeUsage Code = "usage"
	// CodeNotFound is a path that the archive does not hold.
	CodeNotFound Code = "not_found"
	// CodeUnauthorized is a token that is missing, unknown, revoked or expired.
	CodeUnauthorized Code = "unauthorized"
	// CodeDenied is a request beyond the caller's rights.
	CodeDenied Code = "denied"
	// CodeBusy is a request over a rate limit. It may succeed later.
	CodeBusy Code = "busy"
)

// Error is a failure whose code survives the trip from the daemon.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Errorf makes an Error.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// CodeOf returns the code of err.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return CodeFailed
}

// FileError names one file that a command had to leave out, and why.
type FileError struct {
	Path   Path   `json:"path"`
	Reason string `json:"reason"`
}
