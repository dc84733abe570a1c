package metadb

import "github.com/gems-archive/gems/client"

// Pipeline is a pipeline with the identity under which it runs.
type Pipeline struct {
	client.Pipeline
	Principal string
	// Checkpoint says how far it has come, where its output cannot.
	Checkpoint string
}

// Pipelines lists the pipeline of a name, or with none all of them.
func (r *Reader) Pipelines(name string) (found []Pipeline) {
	var p Pipeline
	var details string
	var aside int64
	r.each(`SELECT details, principal, checkpoint, (SELECT count(*) FROM pipeline_asides WHERE pipeline = name)
		FROM pipelines WHERE ? IN ('', name) ORDER BY name`, []any{name}, func() {
		p.Pipeline = decode[client.Pipeline](r, details)
		p.SetAside = aside
		found = append(found, p)
	}, &details, &p.Principal, &p.Checkpoint, &aside)
	return found
}

// SavePipeline adds or replaces a pipeline, but for its checkpoint.
func (tx *Tx) SavePipeline(p Pipeline) {
	tx.exec(`INSERT INTO pipelines (name, details, principal) VALUES (?, ?, ?)
		ON CONFLICT DO UPDATE SET details = excluded.details, principal = excluded.principal`, p.Name, tx.encode(p.Pipeline), p.Principal)
}

// CheckpointPipeline records how far a pipeline has come.
func (tx *Tx) CheckpointPipeline(name, checkpoint string) {
	tx.exec(`UPDATE pipelines SET checkpoint = ? WHERE name = ?`, checkpoint, name)
}

// RemovePipeline forgets a pipeline.
func (tx *Tx) RemovePipeline(name string) {
	tx.exec(`DELETE FROM pipelines WHERE name = ?`, name)
	tx.exec(`DELETE FROM pipeline_asides WHERE pipeline = ?`, name)
}

// SetAside records an item that has no result, once for each place, and counts the pipeline's.
func (tx *Tx) SetAside(pipeline, place string, item client.SetAsideItem) int {
	tx.exec(`INSERT OR IGNORE INTO pipeline_asides VALUES (?, ?, ?)`, pipeline, place, tx.encode(item))
	return scalar[int](tx.Reader, `SELECT count(*) FROM pipeline_asides WHERE pipeline = ?`, pipeline)
}

// SetAsideBy lists what a pipeline has set aside, oldest first.
func (r *Reader) SetAsideBy(pipeline string) []client.SetAsideItem {
	found := []client.SetAsideItem{}
	var details string
	r.each(`SELECT details FROM pipeline_asides WHERE pipeline = ? ORDER BY rowid`, []any{pipeline}, func() {
		found = append(found, decode[client.SetAsideItem](r, details))
	}, &details)
	return found
}
