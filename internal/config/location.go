package config

import (
	"errors"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/gems-archive/gems/internal/lazy"
)

// No error in this file quotes a URL, which may have a secret in it.

const s3Scheme = "s3://"

var (
	urlScheme  = lazy.Regexp(`^([A-Za-z][A-Za-z0-9+.-]*)://`)
	regionText = lazy.Regexp(`^[\w.:-]+$`)
	scpForm    = lazy.Regexp(`^([^/:@]+@[^/:]+:|[^/:]{3,}:[/~])`)
	userInfo   = lazy.Regexp(`^[^/]*(@|:.*@)`)

	errCredentials = errors.New("credentials do not belong in a URL; give them as access_key and secret_key, or in $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY")
	errSSHForm     = errors.New("write a folder on an SSH server as sftp://user@host/path, or sftp://user@host/~/path within the home folder")
	errNotAStore   = errors.New("a store is a folder (/mnt/disk/gems) or a bucket (s3://bucket/prefix), or is at sftp://user@host/path, chirp://host/path or gems://node; an S3 server's address goes in endpoint")
)

// storeURL returns an absolute path, or a URL in its one spelling.
func (r resolver) storeURL(text string) (string, error) {
	prefix := urlScheme().FindString(text)
	rest := text[len(prefix):]
	switch scheme := strings.ToLower(prefix); scheme {
	case "":
		if scpForm().MatchString(text) {
			return "", errSSHForm
		}
		if first, _, _ := strings.Cut(text, "/"); strings.Contains(first, ":") || strings.HasPrefix(text, `\\`) {
			return "", errNotAStore
		}
		return r.path(text)
	case "file://":
		dir, err := url.PathUnescape(strings.TrimPrefix(rest, "localhost"))
		if err != nil || !path.IsAbs(dir) || strings.ContainsFunc(dir, isHidden) {
			return "", errors.New("write a file URL as file:///absolute/path, or give the plain path")
		}
		return r.path(dir)
	case "ssh://", "scp://":
		return "", errSSHForm
	case s3Scheme:
		return bucketURL(rest)
	case nodeScheme:
		return nodeURL(rest)
	case "sftp://", "chirp://":
		remote, err := parseRemote(kindOf(scheme), rest)
		if err != nil {
			return "", err
		}
		return remote.url(kindOf(scheme)), nil
	}
	return "", errNotAStore
}

func kindOf(location string) Kind {
	for _, kind := range []Kind{KindS3, KindSFTP, KindChirp, KindNode} {
		if strings.HasPrefix(location, string(kind)+"://") {
			return kind
		}
	}
	return KindDir
}

func bucketURL(text string) (string, error) {
	segments := strings.FieldsFunc(text, func(r rune) bool { return r == '/' })
	switch {
	case userInfo().MatchString(text):
		return "", errCredentials
	case strings.ContainsAny(text, "?#") || strings.Contains(text, "${"):
		return "", errors.New("an S3 URL holds no ?, # or ${; endpoint, region and credentials have keys of their own")
	case len(segments) == 0 || strings.Contains(segments[0], ":") || s3utils.CheckValidBucketName(segments[0]) != nil:
		return "", errors.New("the bucket's name is not valid; write s3://bucket/prefix, and give the server as endpoint")
	case slices.Contains(segments, ".") || slices.Contains(segments, "..") || strings.TrimSpace(text) != text:
		return "", errors.New("the prefix may not hold . or .. as a part, or end with a space")
	}
	return s3Scheme + strings.Join(segments, "/"), nil
}

func parseEndpoint(text string) (string, error) {
	if strings.Contains(text, "@") {
		return "", errCredentials
	}
	if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(strings.ToLower(text))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.Contains(text, "$") ||
		strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" {
		return "", errors.New("write the endpoint as https://host or https://host:port; the bucket goes in url")
	}
	return u.Scheme + "://" + u.Host, nil
}

func parseRegion(text string) (string, error) {
	if text = strings.TrimSpace(text); !regionText().MatchString(text) || len(text) > maxNameLength {
		return "", errors.New("write the region like us-east-1")
	}
	return text, nil
}

func parseStorageClass(text string) (string, error) {
	switch text = strings.ToUpper(strings.TrimSpace(text)); {
	case !regionText().MatchString(text) || len(text) > maxNameLength:
		return "", errors.New("write the storage class like STANDARD_IA")
	case text == "GLACIER" || text == "DEEP_ARCHIVE":
		return "", errors.New("gems could not read back what it writes in this class; use GLACIER_IR, or move old blobs with a lifecycle rule")
	}
	return text, nil
}

// server names the machine behind an S3 store. It is empty for AWS, whose
// endpoints all lead to the same buckets.
func (s Store) server() string {
	u, err := url.Parse(s.Endpoint)
	if err != nil {
		return s.Endpoint
	}
	if host := strings.TrimSuffix(u.Hostname(), ".cn"); strings.HasSuffix("."+host, ".amazonaws.com") {
		return ""
	}
	return strings.TrimSuffix(strings.TrimSuffix(u.Host, ":443"), ":80")
}

// contains reports whether other is in the same place as s, or inside it.
func (s Store) contains(other Store) bool {
	if s.Kind == other.Kind && (s.Kind == KindSFTP || s.Kind == KindChirp) {
		outer, _ := s.Remote()
		inner, _ := other.Remote()
		return strings.EqualFold(outer.account(s.Kind), inner.account(s.Kind)) && Within(inner.Root, outer.Root)
	}
	return s.Kind == other.Kind && s.server() == other.server() && Within(other.URL, s.URL)
}
