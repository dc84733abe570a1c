package client

import "slices"

// TokenService issues and revokes the tokens of remote users.
type TokenService interface{}

// Rights say what a caller may do. Each includes those before it.
type Rights string

// The rights.
const (
	RightsRead  Rights = "read"
	RightsWrite Rights = "write"
	RightsAdmin Rights = "admin"
)

// MaxGrantPaths bounds the paths of one Grant.
const MaxGrantPaths = 256

var rightsInOrder = []Rights{RightsRead, RightsWrite, RightsAdmin}

// Include reports whether r allows all that other does.
func (r Rights) Include(other Rights) bool {
	return slices.Index(rightsInOrder, r) >= max(slices.Index(rightsInOrder, other), 0)
}

// Grant is what a token or a local user may do.
type Grant struct {
	Rights Rights `json:"rights"`
	// Paths limits it to these files and folders. None means the whole archive.
	Paths []Path `json:"paths,omitempty"`
	// Run lets a writer run commands on the control host. An admin always may.
	Run bool `json:"run,omitzero"`
}

// Validate refuses a grant that does not mean what it seems to.
func (g Grant) Validate() error {
	switch {
	case !slices.Contains(rightsInOrder, g.Rights):
		return Errorf(CodeUsage, "the rights %.40q are unknown; choose read, write or admin", g.Rights)
	case g.Rights == RightsAdmin && len(g.Paths) > 0:
		return Errorf(CodeUsage, "admin rights cover the whole archive; leave the paths out, or choose write")
	case g.Rights == RightsRead && g.Run:
		return Errorf(CodeUsage, "a run stores its outputs, which a reader may not; choose write, or leave run out")
	case len(g.Paths) > MaxGrantPaths:
		return Errorf(CodeUsage, "%d paths are more than the limit of %d; name a folder that holds them", len(g.Paths), MaxGrantPaths)
	case slices.Contains(g.Paths, ""):
		return Errorf(CodeUsage, "a path is empty or the root; leave the paths out to grant the whole archive")
	}
	for _, p := range g.Paths {
		if err := p.Validate(); err != nil {
			return err
		}
	}
	return nil
}
