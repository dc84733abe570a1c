package proof

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/gems-archive/gems/client"
)

// command is something to ask of the engine, and what it makes of the reference.
type command struct {
	name   string
	effect func(reference) reference
	run    func() error
}

// do runs commands side by side, and holds the outcome against the reference.
// They may fail only while something is wrong, and then each record may be as
// before or as intended.
func (l *lab) do(commands ...command) error {
	l.t.Helper()
	err := l.attempt(commands...)
	if err != nil && l.calm() {
		l.fatalf("it failed with nothing wrong: %v", err)
	}
	l.conclude(err)
	return err
}

func (l *lab) attempt(commands ...command) (err error) {
	after, results := l.records, make(chan error)
	for i, c := range commands {
		if l.note("%s%s", "& "[:2*min(i, 1)], c.name); c.effect != nil {
			after = c.effect(after)
		}
	}
	l.mu.Lock()
	l.pending = after
	l.mu.Unlock()
	for _, c := range commands {
		go func() { results <- c.run() }()
	}
	for range commands {
		err = errors.Join(err, <-results)
	}
	if err != nil {
		l.note("  failed: %v", err)
	}
	return err
}

// conclude makes the reference follow the last attempt.
func (l *lab) conclude(failure error) {
	l.t.Helper()
	after := l.pending
	if failure != nil || !slices.Equal(after, l.records) {
		listing := l.listing()
		if failure != nil {
			after = l.records.partly(after, listing)
		}
		l.compare(after, listing)
	}
	l.mu.Lock()
	l.records, l.pending = after, nil
	breaches := l.breaches
	l.mu.Unlock()
	if len(breaches) > 0 {
		l.fatalf("%q", breaches)
	}
}

type source struct {
	files []record
	*bytes.Reader
}

func (s *source) Next() (client.FileInfo, error) {
	if len(s.files) == 0 {
		return client.FileInfo{}, io.EOF
	}
	f := s.files[0]
	s.files, s.Reader = s.files[1:], bytes.NewReader(f.data)
	return f.info(), nil
}

func (s *source) Finish() (client.Trailer, error) { return client.Trailer{}, nil }

func (l *lab) file(path client.Path, size int) record {
	return record{path: path, content: l.newContent(size)}
}

func (l *lab) put(opts client.PutOptions, files ...record) command {
	name, before := fmt.Sprintf("put %+v", opts), l.records
	request := client.OfferRequest{PutOptions: opts}
	for _, f := range files {
		name, request.Files = fmt.Sprintf("%s %s=%s/%d", name, f.path, f.content, len(f.data)), append(request.Files, f.info())
	}
	return command{name, func(ref reference) reference { return ref.put(files, opts, l.now()) }, func() error {
		offer, err := l.Offer(ctx, request)
		if err != nil {
			return err
		}
		var wanted []record
		for i, verdict := range offer.Verdicts {
			if verdict.Action == client.Send {
				wanted = append(wanted, files[i])
			} else if (verdict.Action == client.Refused) != before.refuses(files[i], opts) {
				return fmt.Errorf("%s: unexpected verdict %+v", files[i].path, verdict)
			}
		}
		if len(wanted) == 0 {
			return nil
		}
		reply, err := l.Put(ctx, opts, &source{files: wanted}, quiet)
		if err == nil && (reply.Stopped != "" || len(reply.Failed) > 0 || reply.Files != int64(len(wanted))) {
			err = fmt.Errorf("not all was stored: %+v", reply)
		}
		return err
	}}
}

func (l *lab) store(files ...record) { l.check(l.do(l.put(client.PutOptions{}, files...))) }

func errorOf[T any](_ T, err error) error { return err }

func (l *lab) remove(path client.Path) command {
	return command{"rm " + string(path), func(ref reference) reference { return ref.remove(path, l.now()) }, func() error {
		return errorOf(l.Remove(ctx, client.RemoveRequest{Path: path, Recursive: true}))
	}}
}

func (l *lab) undelete(path client.Path) command {
	return command{"undelete " + string(path), func(ref reference) reference { return ref.undelete(path) }, func() error {
		return errorOf(l.Undelete(ctx, client.UndeleteRequest{Path: path}))
	}}
}

func (l *lab) move(from, to client.Path) command {
	return command{fmt.Sprint("mv ", from, " ", to), func(ref reference) reference { return ref.move(from, to) }, func() error {
		return errorOf(l.Move(ctx, client.MoveRequest{From: from, To: to}))
	}}
}

func (l *lab) gc(yes bool) command {
	return command{fmt.Sprint("gc yes=", yes), func(ref reference) reference { return ref.expire(l.now()) }, func() error {
		return errorOf(l.GC(ctx, client.GCRequest{Yes: yes}, quiet))
	}}
}

func (l *lab) repair(now bool) command {
	return command{name: fmt.Sprint("repair now=", now), run: func() error {
		return errorOf(l.Repair(ctx, client.RepairRequest{Now: now}, quiet))
	}}
}

func (l *lab) audit(verify bool) command {
	return command{name: fmt.Sprint("audit verify=", verify), run: func() error {
		return errorOf(l.Audit(ctx, client.AuditRequest{Verify: verify}, quiet))
	}}
}

// drain fails the test if a store that is said to be drained holds anything.
func (l *lab) drain(d *disk) command {
	d.resting = true
	return command{name: "drain " + d.name, run: func() error {
		report, err := l.Drain(ctx, client.DrainRequest{Name: d.name}, quiet)
		if left := slices.DeleteFunc(d.holdings(), l.isOrphan); err == nil && report.Drained && len(left) > 0 && !d.off.Load() {
			l.breach("%s is said to be drained, and holds %q", d.name, left)
		} else if err == nil && !report.Drained {
			err = fmt.Errorf("not drained: %q", report.Blockers)
		}
		return err
	}}
}

func (l *lab) changeStore(action client.StoreAction, d *disk) command {
	return command{name: fmt.Sprint("store ", action, " ", d.name), run: func() error {
		_, err := l.ChangeStore(ctx, client.StoreRequest{Action: action, Name: d.name})
		d.resting = action == client.PauseStore || d.resting && err != nil
		return err
	}}
}

// recoverFrom replaces the catalog with a backup, or with nothing, and catches it up.
func (l *lab) recoverFrom(catalog []byte) client.RecoverReport {
	l.t.Helper()
	l.note("recover, from a backup of %d bytes", len(catalog))
	l.restore(catalog)
	l.start()
	l.noteOrphans()
	return must(l.Recover(ctx, quiet))(l)
}
