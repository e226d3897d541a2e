package health

import (
	"cmp"
	"time"
)

// A Loss is a way in which a server has forgotten.
type Loss int

// The losses.
const (
	NoLoss    Loss = iota
	Restarted      // or took over from a primary that was alone, with no sign that a write was lost
	LostData       // the same, but writes may have been lost
	Flushed
	Evicted
)

// MarkerLife is the least time for which a marker is kept.
const MarkerLife = 7 * 24 * time.Hour

// Evictions go on for as long as memory is short, and need not be reported every second.
const reportEvictionsEvery = time.Minute

// A Marker is the key in which the Clients of a server leave word for one another, as
// a health check found it. Its times are Unix milliseconds on Redis's clock.
type Marker struct {
	Key     string // empty if it could not be read
	Now     int64
	Written bool // this check has made Now its Beat

	Process   string // the run_id of the server on which it was last written
	FirstSeen int64  // when it was first written there
	Inherited int64  // the Beat that it had before that
	Beat      int64  // when it was last written
	Since     int64  // see Memory
	LostAt    int64
}

// Memory is what is believed of a server's past. Its times are as a Marker's, or zero for never.
type Memory struct {
	Process string // run_id, if it is shown

	// Since is when the server came up, or took over from a primary that was alone.
	// Until a lease has passed, it may not know of a living holder.
	Since int64
	// LostAt is the last such time at which it may have lost writes.
	LostAt int64

	// MarkerDue is set while the marker lacks any of the above.
	MarkerDue bool

	clock   time.Time // here, when it was now in Redis
	now     int64
	beatKey string
	beat    int64     // the last that this Client wrote
	beatAt  time.Time // when it knew that

	evictions         int64
	evictionsReported time.Time
}

// LostTime is LostAt on this machine's clock.
func (m *Memory) LostTime() time.Time {
	if m.LostAt == 0 {
		return time.Time{}
	}
	return m.clock.Add(time.Duration(m.LostAt-m.now) * time.Millisecond)
}

// next judges o. unconfirmed says that the server was promoted to replace a primary that granted alone.
func (m Memory) next(o Observation, unconfirmed bool) (next Memory, loss Loss) {
	d, marker := o.Details, o.Details.Marker
	next = m
	next.Process, next.clock, next.now = d.Server.Field("run_id"), o.Received, cmp.Or(marker.Now, o.Received.UnixMilli())
	next.Since, next.LostAt = max(m.Since, marker.Since), max(m.LostAt, marker.LostAt)

	firstSeen := next.now
	if marker.Process == next.Process && marker.FirstSeen != 0 {
		firstSeen = marker.FirstSeen
	}
	before, lastSeen := m.Process, m.now
	if before == "" {
		before, lastSeen = marker.Process, marker.Beat
	}
	// The uptime is a difference of whole seconds.
	cameUp := min(next.now-1000*(d.Server.Number("uptime_in_seconds")-1), firstSeen)
	missing := m.isMissing(o)

	switch {
	case before == "" || next.Process == "" || before == next.Process:
		if missing {
			loss = Flushed
		}
	case !wasReplica(o) && cameUp >= lastSeen:
		loss = next.note(cameUp, missing || d.Persistence.Field("aof_enabled") != "1")
	case unconfirmed || (missing && !wasReplica(o)):
		loss = next.note(firstSeen, missing)
	}

	next.evictions = d.Stats.Number("evicted_keys")
	if (loss == NoLoss || loss == Flushed) && next.Process == m.Process && !m.clock.IsZero() && next.evictions > m.evictions {
		if loss = NoLoss; o.Received.Sub(m.evictionsReported) > reportEvictionsEvery { // the marker may be among them
			loss, next.evictionsReported = Evicted, o.Received
		}
	}
	if marker.Written {
		next.beatKey, next.beat, next.beatAt = marker.Key, marker.Now, o.Received
	} else if missing || next.Process != m.Process {
		next.beat = 0
	}
	next.MarkerDue = marker.Key != "" && !marker.Written &&
		(marker.Beat == 0 || next.beat == 0 || marker.Process != next.Process || marker.Since < next.Since || marker.LostAt < next.LostAt)
	return next, loss
}

func (m *Memory) note(since int64, lost bool) Loss {
	if m.Since = max(m.Since, since); !lost {
		return Restarted
	}
	m.LostAt = max(m.LostAt, since)
	return LostData
}

// isMissing reports whether the server lacks the last beat that this Client wrote.
func (m Memory) isMissing(o Observation) bool {
	marker := o.Details.Marker
	kept := marker.Beat
	if marker.FirstSeen > m.beat {
		kept = marker.Inherited // others have written since, to a server that had only this
	}
	return marker.Key == m.beatKey && !o.Sent.Before(m.beatAt) && kept < m.beat && marker.Now-m.beat < MarkerLife.Milliseconds()
}

// wasReplica reports whether the server's process has copied another. Redis 6.2 shows that only by the
// predecessor's ID, which later versions also show after they have loaded a snapshot.
func wasReplica(o Observation) bool {
	if copied := o.Details.Stats.Field("total_net_repl_input_bytes"); copied != "" {
		return copied != "0"
	}
	return o.Predecessor() != ""
}
