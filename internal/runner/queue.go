package runner

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/onceward/onceward/lua"
)

const (
	maxBatchOps   = 512
	maxBatchBytes = 256 << 10 // a larger operation travels alone
	maxWaiting    = 1 << 16

	// Three batches in flight keep both Go and a nearby Redis busy, and more would
	// only make them smaller. More may leave, a gap apart, when replies are late,
	// and sooner if the server is far, so that no call waits out a round trip.
	nearSenders  = 3
	farSenders   = 5
	maxSenders   = 8
	nearGap      = time.Millisecond
	farGap       = 150 * time.Microsecond
	farRoundTrip = 400 * time.Microsecond
)

// A batch is the operations that share one round trip.
type batch struct {
	ops      []*Op
	bytes    int
	departed time.Time // zero while it is queued
	done     chan struct{}
	entry    *Entry // if any operation is journaled

	view       *view // of the server, when it left
	took       time.Duration
	cutShortAt int // how many operations a script ran, if large replies ended it early
}

// A queue holds the batches of one class of script for one server. A batch leaves
// when a call arrives, a reply returns, or the callers that it woke have run.
type queue struct {
	node  *node
	class lua.Class

	mu            sync.Mutex
	batches       []*batch
	waiting       int // operations in batches
	batchOps      int // below maxBatchOps while large replies cut batches short
	senders       int
	reserved      int // senders that have yet to take their batch
	lastDeparture time.Time
	timerSet      bool
	quickest      time.Duration // of recent round trips: distance, without the queueing
	lastSize      int           // of a batch, as a guess at the next
}

// add queues op.
func (q *queue) add(op *Op) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.addLocked(op)
}

// dispatch sends another batch, if one may leave now.
func (q *queue) dispatch() {
	q.mu.Lock()
	reserved := q.reserveSenderLocked()
	q.mu.Unlock()
	if reserved {
		q.node.runner.startSender(q)
	}
}

// send queues a caller's only op, and sees that it leaves. A lone caller makes the round
// trip itself, which saves two handovers between goroutines.
func (q *queue) send(ctx context.Context, op *Op) {
	var c *conn
	var v *view
	q.mu.Lock()
	q.addLocked(op)
	reserved := q.reserveSenderLocked()
	if reserved && q.waiting == 1 && q.node.callers.none() {
		if c, v = q.node.takeIdle(q.class, time.Now()); c != nil {
			q.reserved--
			q.takeLocked(false)
		}
	}
	q.mu.Unlock()

	if c != nil {
		q.node.use(op.batch.departed)
		q.sendBatch(ctx, op.batch, c, v)
		reserved = q.finish(op.batch)
	}
	if reserved {
		q.node.runner.startSender(q)
	}
}

func (q *queue) addLocked(op *Op) {
	if q.waiting >= maxWaiting {
		op.err = errOverloaded
		return
	}
	size := op.size()
	var last *batch
	if len(q.batches) > 0 {
		last = q.batches[len(q.batches)-1]
	}
	if last == nil || len(last.ops) >= q.batchOps || last.bytes+size > maxBatchBytes {
		last = &batch{ops: make([]*Op, 0, 2*q.lastSize), done: make(chan struct{})}
		q.batches = append(q.batches, last)
	}
	last.ops = append(last.ops, op)
	last.bytes += size
	if op.batch = last; op.journalFor > 0 {
		last.hold(op)
	}
	q.waiting++
}

func (q *queue) reserveSenderLocked() bool {
	if q.reserved >= len(q.batches) || q.senders >= maxSenders {
		return false
	}
	usual, gap := nearSenders, nearGap
	if q.quickest > farRoundTrip {
		usual, gap = farSenders, farGap
	}
	early := q.senders >= usual || q.node.callers.gathering(q.waiting)
	if early && len(q.batches) == 1 && time.Since(q.lastDeparture) < gap {
		if !q.timerSet {
			q.timerSet = true
			time.AfterFunc(gap, q.dispatchLate)
		}
		return false
	}
	q.senders++
	q.reserved++
	return true
}

// dispatchLate keeps a call from waiting long for batches that stall, or for callers that are slow to run.
func (q *queue) dispatchLate() {
	q.mu.Lock()
	q.timerSet = false
	q.mu.Unlock()
	q.dispatch()
}

// sendNext sends the oldest batch, and reports whether another is ready to send.
func (q *queue) sendNext() bool {
	q.node.use(time.Now())
	c, v, err := q.node.take(q.class)

	q.mu.Lock()
	q.reserved--
	taken := q.takeLocked(err != nil)
	q.mu.Unlock()

	switch {
	case err != nil:
		for _, b := range taken {
			for _, op := range b.ops {
				op.err = err
			}
			q.node.callers.wake(b, b.callers())
		}
	case len(taken) == 0: // its callers have given up
		q.node.put(c, time.Now())
	default:
		q.sendBatch(context.Background(), taken[0], c, v)
		return q.finish(taken[0])
	}
	return q.finish(nil)
}

// sendBatch makes the round trip, and wakes b's callers. go-redis does not leave a read when a
// context ends, so the end of ctx closes the connection.
func (q *queue) sendBatch(ctx context.Context, b *batch, c *conn, v *view) {
	n, callers := q.node, b.callers()
	var stop func() bool
	if ctx.Done() != nil {
		stop = context.AfterFunc(ctx, c.close)
	}
	n.callers.sent.Add(callers)
	err := n.exchange(c, b, q.class, v)
	n.callers.sent.Add(-callers)
	switch now := b.departed.Add(b.took); {
	case stop != nil && !stop():
	case err != nil:
		n.fail(c, err)
	case older(c.opened, now, n.options.ConnMaxLifetime):
		c.close()
	default:
		n.put(c, now)
	}
	n.callers.wake(b, callers)
}

// finish ends a sender's turn, in which it may have sent a batch. It reports whether another is ready to send.
func (q *queue) finish(sent *batch) bool {
	q.node.done()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.senders--
	if sent != nil {
		q.adaptLocked(sent)
	}
	return q.reserveSenderLocked()
}

// adaptLocked learns from a batch that has returned.
func (q *queue) adaptLocked(b *batch) {
	q.lastSize = len(b.ops)
	q.quickest = min(b.took, q.quickest+q.quickest/64+10*time.Microsecond)
	q.batchOps = cmp.Or(b.cutShortAt, min(q.batchOps+q.batchOps/8+1, maxBatchOps))
}

// takeLocked removes the oldest batch from the queue, or all of them.
func (q *queue) takeLocked(all bool) []*batch {
	n := len(q.batches)
	if !all {
		n = min(n, 1)
	}
	taken := q.batches[:n:n]
	if q.batches = q.batches[n:]; len(q.batches) == 0 {
		q.batches = nil // or the array would keep the last batch's results alive
	}
	q.lastDeparture = time.Now()
	for _, b := range taken {
		b.departed = q.lastDeparture
		q.waiting -= len(b.ops)
	}
	return taken
}

// withdraw takes op out of the queue, unless it has left.
func (q *queue) withdraw(op *Op) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	b := op.batch
	if !b.departed.IsZero() {
		return false
	}
	b.ops = slices.DeleteFunc(b.ops, func(other *Op) bool { return other == op })
	b.bytes -= op.size()
	q.waiting--
	if len(b.ops) == 0 {
		q.batches = slices.DeleteFunc(q.batches, func(other *batch) bool { return other == b })
	}
	return true
}
