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
	sent atomic.Int64 // operations on the wire
	// woken is the answered operations whose callers have yet to run. A caller that
	// gives up is taken off early, so it can be too low but never stays too high.
	woken atomic.Int64
}

// gathering reports whether a batch of size should first let the woken callers join it.
func (c *crowd) gathering(size int) bool {
	woken := int(c.woken.Load())
	return woken > 0 && size < max(leastWorthATrip, (size+woken+int(c.sent.Load()))/nearSenders)
}

// resumed notes that the caller of a departed operation has stopped waiting for it.
func (n *node) resumed() {
	if n.crowd.woken.Add(-1) == 0 {
		for i := range n.lanes {
			n.lanes[i].dispatch()
		}
	}
}
