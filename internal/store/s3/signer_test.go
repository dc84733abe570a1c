package s3

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	st "github.com/gems-archive/gems/internal/store/storetest"
)

// awsFiles gives the test a home with these files, and no AWS variables.
func awsFiles(t *testing.T, config, credentials string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	home := t.TempDir()
	t.Setenv("HOME", home)
	st.Must(t, os.Mkdir(filepath.Join(home, ".aws"), 0o700))
	st.Must(t, os.WriteFile(filepath.Join(home, ".aws/config"), []byte(config), 0o600))
	st.Must(t, os.WriteFile(filepath.Join(home, ".aws/credentials"), []byte(credentials), 0o600))
}

// echoing is a store whose server refuses every request, and quotes how it was signed.
func echoing(t *testing.T, profile string) (s *Store, signed *string) {
	signed = new(string)
	endpoint := serve(t, func(w http.ResponseWriter, r *http.Request) {
		*signed = r.Header.Get("X-Amz-Security-Token") + " " + r.Header.Get("Authorization")
		refusing(500, "InternalError", "<Message>"+*signed+"</Message>")(w, r)
	})
	return open(t, Options{URL: "s3://bucket", Endpoint: endpoint, Profile: profile}), signed
}

func signsWith(t *testing.T, s *Store, signed *string, token, access, region string) {
	t.Helper()
	said := st.TryRead(t, s, someBlob).Error()
	if !strings.HasPrefix(*signed, token+" ") || !strings.Contains(*signed, "Credential="+access+"/") || !strings.Contains(*signed, "/"+region+"/") {
		t.Fatalf("signed with %q, and got %q", *signed, said)
	}
	if strings.Contains(said, access) || token != "" && strings.Contains(said, token) {
		t.Fatalf("%q shows a key", said)
	}
}

func TestAProfileSignsAndIsReread(t *testing.T) {
	awsFiles(t, "[default]\nregion = ap-south-1\n[profile lab]\nregion = eu-west-2\naws_access_key_id = OVERRIDDEN\ns3 =\n  max_queue_size = 9\n",
		"# keys\n[lab]\naws_access_key_id = FIRST\naws_secret_access_key = hunter2\naws_session_token = to#ken==\n")
	t.Setenv("AWS_ACCESS_KEY_ID", "AMBIENT")
	s, signed := echoing(t, "lab")
	signsWith(t, s, signed, "to#ken==", "FIRST", "eu-west-2")
	awsFiles(t, "", "[lab]\naws_access_key_id = SECOND\naws_secret_access_key = hunter2\n")
	s.signer.read = time.Time{}
	signsWith(t, s, signed, "", "SECOND", "eu-west-2")
}

func TestTheEnvironmentSigns(t *testing.T) {
	awsFiles(t, "", "[lab]\naws_access_key_id = NAMED\naws_secret_access_key = hunter2\n")
	t.Setenv("AWS_PROFILE", "lab")
	s, signed := echoing(t, "")
	signsWith(t, s, signed, "", "NAMED", defaultRegion)
	for name, value := range map[string]string{"ACCESS_KEY_ID": "AMBIENT", "SECRET_ACCESS_KEY": "hunter2", "SESSION_TOKEN": "TOKEN", "REGION": "sa-east-1"} {
		t.Setenv("AWS_"+name, value)
	}
	s, signed = echoing(t, "")
	signsWith(t, s, signed, "TOKEN", "AMBIENT", "sa-east-1")
	t.Setenv("AWS_ENDPOINT_URL", "http://127.0.0.1")
	_, err := New(Options{URL: "s3://bucket"})
	st.Fails(t, err, nil, "set endpoint")
}

func TestAProfileWithoutKeysIsNamedAndNothingIsSent(t *testing.T) {
	for cause, config := range map[string]string{
		"credential_process": "[profile lab]\ncredential_process = false\n",
		"sso_session":        "[profile lab]\nsso_session = campus\n",
		"role_arn":           "[profile lab]\nrole_arn = arn:aws:iam::1:role/x\naws_access_key_id = A\naws_secret_access_key = hunter2\n",
		"no keys":            "[profile lab]\nregion = eu-west-2\n",
		"neither":            "[profile other]\n",
		"mend it":            "[profile lab]\nhunter2\n",
	} {
		awsFiles(t, config, "")
		s, signed := echoing(t, "lab")
		err := st.TryRead(t, s, someBlob)
		st.Fails(t, err, nil, cause)
		if *signed != "" || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: sent %q and said %q", cause, *signed, err)
		}
	}
}
