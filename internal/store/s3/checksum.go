package s3

import (
	"encoding/base64"
	"errors"
	"net/http"
	"strings"

	"github.com/minio/minio-go/v7"

	"github.com/gems-archive/gems/internal/blob"
)

const checksumHeader = "X-Amz-Checksum-Sha256"

// withChecksums makes a request with checksum headers, and again without them
// if the server may have refused it for those. If that helps, they stay off.
func (s *Store) withChecksums(request func(checksums bool) error) error {
	if s.noChecksums.Load() {
		return request(false)
	}
	err := request(true)
	answer, _ := errors.AsType[minio.ErrorResponse](err)
	unsupported := answer.StatusCode == http.StatusNotImplemented ||
		answer.StatusCode == http.StatusBadRequest && (answer.XMLName.Local == "" || answer.Code == "InvalidArgument" || answer.Code == "InvalidRequest")
	if !unsupported || s.transport.checksChecksums.Load() {
		return err
	}
	if err = request(false); err == nil {
		s.noChecksums.Store(true)
	}
	return err
}

// wholeSHA256 decodes a checksum. That of a multipart object, which ends in
// "-N", is a hash of hashes and counts as none.
func wholeSHA256(text string) blob.Hash {
	sum, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text))
	if err != nil || len(sum) != len(blob.Hash{}) {
		return blob.Hash{}
	}
	return blob.Hash(sum)
}
