package e2e

import (
	"net/http"
	"testing"

	"github.com/minio/minio-go/v7"
)

func TestAnUnchangedPutListsABucketOnceAndStillMendsIt(t *testing.T) {
	l, b := mixedLab(t, twoCopies, "")
	names := numbered("d/f", 16)
	l.stock(kB, names...)
	heads := b.count(http.MethodHead)
	l.run(0, "put d d")
	l.expect(heads.Load() == 0, "no request for a single blob", heads.Load())
	l.must(b.server.Client().RemoveObject(t.Context(), b.name, "gems/"+l.extents(names[0])[0].Blob.ObjectName(), minio.RemoveObjectOptions{}))
	l.run(0, "put d d")
	l.sound()
}
