package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

var errCounted = errors.New("the count is reached")

func (a *app) streamSubscribeCommand() *cobra.Command {
	var req client.SubscribeRequest
	var left int
	var from string
	cmd := &cobra.Command{
		Use:   "subscribe NAME",
		Short: "Print a stream's records as they arrive",
		Args:  takes(1, 1),
		RunE: a.action(func(ctx context.Context, args []string) (err error) {
			if req.Name, err = client.CleanPath(args[0]); err != nil {
				return err
			}
			req.From.Kind = client.StartKind(from)
			err = a.withService(ctx, reading, func(ctx context.Context, svc client.Service) error {
				return client.Follow(ctx, svc, req, client.FollowOptions{}, func(d client.StreamDelivery) error {
					for r := range d.Batch.Records() {
						_, _ = a.out.w.Write(r.Data)
						if d.Format != client.FormatBytes {
							a.out.blank()
						}
						if left--; left == 0 {
							return errCounted
						}
					}
					return a.out.flush()
				})
			})
			if errors.Is(err, errCounted) {
				return nil
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&from, "from", "", "begin at the `start`")
	cmd.Flags().BoolVar(&req.NoFollow, "no-follow", false, "stop at the records that the stream has now")
	parsedFlag(cmd, &left, "count", "stop after `N` records", parsePositive)
	return cmd
}
