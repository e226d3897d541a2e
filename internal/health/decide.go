package health

import (
	"time"

	"github.com/onceward/onceward/lua"
)

// Refusal says why the server is not to be sent scripts of class, if it is not.
func (s *State) Refusal(class lua.Class) error {
	switch {
	case class != lua.Grant:
		return nil
	case s.unsafe != nil:
		return s.unsafe
	case s.tooFew:
		return ErrTooFewReplicas
	case s.Online < s.Needed:
		return ErrChanging
	}
	return nil
}

// InProcess reports whether the server is a test's, of which there is nothing more to ask.
func (s *State) InProcess() bool { return s.inProcess }

// Alone reports whether a real server grants with no replica to confirm it.
func (s *State) Alone() bool { return s.Needed == 0 && !s.inProcess }

// WaitFor is how many replicas a batch of class must wait for.
func (s *State) WaitFor(class lua.Class) int {
	if class == lua.Unreplicated || s.Online < s.Needed {
		return 0
	}
	return s.Needed
}

// DetailsDue reports whether the next batch is to carry a whole health check.
func (s *State) DetailsDue(now time.Time) bool {
	return !s.inProcess && now.Sub(s.detailed) > checkEvery
}

// UpFor is the ms that have surely passed since the server restarted. It is zero for a test's
// server, whose TTLs need not keep time.
func (s *State) UpFor() int64 { return s.now - s.Since }

// ReplicationDue reports whether it is to carry at least the replication section.
func (s *State) ReplicationDue(now time.Time) bool {
	return !s.noWait && s.id != "" && s.Online < max(s.Needed, 1) && now.Sub(s.seen) > checkEveryWhenAlone
}

// TrialDue reports whether there are replicas that only a trial write can tell from placeholders.
func (s *State) TrialDue() bool { return s.silent != s.tried && !s.noWait }

// Unproven reports whether a replica is counted only because it once confirmed a trial.
func (s *State) Unproven() bool { return s.confirmed > 0 }

// RedialDue reports whether it is time to ask, over a new connection, if a primary
// that has lost its replicas is still the primary.
func (s *State) RedialDue(now time.Time) bool {
	return s.Online == 0 && (s.Needed > 0 || (s.hadReplicas && s.silent == 0)) && !s.noWait &&
		now.Sub(s.replicasLostAt) > aloneAfter && now.Sub(s.redialled) > checkEvery
}

// ProbeDue reports whether the server must be checked, in a round trip of its own, before it is sent class.
func (s *State) ProbeDue(class lua.Class, now time.Time) bool {
	return (s.detailed.IsZero() && !s.inProcess) || s.TrialDue() || s.RedialDue(now) ||
		(s.Refusal(class) != nil && now.Sub(s.seen) > checkEveryWhenAlone)
}

// Confirm says why the changes of a batch do not count, if they do not. It was sent in
// the state before, so many replicas confirmed it, and after is the state since.
func Confirm(class lua.Class, before, after *State, confirmed int) error {
	switch err := after.Refusal(class); {
	case after.Generation != before.Generation:
		return ErrChanging
	case err != nil || class == lua.Unreplicated:
		return err
	case confirmed >= max(before.Needed, after.Needed):
		return nil
	case after.tooFew:
		return ErrTooFewReplicas
	case before.WaitFor(class) > 0 && after.Online >= before.Needed:
		return ErrReplicaLate
	}
	return ErrChanging
}
