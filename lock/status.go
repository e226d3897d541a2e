package lock

import (
	"context"
	"errors"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/lua"
	"github.com/onceward/onceward/observe"
)

// Status describes a lock at one moment.
type Status struct {
	Name    string
	Holder  string        // the holder's [Held.ID], or "" if the lock is free
	Label   string        // the holder's Config.Label
	Lease   time.Duration // left, unless it is renewed
	Waiting int           // callers in the queue; a quorum has none
}

// Status reads a lock, and changes nothing. On a quorum the holder is whoever has
// a majority of the servers that answer in time.
func (l *Locker) Status(ctx context.Context, name string) (Status, error) {
	ctx, current, err := l.engine().Begin(ctx, observe.LockStatus)
	if err != nil {
		return Status{}, err
	}
	defer current.End()
	if err := l.checkName(name); err != nil {
		return Status{}, err
	}

	var r round
	r.begin(ctx, l)
	views, errs := make([]Status, len(l.servers)), make([]error, len(l.servers))
	var wg sync.WaitGroup
	for i, server := range l.servers {
		wg.Go(func() {
			views[i], errs[i] = l.view(r.Context, server, name)
			_, _ = r.note(true, errs[i])
		})
	}
	wg.Wait()
	if !r.heardMajority() {
		return Status{}, current.Conclude(false, errors.Join(errs...))
	}

	current.Outcome = observe.OK
	votes := map[string]int{}
	for _, view := range views {
		if votes[view.Holder]++; view.Name != "" && votes[view.Holder] >= l.majority() {
			return view, nil
		}
	}
	return Status{Name: name}, nil
}

func (l *Locker) view(ctx context.Context, server *engine.Engine, name string) (Status, error) {
	shared, err := l.read(ctx, server, name)
	status := Status{Name: shared.Name, Waiting: shared.Waiting}
	for _, holder := range shared.Holders {
		status.Holder, status.Label, status.Lease = holder.ID, holder.Label, holder.Lease
	}
	return status, err
}

// holderValue matches a word on its state, the random part, the weight and the label.
var holderValue = regexp.MustCompile(`(?s)^(?:[a-z]+ )?[A-Za-z0-9+/]{22}==(?:\*(\d+))?(?: (.*))?$`)

func (l *Locker) read(ctx context.Context, server *engine.Engine, name string) (SharedStatus, error) {
	k := l.keys(server, name)
	reply, err := server.Runner.Do(ctx, runner.NewOp(l.scripts.Status, k.Lock, k.Queue))
	if err != nil {
		return SharedStatus{}, err
	}
	number := func(digits string) int {
		n, _ := strconv.Atoi(digits) // the script has written them
		return max(n, 0)
	}
	items := lua.Items(reply)
	status := SharedStatus{Name: name, Waiting: number(items[0]), Free: number(items[1])}
	for pair := range slices.Chunk(items[2:], 2) {
		holder := Holder{ID: pair[0], Permits: 1, Lease: time.Duration(number(pair[1])) * time.Millisecond}
		if parts := holderValue.FindStringSubmatch(holder.ID); parts != nil {
			holder.Permits, holder.Label = max(number(parts[1]), 1), parts[2]
		}
		status.Holders, status.Free = append(status.Holders, holder), max(status.Free-holder.Permits, 0)
	}
	return status, nil
}

// All yields each lock that is held, in no order. It scans every server, so it is
// for operators. An error ends it. Bare names cannot be told from other keys, and
// so cannot be listed.
func (l *Locker) All(ctx context.Context) iter.Seq2[Status, error] {
	return all(ctx, l, l.Status, func(status Status) bool { return status.Holder != "" })
}

func all[S any](ctx context.Context, l *Locker, read func(context.Context, string) (S, error), held func(S) bool) iter.Seq2[S, error] {
	return func(yield func(S, error) bool) {
		var status S
		names, err := l.scan(ctx)
		for name := range names {
			if status, err = read(ctx, name); err != nil {
				break
			}
			if held(status) && !yield(status, nil) {
				return
			}
		}
		if err != nil {
			yield(status, err)
		}
	}
}

// scan finds the names on a majority of servers, which include every held one.
func (l *Locker) scan(ctx context.Context) (map[string]bool, error) {
	if l.config.BareNames {
		return nil, errs.Invalid("locks with bare names cannot be listed; ask for each with Status")
	}
	names := map[string]bool{}
	var errs []error
	for i, server := range l.servers {
		for page, err := range server.Runner.Scan(ctx, server.Keys.Pattern(l.kind)) {
			if err != nil {
				errs = append(errs, err)
			}
			for _, key := range page {
				names[server.Keys.LockName(l.kind, key)] = true
			}
		}
		if i+1-len(errs) == l.majority() {
			return names, nil
		}
	}
	return nil, errors.Join(errs...)
}
