package metadb

import "github.com/gems-archive/gems/client"

// Trigger is a trigger with the identity under which it acts.
type Trigger struct {
	client.Trigger
	Principal string `json:"principal"`
}

// Followers is one kind of what follows streams.
type Followers[T any] struct{ kind string }

// The kinds of follower.
var (
	Subscriptions = Followers[client.Subscription]{"subscription"}
	Triggers      = Followers[Trigger]{"trigger"}
)

func (k Followers[T]) where(r *Reader, condition string, args ...any) []T {
	found := []T{}
	var details string
	r.each(`SELECT details FROM followers WHERE kind = ? AND `+condition+` ORDER BY stream, name, owner`, append([]any{k.kind}, args...), func() {
		found = append(found, decode[T](r, details))
	}, &details)
	return found
}

// Under lists those on the streams at and below a path. An empty owner stands for all.
func (k Followers[T]) Under(r *Reader, path client.Path, owner string) []T {
	from, to := inside(path)
	const under = `(stream = ? OR stream >= ? AND stream < ?)`
	if owner == "" {
		return k.where(r, under, path, from, to)
	}
	return k.where(r, `owner = ? AND `+under, owner, path, from, to)
}

// Find returns the one of a name.
func (k Followers[T]) Find(r *Reader, f client.Follower) (T, bool) {
	return firstOf(k.where(r, `owner = ? AND stream = ? AND name = ?`, f.Owner, f.Stream, f.Name))
}

// Count counts those of one owner.
func (k Followers[T]) Count(r *Reader, owner string) int {
	return scalar[int](r, `SELECT count(*) FROM followers WHERE kind = ? AND owner = ?`, k.kind, owner)
}

// Save adds or replaces one.
func (k Followers[T]) Save(tx *Tx, f client.Follower, details T) {
	tx.exec(`INSERT OR REPLACE INTO followers VALUES (?, ?, ?, ?, ?)`, k.kind, f.Owner, f.Stream, f.Name, tx.encode(details))
}

// Remove forgets one.
func (k Followers[T]) Remove(tx *Tx, f client.Follower) {
	tx.exec(`DELETE FROM followers WHERE kind = ? AND owner = ? AND stream = ? AND name = ?`, k.kind, f.Owner, f.Stream, f.Name)
}

func (k Followers[T]) String() string { return k.kind }
