package access

import (
	"cmp"
	"context"

	"github.com/gems-archive/gems/client"
)

// Adopt implements client.Service. The archive keeps the files inside Root.
func (g *Guard) Adopt(ctx context.Context, req client.AdoptRequest, progress client.ProgressFunc) (client.PutReply, error) {
	c := g.caller(ctx)
	return pass(ctx, c, cmp.Or(c.mayWrite(req.Root), c.mayChoose(req.PutOptions)), watched(g.archive.Adopt, progress), req)
}

// Deliver implements client.Service. Fetch reports the files that are left out here.
func (g *Guard) Deliver(ctx context.Context, req client.DeliverRequest) error {
	c := g.caller(ctx)
	_, err := pass(ctx, c, c.mayRead(), func(ctx context.Context, req client.DeliverRequest) (_ none, err error) {
		if req.Files, _, err = g.sift(ctx, c, req.Files); err != nil {
			return none{}, err
		}
		return none{}, g.archive.Deliver(ctx, req)
	}, req)
	return err
}
