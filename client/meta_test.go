package client

import (
	"maps"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"
)

func TestValuesKeepTheirSpelling(t *testing.T) {
	for want, spellings := range map[ValueType][]string{
		TypeNumber: {"0", "-3", "1.10", "1e5", "1E-7", "9007199254740991", "0.30000000000000004"},
		TypeText:   {"", "007", "12345678901234567890", "1e999", "1e-999", "+4930123456", "NaN", "0x10", "1_000", " 1", "1,5", "True", "null", "2024-02-30", `"a`},
		TypeBool:   {"true", "false"},
		TypeDate:   {"2024-02-29", "2024-02-29 10:00", "2024-02-29T10:00:01.5Z", "2024-02-29T10:00:01-0500"},
	} {
		for _, text := range spellings {
			if got := ParseValue(text); got != (Value{want, text}) {
				t.Errorf("%q is %+v, want %v", text, got, want)
			}
		}
	}
}

func TestMetaSurvivesJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.StringMatching(`[^\x00]{0,6}`), rapid.StringMatching(`[-0-9e.",:{}\\]{0,6}`))
		values := rapid.MapOf(rapid.StringMatching(`[a-cé"\\,:}]{1,3}`), rapid.Map(text, ParseValue)).Draw(t, "values")
		m, err := NewMeta(values)
		if err != nil {
			t.Skip(err)
		}
		var back Meta
		data, err := json.Marshal(m)
		if err != nil || json.Unmarshal(data, &back) != nil || back != m || m.Validate() != nil || !maps.Equal(maps.Collect(m.All()), values) {
			t.Fatalf("%s came back as %s: %v", m, back, err)
		}
	})
}

func TestMetaFromAStoreIsChecked(t *testing.T) {
	var m Meta
	if err := json.Unmarshal([]byte(`{"b": 1.10, "a": "\u0041", "id": 12345678901234567890}`), &m); err != nil || m != `{"a":"A","b":1.10,"id":"12345678901234567890"}` {
		t.Errorf("got %s, %v", m, err)
	}
	for _, bad := range []string{`[]`, `"a"`, `{"a":null}`, `{"a":{"b":1}}`, `{"":1}`, `{"a=b":1}`, `{"a":"\u0000"}`, `{"a":1,"a":2}`, `{"a":"` + strings.Repeat("x", MaxMetaSize) + `"}`} {
		if json.Unmarshal([]byte(bad), &m) == nil {
			t.Errorf("%.40s was accepted", bad)
		}
	}
	for _, bad := range []Meta{`{`, `{}`, `{"a":}`, `{"b":1,"a":2}`, `{"a":01}`, `{"a":1}x`} {
		if bad.Validate() == nil {
			t.Errorf("%s is valid", bad)
		}
	}
}
