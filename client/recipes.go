package client

import (
	"context"
	"time"
)

// Limits of recipes.
const (
	// MaxRuns bounds the runs of one request.
	MaxRuns = 10_000
	// MaxRecipeFiles bounds the files below one input, the tools, or the outputs of one run.
	MaxRecipeFiles = 100_000
	// MaxRecipePaths bounds the inputs, and the outputs, that one run names.
	MaxRecipePaths = 4096
	// MaxCommandBytes bounds a command together with its environment.
	MaxCommandBytes = 128 << 10
)

// RecipeService makes files from other files, and knows how each was made.
type RecipeService interface {
	// Make returns the outputs of each request, and makes those that it lacks. Runs
	// go in parallel; one that reads another's output waits for it.
	Make(ctx context.Context, req RunRequest, progress ProgressFunc) ([]RunResult, error)
	// AddRecipe attaches a recipe to files that are stored already. It runs nothing.
	AddRecipe(ctx context.Context, req AddRecipeRequest) (Recipe, error)
	// Recipes lists recipes, oldest first.
	Recipes(ctx context.Context, req RecipesRequest) ([]Recipe, error)
	// RecipeLog returns what a run printed.
	RecipeLog(ctx context.Context, req RecipeLogRequest) (RecipeLog, error)
	// Trial rebuilds the stored files at or below a path, and records whether the bytes were the same.
	Trial(ctx context.Context, req TrialRequest, progress ProgressFunc) ([]TrialResult, error)
	// Approve lets recovered recipes run again.
	Approve(ctx context.Context, req ApproveRequest) (ApproveReport, error)
	// Lineage returns what a path was made from, and what was made from it.
	Lineage(ctx context.Context, req LineageRequest) (Lineage, error)
	// Forecast says what it takes to rebuild those of some files that are evicted.
	Forecast(ctx context.Context, req ForecastRequest) (Forecast, error)
	// Pin exempts files from eviction, and stores those again that are evicted.
	Pin(ctx context.Context, req PinRequest, progress ProgressFunc) (PinReport, error)
	// Plan weighs storing against recomputing, and with Apply acts on it.
	Plan(ctx context.Context, req PlanRequest, progress ProgressFunc) (PlanReport, error)
}

// Step is a command and the files that it reads and writes. It runs in a scratch
// folder where files have their archive paths.
type Step struct {
	Command []string `json:"command"`
	// Program is where the caller's PATH finds Command[0], if that is a bare name and
	// the tools lack it. With none, the executor's own PATH is searched.
	Program string `json:"program,omitzero"`
	// Env holds NAME=VALUE. It is stored with the recipe, so it must hold no secret.
	Env []string `json:"env,omitempty"`
	// Inputs and Outputs name files or folders.
	Inputs  []Path `json:"inputs,omitempty"`
	Outputs []Path `json:"outputs"`
	// Tools names a program, an unpacked environment or an image in the archive.
	Tools Path `json:"tools,omitzero"`
	// Sealed keeps the host's programs out of reach in the first run too.
	Sealed bool `json:"sealed,omitzero"`
	// Meta holds the parameters. The outputs get them as metadata, and the command
	// as environment variables.
	Meta Meta `json:"meta,omitzero"`
	// TimeoutSeconds, if not zero, replaces recipes.timeout.
	TimeoutSeconds float64 `json:"timeout_seconds,omitzero"`
}

// RunRequest asks for the results of some steps. An output that an earlier run
// made becomes a version; any other file is displaced only with Replace.
type RunRequest struct {
	Steps   []Step `json:"steps"`
	Replace bool   `json:"replace,omitzero"`
}

// RunResult answers one step.
type RunResult struct {
	Reused bool `json:"reused"`
	// Recipe also names the log of a run that failed.
	Recipe  FileID `json:"recipe,omitzero"`
	Meta    Meta   `json:"meta,omitzero"`
	Outputs []Path `json:"outputs"`
	Files   int64  `json:"files"`
	Bytes   int64  `json:"bytes"`
	// Seconds is how long the command took, now or when it was first run.
	Seconds float64 `json:"seconds"`
	// DegradedFiles are stored but below their rule, for these Reasons.
	DegradedFiles int64    `json:"degraded_files,omitzero"`
	Reasons       []string `json:"reasons,omitempty"`
	// Error says why nothing was stored, and LogTail is the last that the command printed.
	Error   string `json:"error,omitzero"`
	LogTail string `json:"log_tail,omitzero"`
	// Unavailable says that the cause was an input that cannot be read or rebuilt now.
	Unavailable bool `json:"unavailable,omitzero"`
}

