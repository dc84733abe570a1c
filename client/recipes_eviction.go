package client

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
