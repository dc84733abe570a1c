package s3

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"

	"github.com/minio/minio-go/v7"

	"github.com/gems-archive/gems/internal/store"
)

// ErrNoBucket is not store.ErrNotFound, because a wrong endpoint says so too.
var ErrNoBucket = errors.New("the bucket does not exist")

const allowVersions = "allow s3:ListBucketVersions and s3:DeleteObjectVersion"

// action is a kind of request, with what it means when the server denies it.
type action struct {
	verb   string
	denial error
	fix    string
}

var (
	errDenied = errors.New("denied")

	reading    = action{"read", store.ErrUnreadable, "allow s3:GetObject and s3:ListBucket"}
	writing    = action{"write", store.ErrNoRoom, "allow s3:PutObject"}
	copying    = action{"copy to", store.ErrRefused, "allow s3:GetObject on the source and s3:PutObject"}
	deleting   = action{"delete", store.ErrRefused, "allow s3:DeleteObject"}
	purging    = action{"delete the versions of", store.ErrRefused, allowVersions + ", and lift any object lock"}
	listing    = action{"list", errDenied, "allow s3:ListBucket"}
	creating   = action{"create the bucket of", errDenied, "create it yourself, or allow s3:CreateBucket"}
	inspecting = action{"read the settings of", errDenied, "allow s3:GetBucketVersioning"}
)

func codeOf(err error) string {
	answer, _ := errors.AsType[minio.ErrorResponse](err)
	return answer.Code
}

// isMissing believes only an S3 error document. The library also makes up
// NoSuchKey for a 404 from anyone.
func isMissing(err error) bool {
	answer, _ := errors.AsType[minio.ErrorResponse](err)
	return answer.XMLName.Local != "" && (answer.Code == minio.NoSuchKey || answer.Code == "NoSuchVersion")
}

// isWithheld reports whether the server works, but does not offer this request to this key.
func isWithheld(err error) bool {
	code := codeOf(err)
	return code == minio.AccessDenied || code == minio.NotImplemented || code == minio.MethodNotAllowed
}

// isLocked goes by the words, since servers file this under AccessDenied or InvalidRequest.
func isLocked(answer minio.ErrorResponse) bool {
	said := strings.ToLower(answer.Message)
	return answer.Code == "ObjectLocked" || strings.Contains(said, "worm protected") || strings.Contains(said, "object lock")
}

// explain sorts an error as the store contract asks, and adds the fix.
func (s *Store) explain(a action, name string, err error) error {
	if err == nil {
		return nil
	}
	if answer, ok := errors.AsType[minio.ErrorResponse](err); ok {
		err = s.explainAnswer(a, name, answer)
	} else {
		err = s.explainFailure(err)
	}
	return fmt.Errorf("%s %q at %s: %w", a.verb, "s3://"+s.bucket+"/"+s.prefix+name, s.client.EndpointURL().Host, err)
}

func (s *Store) explainAnswer(a action, name string, answer minio.ErrorResponse) error {
	said := s.quote(answer.Code + ": " + answer.Message)
	if err := s.explainSetup(answer, said); err != nil {
		return err
	}
	if (a == purging || a == deleting) && isLocked(answer) {
		s.metLock.Store(true)
		return fmt.Errorf("%w; a later gc deletes it, once its retention has ended or its legal hold is lifted", store.ErrLocked)
	}
	switch answer.Code {
	case minio.NoSuchKey:
		if a == reading && isMissing(answer) {
			return store.ErrNotFound
		}
		return errNotS3
	case minio.AccessDenied:
		if a == reading && name == store.MarkerName {
			// Without the marker, the whole store is out of reach.
			a.denial = errDenied
		}
		return fmt.Errorf("%w: the server said %s; %s", a.denial, said, a.fix)
	case "SlowDown":
		// A copy can fail so after its status has been sent.
		return store.Throttled{Said: said}
	case "InvalidStorageClass":
		return fmt.Errorf("the bucket %w in class %q; set storage_class to one that the server has", store.ErrNoRoom, s.class)
	case "InvalidObjectState":
		return fmt.Errorf("%w; restore it with `aws s3api restore-object --bucket %s --key KEY --restore-request Days=7` (for Intelligent-Tiering, '{}' instead of Days=7), and try again when that has finished", store.ErrCold, s.bucket)
	case "SlowDownRead", "XMinioReadQuorum":
		if a == reading {
			return fmt.Errorf("%w: the server said %s; check its disks", store.ErrUnreadable, said)
		}
	case "XAmzContentSHA256Mismatch", "XAmzContentChecksumMismatch", "BadDigest":
		return fmt.Errorf("%w: the bytes that arrived do not match their hash; check this host's memory and the network", store.ErrRefused)
	case "XMinioObjectExistsAsDirectory", "XMinioParentIsObject", "EntityTooLarge", "KeyTooLongError", "ObjectLocked":
		return fmt.Errorf("%w: the server said %s; check the bucket's limits and what else it holds", store.ErrRefused, said)
	}
	switch {
	case answer.StatusCode == http.StatusInsufficientStorage, strings.Contains(answer.Code, "QuotaExceeded"), answer.Code == "XMinioStorageFull":
		return fmt.Errorf("the bucket %w: the server said %s; free some space, raise the quota or add a store", store.ErrNoRoom, said)
	case a == purging && isWithheld(answer):
		return fmt.Errorf("%w: the server said %s; %s", a.denial, said, a.fix)
	}
	return fmt.Errorf("the server said %s; check its state and its log", said)
}

