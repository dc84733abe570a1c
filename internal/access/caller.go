package access

import (
	"context"
	"os/user"
	"slices"
	"strconv"
	"sync"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/config"
)

// Peer is the process at the other end of the socket, as the kernel tells it.
type Peer struct{ UID, GID uint32 }

type identityKey struct{}

// WithPeer marks a call as that of a local user.
func WithPeer(ctx context.Context, peer Peer) context.Context {
	return context.WithValue(ctx, identityKey{}, peer)
}

// caller is what one call may do.
type caller struct {
	name             string
	read, write, run scope
	// An operator looks after the stores. An admin also lets others in.
	operator, admin bool
	remote          bool
	restraint       archive.Restraint
	veil            *veil
}

func (g *Guard) caller(ctx context.Context) *caller {
	c := &caller{name: client.Caller(ctx)}
	// Asking reloads an edited file, so that no command runs under rules that were just replaced.
	cfg := g.archive.Config(ctx)
	switch who := ctx.Value(identityKey{}).(type) {
	case client.Token:
		c.remote = true
		c.grant(who.Grant)
	case Peer:
		c.restraint = archive.Restraint{Local: true, UID: who.UID, GID: who.GID}
		if who.UID == 0 || who.UID == g.owner {
			c.grant(client.Grant{Rights: client.RightsAdmin})
		} else if cfg.Users != nil {
			c.grantListed(who, cfg.Users)
		} else {
			// The socket's mode is the only rule, but it never gave the right to run commands.
			c.read, c.write, c.operator = everything, everything, true
		}
	}
	if !c.operator {
		c.veil = newVeil(func() *config.Config { return g.archive.Config(ctx) })
	}
	return c
}

func (c *caller) grant(g client.Grant) {
	paths := g.Paths
	if len(paths) == 0 {
		paths = everything
	}
	admin := g.Rights == client.RightsAdmin
	c.admin, c.operator = c.admin || admin, c.operator || admin
	if g.Rights.Include(client.RightsRead) {
		c.read = c.read.with(paths)
	}
	if g.Rights.Include(client.RightsWrite) {
		c.write = c.write.with(paths)
	}
	if admin || g.Run {
		c.run = c.run.with(paths)
	}
}

// grantListed adds up every entry that names the peer or one of its groups.
func (c *caller) grantListed(peer Peer, users []config.User) {
	uid := strconv.FormatUint(uint64(peer.UID), 10)
	account, unknown := user.LookupId(uid)
	groups := sync.OnceValue(func() []string {
		var ids []string
		if unknown == nil {
			ids, _ = account.GroupIds() // then only the process's own group counts
		}
		return append(ids, strconv.FormatUint(uint64(peer.GID), 10))
	})
	for _, u := range users {
		if u.User == uid || unknown == nil && u.User == account.Username || u.Group != "" && slices.Contains(groups(), groupID(u.Group)) {
			c.grant(u.Grant)
		}
	}
}

// groupID is empty for a name that the system does not know.
func groupID(name string) string {
	if _, err := strconv.ParseUint(name, 10, 32); err == nil {
		return name
	}
	if group, err := user.LookupGroup(name); err == nil {
		return group.Gid
	}
	return ""
}

// limited reports whether some of the archive is hidden from the caller.
func (c *caller) limited() bool { return !c.read.covers("") }

func (c *caller) refuse(what string, args ...any) error {
	step := "ask an admin for an entry under `users` in the configuration"
	if c.remote {
		step = "ask an admin for a token that allows it"
	}
	return client.Errorf(client.CodeDenied, "%s may not "+what+"; %s", slices.Concat([]any{c.name}, args, []any{step})...)
}

func (c *caller) may(verb string, allowed scope, paths []client.Path) error {
	if len(allowed) == 0 {
		return c.refuse("%s anything", verb)
	}
	for _, path := range paths {
		if path == "" && !allowed.covers(path) {
			return c.refuse("%s the whole archive, only %v", verb, allowed)
		} else if !allowed.covers(path) {
			return c.refuse("%s %.200q, only %v", verb, path, allowed)
		}
	}
	return nil
}

func (c *caller) mayRead(paths ...client.Path) error  { return c.may("read", c.read, paths) }
func (c *caller) mayWrite(paths ...client.Path) error { return c.may("change", c.write, paths) }

// mayBrowse also admits the folders that lead to what the caller may read.
func (c *caller) mayBrowse(path client.Path) error {
	if len(c.read.within(path)) > 0 {
		return nil
	}
	return c.mayRead(path)
}

func (c *caller) mayRun(outputs ...client.Path) error {
	if len(c.run) == 0 {
		return c.refuse("run commands on the control host, which takes the run right")
	}
	return c.may("run commands that write", c.run, outputs)
}

// mayChoose keeps the number of copies with the operators. Fewer put data at risk, more
// take others' room, and a file's own count stays when its rule's is raised.
func (c *caller) mayChoose(opts client.PutOptions) error {
	if opts.Copies == 0 || c.operator {
		return nil
	}
	return client.Errorf(client.CodeDenied, "%s may not set aside the rules' number of copies, which takes admin rights; leave --copies out, or ask an admin", c.name)
}

func (c *caller) mayOperate() error {
	if c.operator {
		return nil
	}
	return c.mayAdminister()
}

func (c *caller) mayAdminister() error {
	if c.admin {
		return nil
	}
	return c.refuse("do this, which takes admin rights")
}
