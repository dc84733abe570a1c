package recipe

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/executor"
	"github.com/gems-archive/gems/metadb"
)

// AddOffering approves a step for requests, with its inputs and tools as they are now.
func (w *Workshop) AddOffering(ctx context.Context, o client.Offering) (_ client.Offering, err error) {
	if err := o.Validate(); err != nil {
		return o, err
	}
	for _, p := range o.Parameters {
		if !identifier().MatchString(p.Name) || executor.Reserved(p.Name) {
			return o, client.Errorf(client.CodeUsage, "%q cannot be a parameter; choose a name of letters, digits and _ that the system does not use", p.Name)
		}
	}
	if o.Step, err = checkStep(o.Step); err != nil {
		return o, err
	}
	b, err := w.currentBench(ctx)
	if err != nil {
		return o, err
	}
	failure := w.archive.DB.Update(ctx, func(tx *metadb.Tx) {
		var d *draft
		if _, replaces := tx.Offering(o.Name); !replaces && len(tx.Offerings()) >= client.MaxOfferings {
			err = client.Errorf(client.CodeUsage, "%d recipes are on offer, which is the limit; withdraw one", client.MaxOfferings)
		} else if d, err = b.pin(tx.Reader, o.Step); err == nil {
			o.Pins, o.Added, o.AddedBy = d.Pins, w.archive.Now().UTC(), client.Caller(ctx)
			tx.SetOffering(o)
			tx.Log(metadb.Event{Event: client.Event{Actor: o.AddedBy, Action: "offered", Reason: "recipe " + o.Name}})
		}
	})
	return o, cmp.Or(failure, err)
}

// Withdraw ends an offering.
func (w *Workshop) Withdraw(ctx context.Context, name string) (o client.Offering, err error) {
	found := false
	err = w.archive.DB.Update(ctx, func(tx *metadb.Tx) {
		if o, found = tx.Offering(name); found {
			tx.RemoveOffering(name)
			tx.Log(metadb.Event{Event: client.Event{Actor: client.Caller(ctx), Action: "withdrew", Reason: "recipe " + name}})
		}
	})
	if err == nil && !found {
		err = client.NoSuchOffering(name)
	}
	return o, err
}

// Request makes the result of an offering, unless the archive has it.
func (w *Workshop) Request(ctx context.Context, req client.ResultRequest, progress client.ProgressFunc) (client.RunResult, error) {
	var o client.Offering
	found := false
	switch err := w.archive.DB.View(ctx, func(r *metadb.Reader) { o, found = r.Offering(req.Name) }); {
	case err != nil || !found:
		return client.RunResult{}, cmp.Or(err, client.NoSuchOffering(req.Name))
	case !req.Added.IsZero() && !req.Added.Equal(o.Added):
		return client.RunResult{}, fmt.Errorf("the offer of %s has just been changed; look at it, and ask again", o.Name)
	}
	step, err := o.Fill(req.Values)
	if err != nil {
		return client.RunResult{}, err
	}
	results, err := w.makeApproved(ctx, client.RunRequest{Steps: []client.Step{step}}, o.Pins, progress)
	if len(results) == 0 {
		return client.RunResult{}, err
	}
	return results[0], err
}

// checkApproved keeps a writer from having a program of their own run, by putting it in place of an offering's.
func (d *draft) checkApproved(approved []client.Pin) error {
	for _, was := range approved {
		if !slices.ContainsFunc(d.Pins, func(now client.Pin) bool { now.ID = was.ID; return now == was }) {
			return fmt.Errorf("%q has changed since the recipe was offered, so nothing was run; ask an admin to review it and offer it again", was.Path)
		}
	}
	return nil
}
