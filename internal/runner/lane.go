package runner

import (
	"cmp"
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

	took       time.Duration
	cutShortAt int // how many operations a script ran, if large replies ended it early
}

// A lane is the queue for one class of script to one server. A batch leaves
// when a call arrives, a reply returns, or the callers that it woke have run.
type lane struct {
	node  *node
	class lua.Class

	mu            sync.Mutex
	queue         []*batch
	waiting       int // operations in queue
	batchOps      int // below maxBatchOps while large replies cut batches short
	senders       int
	summoned      int // senders that have yet to take their batch
	lastDeparture time.Time
	lookingAgain  bool
	quickest      time.Duration // of recent round trips: distance, without the queueing
	lastSize      int           // of a batch, as a guess at the next
}

// add queues op.
func (l *lane) add(op *Op) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.addLocked(op)
}

// dispatch sends another batch, if one may leave now.
func (l *lane) dispatch() {
	l.mu.Lock()
	summoned := l.summonLocked()
	l.mu.Unlock()
	if summoned {
		l.node.runner.startSender(l)
	}
}

// addAndSummon queues op, and reports whether a batch may leave now. If so, the
// caller must see that sendNext is called.
func (l *lane) addAndSummon(op *Op) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.addLocked(op)
	return l.summonLocked()
}

func (l *lane) addLocked(op *Op) {
	if l.waiting >= maxWaiting {
		op.err = errOverloaded
		return
	}
	size := op.size()
	var last *batch
	if len(l.queue) > 0 {
		last = l.queue[len(l.queue)-1]
	}
	if last == nil || len(last.ops) >= l.batchOps || last.bytes+size > maxBatchBytes {
		last = &batch{ops: make([]*Op, 0, 2*l.lastSize), done: make(chan struct{})}
		l.queue = append(l.queue, last)
	}
	last.ops = append(last.ops, op)
	last.bytes += size
	op.batch = last
	l.waiting++
}

func (l *lane) summonLocked() bool {
	if l.summoned >= len(l.queue) || l.senders >= maxSenders {
		return false
	}
	usual, gap := nearSenders, nearGap
	if l.quickest > farRoundTrip {
		usual, gap = farSenders, farGap
	}
	early := l.senders >= usual || l.node.crowd.gathering(l.waiting)
	if early && len(l.queue) == 1 && time.Since(l.lastDeparture) < gap {
		if !l.lookingAgain {
			l.lookingAgain = true
			time.AfterFunc(gap, l.lookAgain)
		}
		return false
	}
	l.senders++
	l.summoned++
	return true
}

// lookAgain keeps a call from waiting long for batches that stall, or for callers that are slow to run.
func (l *lane) lookAgain() {
	l.mu.Lock()
	l.lookingAgain = false
	l.mu.Unlock()
	l.dispatch()
}

// sendNext sends the oldest batch, and reports whether the caller is summoned again.
func (l *lane) sendNext() bool {
	// Looking at the server first means that, while it is away, no operation is
	// sent, and so none has to be undone.
	seen, err := l.node.vet(l.class)

	l.mu.Lock()
	l.summoned--
	taken := l.takeLocked(err != nil)
	l.mu.Unlock()

	var sent *batch
	for _, b := range taken {
		crowd, callers := &l.node.crowd, b.callers()
		if err != nil {
			fail(b.ops, err)
		} else {
			crowd.sent.Add(callers)
			l.node.exchange(b, l.class, seen)
			crowd.sent.Add(-callers)
			sent = b
		}
		crowd.woken.Add(callers)
		close(b.done)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.senders--
	if sent != nil {
		l.adaptLocked(sent)
	}
	return l.summonLocked()
}

// adaptLocked learns from a batch that has returned.
func (l *lane) adaptLocked(b *batch) {
	l.lastSize = len(b.ops)
	l.quickest = min(b.took, l.quickest+l.quickest/64+10*time.Microsecond)
	l.batchOps = cmp.Or(b.cutShortAt, min(l.batchOps+l.batchOps/8+1, maxBatchOps))
}

// takeLocked removes the oldest batch from the queue, or all of them.
func (l *lane) takeLocked(all bool) []*batch {
	n := len(l.queue)
	if !all {
		n = min(n, 1)
	}
	taken := l.queue[:n:n]
	if l.queue = l.queue[n:]; len(l.queue) == 0 {
		l.queue = nil // or the array would keep the last batch's results alive
	}
	l.lastDeparture = time.Now()
	for _, b := range taken {
		b.departed = l.lastDeparture
		l.waiting -= len(b.ops)
	}
	return taken
}

// withdraw takes op out of the queue, unless it has left.
func (l *lane) withdraw(op *Op) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := op.batch
	if !b.departed.IsZero() {
		return false
	}
	b.ops = slices.DeleteFunc(b.ops, func(other *Op) bool { return other == op })
	b.bytes -= op.size()
	l.waiting--
	if len(b.ops) == 0 {
		l.queue = slices.DeleteFunc(l.queue, func(other *batch) bool { return other == b })
	}
	return true
}
