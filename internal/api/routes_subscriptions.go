package api

import (
	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/wire"
)

func (s *server) routeSubscriptions(svc client.SubscriptionService) {
	unary(s, "Subscriptions", svc.Subscriptions)
	unary(s, "SaveSubscription", svc.SaveSubscription)
	unary(s, "RemoveSubscription", svc.RemoveSubscription)
	unary(s, "Triggers", svc.Triggers)
	unary(s, "AddTrigger", svc.AddTrigger)
	unary(s, "RemoveTrigger", svc.RemoveTrigger)
}

// deliverer sends a subscription's deliveries. For one with a latency bound it also waits for each
// receipt, since a write returns as soon as the kernel has the bytes, however narrow the link.
func (c *call) deliverer(req client.SubscribeRequest) client.DeliverFunc {
	return func(d client.StreamDelivery) error {
		if err := c.send(wire.KindDelivery, &d); err != nil || req.Quality == nil {
			return err
		}
		if err := c.in.Expect(wire.KindAck); err != nil {
			return c.streamError(err)
		}
		return nil
	}
}
