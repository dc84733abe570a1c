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

// LineageRequest names a file or folder.
type LineageRequest struct {
	Path Path `json:"path"`
}

// Lineage is a graph of files and the steps between them.
type Lineage struct {
	Files []LineageFile `json:"files"`
	Steps []LineageStep `json:"steps"`
	// Hidden says that steps were left out, as they use files outside the caller's paths.
	Hidden bool `json:"hidden,omitzero"`
	// Truncated says that the graph has more than MaxBatch files.
	Truncated bool `json:"truncated,omitzero"`
	// Incomplete says that the record of some pipeline cannot be read now.
	Incomplete bool `json:"incomplete,omitzero"`
}

// LineageFile is a file, or a folder that a step read as a whole.
type LineageFile struct {
	ID    FileID `json:"id"`
	Path  Path   `json:"path"`
	Kind  Kind   `json:"kind"`
	Size  int64  `json:"size"`
	State State  `json:"state"`
	Shelf Shelf  `json:"shelf,omitzero"`
	Proof Proof  `json:"proof,omitzero"`
	// Asked marks the files that the request named, and Gone those that have left the archive.
	Asked bool `json:"asked,omitzero"`
	Gone  bool `json:"gone,omitzero"`
	// Members lists those of a folder's files that are in the graph too.
	Members []FileID `json:"members,omitempty"`
}

// LineageStep is a recipe. Its IDs are those of Files.
type LineageStep struct {
	ID       FileID   `json:"id"`
	Command  []string `json:"command"`
	Meta     Meta     `json:"meta,omitzero"`
	Seconds  float64  `json:"seconds"`
	Approved bool     `json:"approved"`
	Inputs   []FileID `json:"inputs"`
	Tools    FileID   `json:"tools,omitzero"`
	Outputs  []FileID `json:"outputs"`
	// Pipeline names a step that is a pipeline's run. The commands of its Stages replace Command.
	Pipeline string     `json:"pipeline,omitzero"`
	Stages   [][]string `json:"stages,omitempty"`
}

// ForecastRequest names up to MaxBatch files.
type ForecastRequest struct {
	Files []FileID `json:"files"`
}

// Forecast is the work of a rebuild, from measured run times. Each step counts once.
type Forecast struct {
	Files          int64   `json:"files"`
	Steps          int64   `json:"steps"`
	ComputeSeconds float64 `json:"compute_seconds"`
	// WaitSeconds allows for the steps that run side by side.
	WaitSeconds float64 `json:"wait_seconds"`
}

// Rebuild says how to make a file again: run the Recipes in order, each in a folder
// that has its Pins, among which are the contents of its folders. The last one leaves the file at Output.
type Rebuild struct {
	Forecast
	Recipes []Recipe `json:"recipes"`
	Output  Path     `json:"output"`
	Proof   Proof    `json:"proof,omitzero"`
}

// PinRequest pins the files at or below Path, or with Unpin lets them go.
type PinRequest struct {
	Path  Path `json:"path"`
	Unpin bool `json:"unpin,omitzero"`
}

// PinReport counts the files there that have a recipe, and those that were stored again.
type PinReport struct {
	Files         int64       `json:"files"`
	RestoredFiles int64       `json:"restored_files"`
	Failed        []FileError `json:"failed,omitempty"`
}

// PlanRequest with Free set asks for the cheapest plan that frees at least that
// many bytes, over all copies.
type PlanRequest struct {
	Apply bool  `json:"apply,omitzero"`
	Free  int64 `json:"free,omitzero"`
}

// PlanReport covers the live files that have a recipe. Costs are for a month.
// After Apply it says what was done.
type PlanReport struct {
	Applied      bool    `json:"applied"`
	StoreAllCost float64 `json:"store_all_cost"`
	CurrentCost  float64 `json:"current_cost"`
	Cost         float64 `json:"cost"`
	// Evict and Restore have the paths of Changes.
	Evict   []Path       `json:"evict"`
	Restore []Path       `json:"restore"`
	Changes []PlanChange `json:"changes"`
	// SavedBytes is what the changes take off the stores, and FreedBytes what Apply did.
	SavedBytes int64 `json:"saved_bytes"`
	FreedBytes int64 `json:"freed_bytes"`
	// ShortBytes is the part of Free that no plan can reach.
	ShortBytes int64 `json:"short_bytes,omitzero"`
	// Kept says why files that have a recipe may not be evicted.
	Kept []PlanKept `json:"kept,omitempty"`
	// Failed could not be stored again.
	Failed []FileError `json:"failed,omitempty"`
	// Waiting names what keeps space from being freed yet.
	Waiting []string `json:"waiting,omitempty"`
}

// PlanChange is one file to evict or bring back.
type PlanChange struct {
	Path    Path `json:"path"`
	Restore bool `json:"restore,omitzero"`
	// Bytes counts all its copies.
	Bytes         int64   `json:"bytes"`
	ReadsPerMonth float64 `json:"reads_per_month"`
	// KeepCost and RebuildCost are a month of storing it, and of making it for each read.
	KeepCost    float64 `json:"keep_cost"`
	RebuildCost float64 `json:"rebuild_cost"`
	// WaitSeconds is what a reader waits while it is evicted.
	WaitSeconds float64 `json:"wait_seconds"`
	// Reason says why a file comes back although that costs more.
	Reason string `json:"reason,omitzero"`
}

// PlanKept is the files that stay for one reason, with the first few paths.
type PlanKept struct {
	Reason string `json:"reason"`
	Files  int64  `json:"files"`
	Bytes  int64  `json:"bytes"`
	Paths  []Path `json:"paths"`
}
