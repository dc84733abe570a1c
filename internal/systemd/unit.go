package systemd

import "strings"

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%")

// quote makes text one word of a unit's setting, with no specifiers in it.
func quote(text string) string {
	if strings.ContainsAny(text, ` "'\`) {
		return `"` + escaper.Replace(text) + `"`
	}
	return escaper.Replace(text)
}

func quoteEach(prefix string, texts []string) []string {
	var quoted []string
	for _, text := range texts {
		quoted = append(quoted, quote(prefix+text))
	}
	return quoted
}

// configArgument doubles $, which systemd expands in a command's arguments.
func configArgument(file string) string {
	return " --config " + quote(strings.ReplaceAll(file, "$", "$$"))
}

// replaceSettings swaps each named setting for one line per value, and keeps
// the unit's comments, which a unit parser would drop.
func replaceSettings(unit string, settings map[string][]string) string {
	var out strings.Builder
	for line := range strings.Lines(unit) {
		key, _, _ := strings.Cut(line, "=")
		values, replaced := settings[key]
		if !replaced {
			out.WriteString(line)
		}
		for _, value := range values {
			out.WriteString(key + "=" + value + "\n")
		}
	}
	return out.String()
}
