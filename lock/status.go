package lock

import (
	"context"
	"errors"
	"iter"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/lua"
	"github.com/onceward/onceward/observe"
)

// Status describes a lock at one moment.
type Status struct {
	Name    string
	Holder  string        // the holder's [Held.ID], or "" if the lock is free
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
	k := l.keys(server, name)
	reply, err := server.Runner.Do(ctx, runner.NewOp(lua.LockStatus, k.Lock, k.Queue))
	if err != nil {
		return Status{}, err
	}
	count, rest, _ := strings.Cut(reply, " ")
	digits, holder, _ := strings.Cut(rest, " ")
	waiting, countErr := strconv.Atoi(count)
	ms, leaseErr := strconv.ParseInt(digits, 10, 64)
	if countErr != nil || leaseErr != nil {
		return Status{}, onceward.ErrForeignValue
	}
	return Status{Name: name, Holder: holder, Lease: time.Duration(max(ms, 0)) * time.Millisecond, Waiting: waiting}, nil
}

// All yields each lock that is held, in no order. It scans every server, so it is
// for operators. An error ends it. Bare names cannot be told from other keys, and
// so cannot be listed.
func (l *Locker) All(ctx context.Context) iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		names, err := l.scan(ctx)
		for name := range names {
			var status Status
			if status, err = l.Status(ctx, name); err != nil {
				break
			}
			if status.Holder != "" && !yield(status, nil) {
				return
			}
		}
		if err != nil {
			yield(Status{}, err)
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
		for page, err := range server.Runner.Scan(ctx, server.Keys.Pattern(keys.Lock)) {
			if err != nil {
				errs = append(errs, err)
			}
			for _, key := range page {
				names[server.Keys.LockName(key)] = true
			}
		}
		if i+1-len(errs) == l.majority() {
			return names, nil
		}
	}
	return nil, errors.Join(errs...)
}