// AddRecipeRequest describes how stored files were made. Seconds is the run time,
// if it is known; the first trial measures it.
type AddRecipeRequest struct {
	Step
	Seconds float64 `json:"seconds,omitzero"`
}

// Recipe is a Step, with its inputs pinned by content.
type Recipe struct {
	ID FileID `json:"id"`
	Step
	Added   time.Time `json:"added"`
	Seconds float64   `json:"seconds"`
	// Approved is false for a recipe that recover found, until an operator has reviewed it.
	Approved bool `json:"approved"`
	// Pins has the inputs and then the tools, as they were.
	Pins []Pin `json:"pins,omitempty"`
	// Hidden says that the recipe uses files outside the caller's paths. Only its ID and the caller's Outputs are given.
	Hidden bool `json:"hidden,omitzero"`
}

// Pin is a file, or a folder's whole contents, that a recipe reads.
type Pin struct {
	ID   FileID `json:"id"`
	Path Path   `json:"path"`
	Kind Kind   `json:"kind"`
	// A folder's Size is that of its files, and its SHA256 a digest of their names and hashes.
	Size       int64 `json:"size,omitzero"`
	SHA256     Hash  `json:"sha256,omitzero"`
	Executable bool  `json:"executable,omitzero"`
	Target     Path  `json:"target,omitzero"`
}

// RecipesRequest selects the recipes that made the files at or below Path, or the
// one with this ID. With Pending it keeps only those that wait for approval, and adds
// those that these files are made from.
type RecipesRequest struct {
	Path    Path   `json:"path,omitzero"`
	ID      FileID `json:"id,omitzero"`
	Pending bool   `json:"pending,omitzero"`
}

// RecipeLogRequest names a recipe or a failed run by ID, or a recipe by a file that it made.
type RecipeLogRequest struct {
	Path Path   `json:"path,omitzero"`
	ID   FileID `json:"id,omitzero"`
}

// RecipeLog has the output of the run that made a recipe's files, and that of the
// last run, trial or rebuild that failed. Both are any bytes.
type RecipeLog struct {
	Recipe  FileID `json:"recipe"`
	Log     string `json:"log"`
	Failure string `json:"failure,omitzero"`
}

// Proof is what a trial rebuild showed.
type Proof string

// The proofs.
const (
	// Untried files have had no trial.
	Untried Proof = ""
	// Sealed: the same bytes, with no host program in reach.
	Sealed Proof = "sealed"
	// OnHost: the same bytes, but only with the host's programs.
	OnHost Proof = "host"
	// Differs: other bytes, so the file is irreplaceable.
	Differs Proof = "differs"
)

// Holds reports whether the trial gave the same bytes.
func (p Proof) Holds() bool { return p == Sealed || p == OnHost }

// TrialRequest names a file or folder.
type TrialRequest struct {
	Path Path `json:"path"`
}

// TrialResult is one file's trial. Reason explains any Proof but Sealed.
type TrialResult struct {
	ID     FileID `json:"id"`
	Path   Path   `json:"path"`
	Recipe FileID `json:"recipe"`
	Proof  Proof  `json:"proof"`
	Reason string `json:"reason,omitzero"`
}

// ApproveRequest names recipes. All approves every one that waits.
type ApproveRequest struct {
	Recipes []FileID `json:"recipes,omitempty"`
	// Entries names journal entries that only a pool has, as EPOCH-SEQ.
	Entries []string `json:"entries,omitempty"`
	All     bool     `json:"all,omitzero"`
}

// ApproveReport counts what was approved, and what still waits.
type ApproveReport struct {
	Approved        int64          `json:"approved"`
	Pending         int64          `json:"pending"`
	ApprovedEntries int64          `json:"approved_entries"`
	PendingEntries  []PendingEntry `json:"pending_entries,omitempty"`
}
