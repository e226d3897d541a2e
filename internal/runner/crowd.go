package runner

import "sync/atomic"

// leastWorthATrip is the smallest share: below it a round trip costs more than its operations.
const leastWorthATrip = 10

// A crowd counts one server's callers, from when their operations leave until they run again.
//
// A reply wakes many callers, and under load most are back at once with another
// operation. Sending the first of them alone would waste a round trip, and waiting
// for all would leave Redis idle while Go works, and then Go idle.
type crowd struct {
	sent atomic.Int64 // with an operation on the wire
	// woken have been answered, and have yet to run. One that gives up is taken
	// off early, so for a while this can be too low.
	woken atomic.Int64
}

// gathering reports whether a batch of size should first let the woken callers join it.
func (c *crowd) gathering(size int) bool {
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
	if n := op.lane.node; op.sole && n.crowd.woken.Add(-1) == 0 {
		for i := range n.lanes {
			n.lanes[i].dispatch()
		}
	}
}
