package mirror

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
)

const (
	// filesAhead is how many files are fetched before they are asked for, which keeps the link busy.
	filesAhead = 2
	// maxSuccessors bounds what a copy remembers of their order.
	maxSuccessors = 4096
)

// noteFiles records the order of the files that a pull brings word of. The lock is held.
func (r *replica) noteFiles(p *pull, b client.Batch) {
	// A view may skip files.
	if r.whole == 0 {
		clear(r.successors)
		return
	}
	for record := range b.Records() {
		if record.File == nil {
			continue
		}
		if !p.lastFile.IsZero() && len(r.successors) < maxSuccessors {
			r.successors[p.lastFile] = *record.File
		}
		p.lastFile = record.File.SHA256
	}
}

// fetchAhead starts on the files that follow one, if they are small enough to stay until they are read.
func (r *replica) fetchAhead(of client.Hash) {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer delete(r.successors, of)
	for range filesAhead {
		next, known := r.successors[of]
		if !known || r.whole == 0 || next.Size > min(client.MaxLoaded, r.holder.Space/16) {
			return
		}
		if of = next.SHA256; r.files[of] == nil {
			r.fetch(next)
		}
	}
}

func (r *replica) fetch(file client.RecordFile) <-chan singleflight.Result {
	return r.loading.DoChan(file.SHA256.String(), func() (any, error) { return r.readOrFetch(file) })
}

// Load implements stream.Source. Readers that want a file at the same time share one fetch.
func (r *replica) Load(ctx context.Context, file client.RecordFile) ([]byte, error) {
	return r.load(ctx, file, true)
}

func (r *replica) load(ctx context.Context, file client.RecordFile, wanted bool) ([]byte, error) {
	if file.Size < 0 || file.Size > client.MaxLoaded {
		return nil, client.Errorf(client.CodeUsage, "%s is too large to deliver; get it as a file", file.Path)
	}
	loading := r.fetch(file)
	r.fetchAhead(file.SHA256)
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case loaded := <-loading:
		r.locked(func() {
			if k := r.files[file.SHA256]; k != nil && wanted {
				k.used, k.wanted = time.Now(), true
			}
		})
		return loaded.Val.([]byte), loaded.Err
	}
}

func (r *replica) readOrFetch(file client.RecordFile) ([]byte, error) {
	var ask fileAsk
	var held *kept
	r.locked(func() {
		held, ask = r.files[file.SHA256], fileAsk{claim{Name: r.about.Name, ID: r.about.ID, Boot: r.about.Boot}, file}
	})
	if held != nil {
		if data, err := os.ReadFile(held.path); err == nil && blob.Sum(data) == file.SHA256 {
			return data, nil
		}
		r.locked(func() {
			if r.files[file.SHA256] == held {
				r.remove(held)
			}
		})
	}
	if r.holder.uplink.cutOff() {
		return nil, errCutOff
	}
	data := make([]byte, 0, file.Size)
	if err := fileRoute.call(r.life, &r.holder.uplink, ask, func(part []byte) error {
		data = append(data, part...)
		return nil
	}); err != nil {
		return nil, err
	}
	if blob.Sum(data) != file.SHA256 {
		return nil, client.Errorf(client.CodeFailed, "%s reached the node with the wrong hash", file.Path)
	}
	r.keepFile(file.SHA256, data)
	return data, nil
}

// keepFile does nothing if there is no room: the archive has the file in any case.
func (r *replica) keepFile(hash client.Hash, data []byte) {
	k := &kept{path: filepath.Join(r.dir, hash.String()), size: int64(len(data)), used: time.Now()}
	if r.holder.reserve(k.size) != nil {
		return
	}
	err := os.WriteFile(k.path, data, 0o600)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.files[hash] = k; err != nil || r.life.Err() != nil {
		r.remove(k)
	}
}
