package runner

import "sync/atomic"

// leastWorthATrip is the smallest share: below it a round trip costs more than its operations.
const leastWorthATrip = 10

// callers counts those of one server, from when their operations leave until they run again.
//
// A reply wakes many callers, and under load most are back at once with another
// operation. Sending the first of them alone would waste a round trip, and waiting
// for all would leave Redis idle while Go works, and then Go idle.
type callers struct {
	sent atomic.Int64 // with an operation on the wire
	// woken have been answered, and have yet to run. One that gives up is taken
	// off early, so for a while this can be too low.
	woken atomic.Int64
}

func (c *callers) none() bool { return c.sent.Load() == 0 && c.woken.Load() <= 0 }

// wake ends b, which so many callers are waiting for.
func (c *callers) wake(b *batch, count int64) {
	c.woken.Add(count)
	close(b.done)
}

// gathering reports whether a batch of size should first let the woken callers join it.
func (c *callers) gathering(size int) bool {
	woken := int(c.woken.Load())
	return woken > 0 && size < max(leastWorthATrip, (size+woken+int(c.sent.Load()))/nearSenders)
}

// callers counts those that b's end wakes. One with several operations may go on waiting for another batch.
func (b *batch) callers() (count int64) {
	for _, op := range b.ops {
		if op.sole {
			count++
		}
	}
	return count
}

// resume notes that the caller of op, which has left, has stopped waiting for it.
func (op *Op) resume() {
	if n := op.queue.node; op.sole && n.callers.woken.Add(-1) == 0 {
		for i := range n.queues {
			n.queues[i].dispatch()
		}
	}
}
