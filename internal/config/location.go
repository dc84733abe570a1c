package config

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7/pkg/s3utils"
)

// No error in this file quotes a URL, which may have a secret in it.

const s3Scheme = "s3://"

var (
	urlScheme  = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]{0,15})://`)
	regionText = regexp.MustCompile(`^[\w.:-]{1,64}$`)
	userInfo   = regexp.MustCompile(`^[^/]*(@|:.*@)`)

	errCredentials = errors.New("credentials do not belong in a URL; give them as access_key and secret_key, or in $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY")
	errNotAStore   = errors.New("a store is a folder (/mnt/disk/gems) or a bucket (s3://bucket/prefix); an S3 server's address goes in endpoint")
)

// storeURL returns an absolute path or s3://bucket/prefix.
func (r resolver) storeURL(text string) (string, error) {
	prefix := urlScheme.FindString(text)
	rest := text[len(prefix):]
	switch scheme := strings.ToLower(prefix); scheme {
	case "":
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
	case s3Scheme:
		return bucketURL(rest)
	case "sftp://", "chirp://":
		return "", fmt.Errorf("%s stores are not supported by this version of gems; use a folder or s3://", scheme)
	}
	return "", errNotAStore
}

func bucketURL(text string) (string, error) {
	segments := strings.FieldsFunc(text, func(r rune) bool { return r == '/' })
	switch {
	case userInfo.MatchString(text):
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
	if text = strings.TrimSpace(text); !regionText.MatchString(text) {
		return "", errors.New("write the region like us-east-1")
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
	return s.Kind == other.Kind && s.server() == other.server() && Within(other.URL, s.URL)
}
