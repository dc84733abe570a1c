package client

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
