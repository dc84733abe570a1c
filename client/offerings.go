package client

import (
	"context"
	"time"

	"github.com/gems-archive/gems/internal/wire"
)

// MaxOfferings bounds the recipes on offer.
const MaxOfferings = 256

// OfferingService lets those who may not run commands ask for the results of commands that an admin has chosen.
type OfferingService interface {
	// AddOffering approves a recipe for requests, with its inputs and tools as they are now.
	// It replaces any of the same name, and runs nothing.
	AddOffering(ctx context.Context, offering Offering) (Offering, error)
	// Offerings lists them by name.
	Offerings(ctx context.Context) ([]Offering, error)
	// Withdraw ends an offering. Its results stay.
	Withdraw(ctx context.Context, req WithdrawRequest) (Offering, error)
	// RequestResult is Make for an offering, with a value for each of its parameters.
	RequestResult(ctx context.Context, req ResultRequest, progress ProgressFunc) (RunResult, error)
}

// Offering is a Step in whose command and outputs {K} stands for the value of parameter K.
type Offering struct {
	Name  string `json:"name"`
	About string `json:"about,omitzero"`
	Step
	Parameters []Parameter `json:"parameters,omitempty"`
	// AddOffering sets the rest. A request is refused once the inputs or tools differ from Pins.
	Pins    []Pin     `json:"pins,omitempty"`
	Added   time.Time `json:"added,omitzero"`
	AddedBy string    `json:"added_by,omitzero"`
}

// Parameter takes one of its Choices or, if it has none, a decimal number from Min to Max.
// The number must be whole if neither of those has a point.
type Parameter struct {
	Name    string   `json:"name"`
	Choices []string `json:"choices,omitempty"`
	Min     string   `json:"min,omitzero"`
	Max     string   `json:"max,omitzero"`
}

// WithdrawRequest names an offering.
type WithdrawRequest struct {
	Name string `json:"name"`
}

// ResultRequest names an offering. Values holds K=V for each of its parameters.
type ResultRequest struct {
	Name   string   `json:"name"`
	Values []string `json:"values,omitempty"`
	// Added is set by gemsd, to the time of the offering against which it checked the caller's rights.
	Added time.Time `json:"-"`
}

// AddOffering implements Service.
func (r *Remote) AddOffering(ctx context.Context, offering Offering) (Offering, error) {
	return callRemote[Offering](ctx, r, "AddOffering", offering, NoProgress)
}

// Offerings implements Service.
func (r *Remote) Offerings(ctx context.Context) ([]Offering, error) {
	return callRemote[[]Offering](ctx, r, "Offerings", wire.None{}, NoProgress)
}

// Withdraw implements Service.
func (r *Remote) Withdraw(ctx context.Context, req WithdrawRequest) (Offering, error) {
	return callRemote[Offering](ctx, r, "Withdraw", req, NoProgress)
}

// RequestResult implements Service.
func (r *Remote) RequestResult(ctx context.Context, req ResultRequest, progress ProgressFunc) (RunResult, error) {
	return callRemote[RunResult](ctx, r, "RequestResult", req, progress)
}
