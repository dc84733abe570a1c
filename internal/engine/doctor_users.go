package engine

import (
	"os/user"
	"strconv"

	"github.com/gems-archive/gems/client"
)

// checkUsers finds the entries that grant nothing because of a wrong name. A number needs no account.
func (c *checkup) checkUsers() {
	for _, u := range c.cfg.Users {
		kind, name := "user", u.User
		var unknown error
		if u.Group != "" {
			kind, name = "group", u.Group
			_, unknown = user.LookupGroup(name)
		} else {
			_, unknown = user.Lookup(name)
		}
		if _, notNumber := strconv.ParseUint(name, 10, 32); unknown != nil && notNumber != nil {
			c.warn(client.TopicConfiguration, "`users` names the %s %q, which this host does not know, so that entry grants nothing; correct the name, or give its number", kind, name)
		}
	}
}
