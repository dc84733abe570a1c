package executor

import (
	"maps"
	"slices"
	"strings"
)

// systemPath is the end of every command's PATH.
var systemPath = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}

// Reserved reports whether a parameter of this name could change which code
// runs, or the fixed environment, rather than just carry a value.
func Reserved(name string) bool {
	switch name {
	case "PATH", "HOME", "TMPDIR", "TZ", "LANG", "LANGUAGE", "USER", "LOGNAME", "PWD", "OLDPWD", "SHELL",
		"ENV", "IFS", "CDPATH", "PS4", "PROMPT_COMMAND", "SHELLOPTS", "BASHOPTS", "GLOBIGNORE", "ZDOTDIR",
		"GCONV_PATH", "GLIBC_TUNABLES", "LOCPATH", "NLSPATH",
		"PYTHONPATH", "PYTHONHOME", "PYTHONSTARTUP", "PYTHONWARNINGS", "PYTHONUSERBASE",
		"PERL5OPT", "PERL5LIB", "PERLLIB", "RUBYOPT", "RUBYLIB", "NODE_OPTIONS", "NODE_PATH",
		"JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "R_PROFILE", "R_PROFILE_USER", "AWKPATH", "AWKLIBPATH":
		return true
	}
	return strings.HasPrefix(name, "LD_") || strings.HasPrefix(name, "LC_") || strings.HasPrefix(name, "BASH_")
}

// environment lays NAME=VALUE pairs over the fixed ones. The last of a name wins.
func environment(path, pairs []string) []string {
	values := map[string]string{
		"PATH": strings.Join(path, ":"), "HOME": "/tmp", "TMPDIR": "/tmp",
		"TZ": "UTC", "LC_ALL": "C", "USER": "nobody", "LOGNAME": "nobody",
		// Python would otherwise order its sets differently in each run.
		"PYTHONHASHSEED": "0",
	}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		values[name] = value
	}
	var env []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		env = append(env, name+"="+values[name])
	}
	return env
}
