package systemd

import (
	"cmp"
	"os"
	"os/user"
	"strconv"
	"syscall"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/lazy"
)

var accountName = lazy.Regexp(`^\w[\w.@-]{0,63}$`)

// account is whom the service runs as. The uid is empty if there is no such user yet.
type account struct {
	user, group, uid string
}

func chooseAccount(stateDir string, opts Options) (account, error) {
	a := account{user: cmp.Or(opts.User, ownerOf(stateDir), strconv.Itoa(os.Getuid()))}
	lookup := user.Lookup
	if _, err := strconv.Atoi(a.user); err == nil {
		lookup, a.uid = user.LookupId, a.user
	}
	if u, err := lookup(a.user); err == nil {
		a = account{user: u.Username, group: u.Gid, uid: u.Uid}
		if g, err := user.LookupGroupId(u.Gid); err == nil && accountName().MatchString(g.Name) {
			a.group = g.Name
		}
	}
	a.group = cmp.Or(opts.Group, a.group, a.user)
	for _, name := range []string{a.user, a.group} {
		if !accountName().MatchString(name) {
			return account{}, client.Errorf(client.CodeUsage, "%q cannot be a service's user or group; give a plain name or its number", name)
		}
	}
	return a, nil
}

// ownerOf returns the uid that owns path, or nothing if it cannot be seen.
func ownerOf(path string) string {
	if info, err := os.Stat(path); err == nil {
		if stat, ok := info.Sys().(*syscall.Stat_t); ok {
			return strconv.Itoa(int(stat.Uid))
		}
	}
	return ""
}
