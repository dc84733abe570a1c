package s3

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"gopkg.in/ini.v1"
)

// rereadProfile is how soon renewed keys in a profile are noticed.
const rereadProfile = time.Second

type keys struct{ access, secret, token string }

// signer is a credentials.Provider with exactly one source. The library's own
// providers run programs, call portals, and end up anonymous on an error.
type signer struct {
	// profile is empty if the keys are fixed.
	profile string
	// onAWS says that no endpoint is set, which a profile
	// for another server must not be taken to mean.
	onAWS bool

	mu   sync.Mutex
	keys keys
	read time.Time
}

// newSigner also returns the region that goes with the keys, if any.
func newSigner(o Options) (s *signer, region string, err error) {
	s = &signer{profile: o.Profile, onAWS: o.Endpoint == "", keys: keys{o.AccessKey, o.SecretKey, o.SessionToken}}
	if s.profile != "" && s.keys != (keys{}) {
		return nil, "", errors.New("set either profile, or access_key and secret_key")
	}
	if s.profile == "" && s.keys == (keys{}) {
		if s.onAWS && cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL")) != "" {
			return nil, "", errors.New("the environment's AWS_ENDPOINT_URL is not used, and its keys would go to AWS; set endpoint")
		}
		region = cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"))
		if s.keys = (keys{os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY"), os.Getenv("AWS_SESSION_TOKEN")}); s.keys.access == "" {
			s.profile = os.Getenv("AWS_PROFILE")
		}
	}
	if s.profile != "" {
		// What is wrong with it is said by every request, until it is mended.
		settings, _ := readProfile(s.profile)
		return s, cmp.Or(region, settings["region"]), nil
	}
	if s.keys.access == "" || s.keys.secret == "" {
		return nil, "", errors.New("an S3 store needs credentials; set access_key and secret_key, or profile, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY (instance roles are not used)")
	}
	return s, region, nil
}

func (s *signer) IsExpired() bool { return s.profile != "" }

func (s *signer) Retrieve() (credentials.Value, error) { return s.RetrieveWithCredContext(nil) }

func (s *signer) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	k, err := s.current()
	return credentials.Value{AccessKeyID: k.access, SecretAccessKey: k.secret, SessionToken: k.token, SignerType: credentials.SignatureV4}, err
}

func (s *signer) current() (keys, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.profile == "" || time.Since(s.read) < rereadProfile {
		return s.keys, nil
	}
	k, err := s.profileKeys()
	if err != nil {
		return k, fmt.Errorf("AWS profile %q: %w", s.profile, err)
	}
	s.keys, s.read = k, time.Now()
	return k, nil
}

func (s *signer) profileKeys() (keys, error) {
	settings, err := readProfile(s.profile)
	if err != nil {
		return keys{}, err
	}
	if s.onAWS && cmp.Or(settings["endpoint_url"], settings["services"]) != "" {
		return keys{}, errors.New("its endpoint_url is not used, and its keys would go to AWS; set endpoint")
	}
	k := keys{settings["aws_access_key_id"], settings["aws_secret_access_key"], settings["aws_session_token"]}
	// Beside a role, keys serve only to assume it.
	if k.access != "" && k.secret != "" && settings["role_arn"] == "" {
		return k, nil
	}
	for _, indirect := range []string{"role_arn", "credential_process", "sso_session", "sso_start_url"} {
		if settings[indirect] != "" {
			return keys{}, fmt.Errorf("it gets its keys through %s, and gems runs no program and asks no other host for them; write keys to a profile, as `aws configure export-credentials` prints them", indirect)
		}
	}
	return keys{}, errors.New("it has no keys; add aws_access_key_id and aws_secret_access_key")
}

// readProfile merges a profile's settings. The credentials file overrides the config file.
func readProfile(name string) (map[string]string, error) {
	home, _ := os.UserHomeDir()
	var settings map[string]string
	var paths []string
	for _, file := range []struct {
		variable, base string
		sections       []string
	}{
		{"AWS_CONFIG_FILE", "config", configSections(name)},
		{"AWS_SHARED_CREDENTIALS_FILE", "credentials", []string{name}},
	} {
		path := cmp.Or(os.Getenv(file.variable), filepath.Join("/", home, ".aws", file.base))
		paths = append(paths, path)
		text, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("%v; let this user read it", err)
		}
		parsed, err := ini.LoadSources(ini.LoadOptions{InsensitiveKeys: true, SpaceBeforeInlineComment: true, AllowNestedValues: true}, text)
		if err != nil {
			// The parser quotes the line, which may be a key.
			return nil, fmt.Errorf("%s is not made of [sections] and name = value lines; mend it", path)
		}
		for _, title := range file.sections {
			if section, err := parsed.GetSection(title); err == nil {
				if settings == nil {
					settings = map[string]string{}
				}
				maps.Copy(settings, section.KeysHash())
			}
		}
	}
	if settings == nil {
		return nil, fmt.Errorf("it is in neither %s; check profile, and whose home this is", strings.Join(paths, " nor "))
	}
	return settings, nil
}

func configSections(profile string) []string {
	if profile == "default" {
		return []string{profile, "profile default"}
	}
	return []string{"profile " + profile}
}

// hide cleans a server's words, which may quote the request.
func (s *signer) hide(words string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, k := range [][2]string{{s.keys.token, "[session_token]"}, {s.keys.secret, "[secret_key]"}, {s.keys.access, "[access_key]"}} {
		if k[0] != "" {
			words = strings.ReplaceAll(words, k[0], k[1])
		}
	}
	return words
}

// same reports whether two signers sign alike, without reading any file.
func (s *signer) same(other *signer) bool {
	return s.profile == other.profile && (s.profile != "" || s.keys == other.keys)
}
