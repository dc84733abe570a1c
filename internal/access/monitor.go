package access

import (
	"context"

	"github.com/gems-archive/gems/client"
)

// MayMonitor admits a token to the metrics. They describe the whole archive,
// which a token with paths must not learn of.
func MayMonitor(ctx context.Context) error {
	if token := TokenOf(ctx); token.Rights.Include(client.RightsMonitor) && len(token.Paths) == 0 {
		return nil
	}
	return client.Errorf(client.CodeDenied, "%s may not see the metrics, which cover the whole archive; ask an admin for a token with monitor rights", client.Caller(ctx))
}
