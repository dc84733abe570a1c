package access

import (
	"cmp"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/lazy"
)

// veil keeps where the stores and hosts are from those who do not look after them.
// It goes by the names of fields, so that it also covers replies that are added later.
type veil struct {
	places func() *strings.Replacer
}

var (
	placeFields = []string{"URL", "Address"}
	// proseFields may quote a store's error.
	proseFields = []string{"Trouble", "Reason", "Reasons", "Error", "Stopped", "Notes", "Assumptions"}

	networkAddress = lazy.Regexp(`(\b\d+\.\d+\.\d+\.\d+|\[[0-9a-f]*:[0-9a-f:.]*\]):\d+\b`)
)

func newVeil(current func() *config.Config) *veil {
	return &veil{sync.OnceValue(func() *strings.Replacer { return placesIn(current()) })}
}

func placesIn(cfg *config.Config) *strings.Replacer {
	var pairs [][2]string
	hide := func(label string, places ...string) {
		for _, place := range places {
			// A bare word could as well be part of a sentence.
			if len(place) > 2 && strings.ContainsAny(place, "./:") {
				pairs = append(pairs, [2]string{place, label})
			}
		}
	}
	hide("CONFIGURATION", cfg.File)
	hide("STATE_DIR", cfg.StateDir)
	hide("SCRATCH", cfg.Recipes.Scratch)
	for _, s := range cfg.Stores {
		hide(s.Name, s.URL, s.Endpoint, s.KeyFile, s.IdentityFile, s.KnownHosts, s.CAFile)
		if u, err := url.Parse(cmp.Or(s.Endpoint, s.URL)); err == nil && s.Kind != config.KindDir {
			hide(s.Name, u.Host, u.Hostname(), u.Path)
		}
		if bucket, isS3 := strings.CutPrefix(s.URL, "s3://"); isS3 {
			hide(s.Name, bucket, "/"+bucket, strings.TrimSuffix(s.Endpoint, "/")+"/"+bucket)
		}
	}
	// The first that matches wins.
	slices.SortStableFunc(pairs, func(a, b [2]string) int { return len(b[0]) - len(a[0]) })
	var flat []string
	for _, pair := range pairs {
		flat = append(flat, pair[:]...)
	}
	return strings.NewReplacer(flat...)
}

func (v *veil) text(text string) string {
	if v == nil || !strings.ContainsAny(text, "./:") {
		return text
	}
	return networkAddress().ReplaceAllString(v.places().Replace(text), "ADDRESS")
}

func (v *veil) error(err error) error {
	if err == nil {
		return nil
	}
	if text := v.text(err.Error()); text != err.Error() {
		return &client.Error{Code: client.CodeOf(err), Message: text}
	}
	return err
}

// fields changes a reply in place.
func (v *veil) fields(value reflect.Value) {
	switch value.Kind() {
	case reflect.Pointer:
		v.fields(value.Elem())
	case reflect.Slice:
		if value.Type().Elem() == reflect.TypeFor[client.File]() {
			return // Listings are long, and have no such field.
		}
		for i := range value.Len() {
			v.fields(value.Index(i))
		}
	case reflect.Struct:
		for field, part := range value.Fields() {
			switch {
			case !field.IsExported():
			case slices.Contains(placeFields, field.Name):
				part.SetZero()
			case slices.Contains(proseFields, field.Name):
				v.prose(part)
			default:
				v.fields(part)
			}
		}
	}
}

func (v *veil) prose(value reflect.Value) {
	switch value.Kind() {
	case reflect.String:
		value.SetString(v.text(value.String()))
	case reflect.Slice:
		for i := range value.Len() {
			v.prose(value.Index(i))
		}
	}
}
