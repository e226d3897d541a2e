package lock

import (
	"context"
	"sync/atomic"
	"time"
)

// Once a majority has answered, the rest get as long again, and at least this.
const stragglerGrace = 25 * time.Millisecond

// A round is one question put to every server, and the context for asking it.
// On a quorum it ends soon after a majority has answered, so servers that hang
// cost little even when the vote is split.
type round struct {
	context.Context

	locker   *Locker
	raiseTo  int64         // the fence that an extension raises the counter to, if any
	keep     time.Duration // for which a release leaves the lock taken, if above zero
	patient  bool          // only a majority of yeses ends it early
	majority chan struct{} // of a patient round; closed by a majority of yeses

	began  time.Time
	cancel context.CancelFunc // nil on one server

	answers, refusals, ended atomic.Int32
}

func (r *round) begin(ctx context.Context, l *Locker) {
	r.Context, r.locker = ctx, l
	if l.isQuorum() {
		r.began = time.Now()
		r.Context, r.cancel = context.WithCancel(ctx)
	}
}

// note counts one server's answer or failure, and hands it back.
func (r *round) note(yes bool, err error) (bool, error) {
	if err == nil && !yes {
		r.refusals.Add(1)
	}
	reachedMajority := err == nil && (yes || !r.patient) && int(r.answers.Add(1)) == r.locker.majority()
	last := int(r.ended.Add(1)) == len(r.locker.servers)

	if reachedMajority && r.patient {
		close(r.majority)
	}
	switch {
	case r.cancel == nil:
	case last:
		r.cancel()
	case reachedMajority:
		time.AfterFunc(max(stragglerGrace, time.Since(r.began)), r.cancel)
	}
	return yes, err
}

// awaitMajority waits for a patient round, and reports whether a majority said yes.
func (r *round) awaitMajority() bool {
	select {
	case <-r.majority:
	case <-r.Done():
	}
	return r.heardMajority()
}

func (r *round) heardMajority() bool { return int(r.answers.Load()) >= r.locker.majority() }

// refusedForGood reports whether so many said no that the rest are no majority.
func (r *round) refusedForGood() bool {
	return len(r.locker.servers)-int(r.refusals.Load()) < r.locker.majority()
}
