// Package s3 keeps a store under a prefix of an S3 bucket. It contacts only the
// configured endpoint: no proxy, redirect or credential service.
package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/gems-archive/gems/internal/store"
)

const (
	defaultEndpoint    = "https://s3.amazonaws.com"
	defaultRegion      = "us-east-1"
	defaultConnections = 16
)

// Options say where a store is and how to sign for it.
type Options struct {
	// URL is s3://bucket/prefix. The prefix is taken literally.
	URL string
	// Endpoint is http(s)://host[:port]. Empty means AWS.
	Endpoint string
	// Region defaults to that of the profile or the environment, and then to us-east-1.
	Region string
	// Requests are signed with these keys, or else with the Profile's, or else
	// with those that the AWS environment variables give or name.
	AccessKey, SecretKey, SessionToken string
	Profile                            string
	// CAFile holds the authorities to trust instead of the system's.
	CAFile string
	// Addressing is "path", "host", or empty to go by the endpoint.
	Addressing string
	// StorageClass is for data blobs. Empty means the bucket's default.
	StorageClass string
	// Connections is how many reads, and how many writes, are expected at once.
	Connections int
}

// Store implements store.Store, store.Copier and store.Advisor.
type Store struct {
	client    *minio.Core
	transport *transport
	bucket    string
	// prefix is empty or ends in a slash.
	prefix, region, class string
	signer                *signer
	// noChecksums is set once the server has refused a request for its checksum headers.
	noChecksums atomic.Bool
	// askedVersioning is set once the bucket has said whether it keeps versions.
	askedVersioning atomic.Bool
	// metLock is set once object lock has stopped a deletion.
	metLock atomic.Bool
}

// New checks the options, without using the network.
func New(o Options) (*Store, error) {
	bucket, prefix, err := parseURL(o.URL)
	if err != nil {
		return nil, err
	}
	endpoint, err := parseEndpoint(cmp.Or(o.Endpoint, defaultEndpoint))
	if err != nil {
		return nil, err
	}
	lookup, known := map[string]minio.BucketLookupType{"": minio.BucketLookupAuto, "path": minio.BucketLookupPath, "host": minio.BucketLookupDNS}[o.Addressing]
	switch {
	case !known:
		return nil, errors.New("addressing must be path or host")
	case lookup == minio.BucketLookupDNS && net.ParseIP(endpoint.Hostname()) != nil:
		return nil, errors.New("addressing: host puts the bucket before the endpoint's name, and this one is an address; use a name, or addressing: path")
	case isColdClass(o.StorageClass):
		return nil, fmt.Errorf("storage_class %s cannot be read without a restore, so no copy could be verified; use GLACIER_IR, or a lifecycle rule on blobs/", o.StorageClass)
	}
	signer, region, err := newSigner(o)
	if err != nil {
		return nil, err
	}
	s := &Store{
		transport: newTransport(cmp.Or(max(o.Connections, 0), defaultConnections), o.CAFile),
		bucket:    bucket, prefix: prefix, region: cmp.Or(o.Region, region, defaultRegion), class: o.StorageClass, signer: signer,
	}
	s.client, err = minio.NewCore(endpoint.Host, &minio.Options{
		Creds: credentials.New(signer), BucketLookup: lookup,
		Secure: endpoint.Scheme == "https", Region: s.region, Transport: s.transport, MaxRetries: 1,
	})
	if err != nil {
		return nil, fmt.Errorf("endpoint: %w", err)
	}
	return s, nil
}

// Neither parser quotes its input, which might hold a password.
func parseURL(text string) (bucket, prefix string, err error) {
	rest, isS3 := strings.CutPrefix(text, "s3://")
	bucket, prefix, _ = strings.Cut(rest, "/")
	if !isS3 || s3utils.CheckValidBucketName(bucket) != nil || strings.Contains(bucket, ":") {
		return "", "", errors.New("url must be s3://bucket/prefix, with a bucket name of 3 to 63 letters, digits, dots and dashes")
	}
	if prefix = strings.Trim(prefix, "/"); prefix == "" {
		return bucket, "", nil
	}
	if !fs.ValidPath(prefix) || prefix == "." {
		return "", "", errors.New("the prefix in url must be UTF-8, without empty, . or .. parts")
	}
	return bucket, prefix + "/", nil
}

func parseEndpoint(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	endpoint, err := url.Parse(text)
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Host == "" ||
		endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" || endpoint.RawQuery != "" {
		return nil, errors.New("endpoint must be https://host[:port] or http://host[:port], without a user or a path")
	}
	return endpoint, nil
}

// key refuses names that a server or proxy could resolve outside the prefix.
func (s *Store) key(name string) (string, error) {
	if !fs.ValidPath(name) {
		return "", fmt.Errorf("%q: %w: not an object name", name, store.ErrRefused)
	}
	return s.prefix + name, nil
}

// Close drops idle connections. The store stays usable.
func (s *Store) Close() { s.transport.inner.CloseIdleConnections() }

// Prepare implements store.Store.
func (s *Store) Prepare(ctx context.Context) error {
	// Unlike HEAD, a listing says why it failed.
	var err error
	for object := range s.client.ListObjectsIter(ctx, s.bucket, minio.ListObjectsOptions{Prefix: s.prefix, MaxKeys: 1}) {
		err = object.Err
		break
	}
	if codeOf(err) != minio.NoSuchBucket {
		return s.explain(listing, "", cmp.Or(err, ctx.Err()))
	}
	err = s.client.MakeBucket(ctx, s.bucket, minio.MakeBucketOptions{Region: s.region})
	if codeOf(err) == "BucketAlreadyOwnedByYou" {
		return nil
	}
	return s.explain(creating, "", err)
}

// Space implements store.Store. S3 does not tell.
func (s *Store) Space(ctx context.Context) (store.Space, error) { return store.Space{}, ctx.Err() }
