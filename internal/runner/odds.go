package runner

import (
	"sync/atomic"

	"github.com/onceward/onceward/internal/rediserr"
)

// A plain command that declines costs a second round trip. So it is tried only while about
// nine in ten have been succeeding, or would have.
const (
	likelyFrom = 32
	mostPoints = 64
	missCosts  = 8

	// refusalCosts is how many would have had to succeed before a command that the server refused is tried again.
	refusalCosts = 1 << 18
)

// odds say whether one kind of plain command is likely to succeed. Updates that race lose
// one another, which does no harm.
type odds struct {
	points atomic.Int32
	pinned *atomic.Pointer[func() bool]
}

func (o *odds) likely() bool {
	points := o.points.Load()
	if pinned := o.pinned.Load(); pinned != nil && *pinned != nil && points >= 0 {
		return (*pinned)()
	}
	return points >= likelyFrom
}

func (o *odds) note(hits, misses int) {
	old := o.points.Load()
	if points := min(max(old+int32(hits-missCosts*misses), min(old, 0)), mostPoints); points != old {
		o.points.Store(points)
	}
}

// noteError stops the tries of a command that will go on being refused.
func (o *odds) noteError(kind rediserr.Kind) {
	switch kind {
	case rediserr.UnknownCommand, rediserr.Denied, rediserr.Refused, rediserr.CrossSlot:
		o.points.Store(-refusalCosts)
	default:
	}
}

// PinOdds is for tests. From now on likely says whether each plain command is tried, unless it is nil.
func (r *Runner) PinOdds(likely func() bool) { r.pinnedOdds.Store(&likely) }