// explainSetup names the faults that no request would get past.
func (s *Store) explainSetup(answer minio.ErrorResponse, said string) error {
	switch answer.Code {
	case "RequestTimeTooSkewed":
		return errors.New("this host's clock and the server's are too far apart; set both by NTP")
	case "InvalidAccessKeyId", "XMinioInvalidIAMCredentials":
		return errors.New("the server does not know the access key, or has disabled it; check access_key")
	case "SignatureDoesNotMatch":
		return errors.New("the secret key does not fit the access key; check secret_key")
	case "ExpiredToken", "InvalidToken", "InvalidTokenId", "TokenRefreshRequired":
		return errors.New("the key or its session token has expired; renew the credentials")
	case "AuthorizationHeaderMalformed", "InvalidRegion", "IllegalLocationConstraintException":
		if answer.Region != "" && answer.Region != s.region {
			return s.wrongRegion(answer.Region)
		}
		return fmt.Errorf("the server said %s; check region and access_key", said)
	case minio.NoSuchBucket:
		if answer.XMLName.Local == "" {
			return errNotS3
		}
		return fmt.Errorf("%w; check url and endpoint, or create it with `gemsctl store init`", ErrNoBucket)
	case "BucketAlreadyExists":
		return errors.New("someone else owns a bucket of that name; choose another")
	}
	switch {
	case answer.StatusCode == http.StatusOK, strings.Contains(answer.Message, "API port"):
		return errNotS3
	case strings.Contains(answer.Message, "HTTP request to an HTTPS server"):
		return errors.New("the server expects TLS; start endpoint with https://")
	case strings.HasPrefix(answer.Message, "Last-Modified"):
		// The library's complaint about a reply that is no object.
		return errNotS3
	}
	return nil
}

// explainFailure names the faults that leave no answer from S3.
func (s *Store) explainFailure(err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	if moved, ok := errors.AsType[redirect](err); ok && moved.region != "" && moved.region != s.region {
		return s.wrongRegion(moved.region)
	}
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	_, badName := errors.AsType[*net.DNSError](err)
	_, badNetwork := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, context.Canceled):
		return err
	case badCertificate:
		return fmt.Errorf("the server's TLS certificate is not trusted: %s; renew it, or name its authority in ca_file or SSL_CERT_FILE", s.quote(err.Error()))
	case notTLS, errors.Is(err, http.ErrSchemeMismatch):
		return errors.New("the server does not speak TLS on this port; check the port, or start endpoint with http://")
	case badName:
		return fmt.Errorf("%w; check the host name in endpoint", err)
	case errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("%w; start the server, or check the port in endpoint", err)
	case badNetwork, errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return fmt.Errorf("the connection failed: %w; check the server and the network", err)
	}
	return err
}

func (s *Store) wrongRegion(actual string) error {
	return fmt.Errorf("the bucket is not in region %q; set region to %s", s.region, s.quote(actual))
}

// quote makes a server's words safe to print.
func (s *Store) quote(words string) string { return fmt.Sprintf("%.300q", s.signer.hide(words)) }
