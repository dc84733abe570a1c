// Package opener makes a store from its configuration, on the control host or on a node.
package opener

import (
	"os"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/chirp"
	"github.com/gems-archive/gems/internal/store/crypt"
	"github.com/gems-archive/gems/internal/store/dir"
	"github.com/gems-archive/gems/internal/store/node"
	"github.com/gems-archive/gems/internal/store/s3"
	"github.com/gems-archive/gems/internal/store/sftp"
)

// Open does no I/O. Only a gems:// store uses dial.
func Open(c config.Store, dial node.Dialer) (store.Store, error) {
	backend, err := openBackend(c, dial)
	switch {
	case client.CodeOf(err) == client.CodeUsage:
		return nil, err
	case err != nil:
		return nil, client.Errorf(client.CodeUsage, "store %q: %v", c.Name, err)
	case c.KeyFile != "":
		return crypt.New(backend, c.KeyFile), nil
	}
	return backend, nil
}

func openBackend(c config.Store, dial node.Dialer) (store.Store, error) {
	switch c.Kind {
	case config.KindDir:
		return dir.New(c.URL), nil
	case config.KindS3:
		return openBucket(c)
	case config.KindNode:
		return node.New(node.Options{Node: c.Node, Dial: dial, RemoteHash: c.RemoteHash}), nil
	}
	at, err := c.Remote()
	if err != nil {
		return nil, err
	}
	if c.Kind == config.KindSFTP {
		return sftp.New(sftp.Options{
			User: at.User, Address: at.Address, Root: at.Root,
			IdentityFile: c.IdentityFile, KnownHosts: c.KnownHosts, SSHCommand: c.SSHCommand, RemoteHash: c.RemoteHash,
		})
	}
	return chirp.New(chirp.Options{Address: at.Address, Root: at.Root, Auth: c.Auth, RemoteHash: c.RemoteHash})
}

func openBucket(c config.Store) (_ store.Store, err error) {
	o := s3.Options{
		URL: c.URL, Endpoint: c.Endpoint, Region: c.Region, Profile: c.Profile, CAFile: c.CAFile,
		Addressing: c.Addressing, StorageClass: c.StorageClass, Connections: 2*c.Transfers + 4,
	}
	if o.AccessKey, err = c.AccessKey.Resolve(); err == nil {
		o.SecretKey, err = c.SecretKey.Resolve()
	}
	switch {
	case c.AmbientKeys() && (err == nil || os.Getenv("AWS_PROFILE") != ""):
		// The backend reads them itself, with the token or the profile that goes with them.
		o.AccessKey, o.SecretKey = "", ""
	case err != nil:
		return nil, err
	}
	if o.SessionToken, err = c.SessionToken.Resolve(); err != nil {
		return nil, err
	}
	return s3.New(o)
}
