package client

import "path/filepath"

// avoid keeps the walk of src out of the archive's own folders and keys. A key would
// end up on stores that it is kept from, a put of a store would feed on its own
// output, and closing the catalog's files would drop the
// locks that this process holds on them. The folders are never touched, since a
// store's mount may hang.
func (w *treeWalk) avoid(src string, own []string) error {
	typed, err := filepath.Abs(src)
	if err != nil {
		return err
	}
	// If it cannot be resolved, nothing is relative to the empty result.
	resolved, _ := filepath.EvalSymlinks(typed)
	w.own = map[Path]bool{}
	for _, folder := range own {
		for _, root := range []string{typed, resolved} {
			if rel, err := filepath.Rel(root, folder); err == nil {
				w.own[Path(rel)] = true
			}
		}
	}
	if w.own["."] {
		return Errorf(CodeUsage, "%q is a store, a key, a token or the state folder of this archive; name a folder of your own files", src)
	}
	return nil
}
