// Package health decides what to believe about a Redis server: whether it is safe,
// whether it is still the primary, how many replicas must confirm a write, and whether
// it has forgotten anything. It goes by what the server shows, never by its brand.
//
// It is a pure function of the observations and their times. It does no I/O and reads no clock.
package health

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/info"
)

// Why a server is not to be used for now.
var (
	ErrNotPrimary     = errors.New("the server is a replica")
	ErrReplaced       = errors.New("the server has been replaced as the primary")
	ErrChanging       = errors.New("its replicas are changing")
	ErrTooFewReplicas = errors.New("fewer replicas are online than Config.MinReplicas asks for")
	ErrReplicaLate    = errors.New("no replica confirmed the write in time")
)

// QuickestFailover is too short a time for a replica to join a primary and replace it.
const QuickestFailover = 500 * time.Millisecond

const (
	checkEvery = time.Second

	// A replica can join a lone primary at any moment, and grants must wait for it from then on.
	checkEveryWhenAlone = 20 * time.Millisecond

	// A primary's last replica often vanishes because it is being promoted, and whatever
	// the old primary grants from then on is forgotten. So it carries on alone only after
	// long enough for Sentinel to name a successor, and only if a new connection still leads to it.
	aloneAfter = 3 * time.Second

	// A primary that was paused comes back believing that it still is one, until
	// Sentinel tells it. It is refused for this long after its successor was seen.
	replacedFor = time.Minute
)

// Config is the user's share of the policy.
type Config struct {
	MinReplicas   int
	AllowEviction bool
}

// An Observation is what one round trip showed.
type Observation struct {
	Sent, Received time.Time
	Replication    info.Text

	// InProcess is set, and nothing else, for a server that has no such section at all,
	// as miniredis in a test has not. It neither evicts nor replicates.
	InProcess bool

	// Trial is how many replicas confirmed a trial write, if Tried.
	Tried bool
	Trial int

	Details *Details // nil when the last are recent
	Opening *Opening // nil unless the connection is new
}

// Details are what is asked once a second.
type Details struct {
	Server, Memory, Persistence, Stats info.Text

	Marker Marker
}

// An Opening is what is asked once on each connection.
type Opening struct {
	NoWait  bool // the server has no WAIT
	Sharded bool // it has sent a plain client's key to another node

	// Elected is set where the servers themselves say which is the primary, as in a Cluster.
	Elected bool
}

// A State is what is believed of a server. The zero State is that of one never seen.
type State struct {
	// Generation rises each time that another server process is found at the address.
	Generation int

	Online int // replicas that can confirm a write
	Needed int // replicas that must
	Memory

	seen, detailed time.Time
	inProcess      bool
	noWait         bool
	sharded        bool
	unsafe         error
	tooFew         bool

	id, succeeds string // replication IDs: its own, and that of the primary it was promoted to replace
	hadReplicas  bool   // or a primary, within the last hour by default

	silent, tried, confirmed int // replicas that have acknowledged nothing; of those, as of the last trial

	visits         visits
	former         tenure // of the primary before this one, which may be promoted again
	replicasLostAt time.Time
	redialled      time.Time // when a new connection last led to it
}

// visits changes whenever a replica comes or goes.
type visits struct{ syncs, connected int64 }

// A tenure is a server process, and how many syncs it had served when it was last seen as the primary.
type tenure struct {
	process string
	syncs   int64
}

func (s *State) tenure() tenure { return tenure{s.Process, s.visits.syncs} }

// ID is the server's replication ID, or "" if it shows none.
func (s *State) ID() string { return s.id }

// Before reports whether s comes from an earlier observation than other.
func (s *State) Before(other *State) bool { return s.seen.Before(other.seen) }

func replicationID(text info.Text, field string) string {
	if id := text.Field(field); strings.Trim(id, "0") != "" {
		return id
	}
	return ""
}

// Predecessor is the replication ID of the primary that the observed server was promoted to replace, or "".
func (o Observation) Predecessor() string { return replicationID(o.Replication, "master_replid2") }

// Inherit returns the state from which to judge o. That is s, unless the server has just been promoted to
// replace a primary at another address, of which there is the state predecessor.
func (s *State) Inherit(predecessor *State, o Observation) *State {
	if predecessor == nil || s.id == replicationID(o.Replication, "master_replid") {
		return s
	}
	heir := *predecessor
	heir.Generation, heir.former = max(s.Generation, 1), s.tenure()
	return &heir
}

// Next returns the state that follows from o, and what the server is found to have
// forgotten. After an error the state stays as it is, and the connection is of no use.
func (s *State) Next(o Observation, config Config) (*State, Loss, error) {
	if o.InProcess {
		return &State{Generation: max(s.Generation, 1), seen: o.Sent, inProcess: true}, NoLoss, nil
	}
	next := *s
	next.seen, next.id, next.succeeds = o.Sent, replicationID(o.Replication, "master_replid"), o.Predecessor()
	next.hadReplicas = o.Replication.Field("repl_backlog_active") == "1"
	switch role := o.Replication.Field("role"); {
	case role == "slave" || role == "replica":
		return nil, NoLoss, ErrNotPrimary
	case role == "active-replica":
		return nil, NoLoss, fmt.Errorf("%w: it is an active replica, so two servers take writes and each could grant the same key; "+
			"use a primary with plain replicas", errs.ErrUnsafeServer)
	case next.id != "" && next.id == s.succeeds && o.Sent.Sub(s.seen) < replacedFor:
		return nil, NoLoss, ErrReplaced
	}

	another := next.id != s.id
	var loss Loss
	if d := o.Details; d != nil {
		if process := d.Server.Field("run_id"); process != "" {
			another = process != s.Process
		}
		next.detailed, next.inProcess = o.Sent, false
		next.visits = visits{d.Stats.Number("sync_full") + d.Stats.Number("sync_partial_ok"), o.Replication.Number("connected_slaves")}
		next.Memory, loss = s.next(o, s.Needed == 0 && s.id != "" && next.succeeds == s.id)
	} else if another {
		next.detailed = time.Time{} // they will show whether only the ID has changed
		another = s.Process == ""
	}
	if another || s.Generation == 0 {
		next.Generation++
		next.tried, next.confirmed, next.former = 0, 0, s.tenure()
	}
	if o.Sent.Before(s.seen) && another {
		return nil, NoLoss, ErrReplaced
	}
	if o.Opening != nil {
		next.redialled, next.noWait, next.sharded = o.Sent, o.Opening.NoWait, o.Opening.Sharded
	}
	next.countReplicas(s, o, config)
	if o.Details != nil {
		next.unsafe = next.whyUnsafe(o.Details, config)
	} else if next.Online > s.Online {
		next.detailed = time.Time{} // they will show the new replica's sync
	}
	return &next, loss, nil
}

func (s *State) countReplicas(before *State, o Observation, config Config) {
	switch s.silent = o.Replication.SilentReplicas(); {
	case o.Tried:
		s.tried, s.confirmed = s.silent, min(max(o.Trial-o.Replication.OnlineReplicas(), 0), s.silent)
	case s.silent != s.tried:
		s.tried, s.confirmed = 0, 0
	}
	if s.Online = o.Replication.OnlineReplicas() + s.confirmed; s.noWait {
		s.Online, s.hadReplicas = 0, false
	}

	same := !before.seen.IsZero() && (s.Generation == before.Generation || (s.id != "" && s.id == before.id))
	expected := s.justSucceeded(before) || (o.Opening != nil && o.Opening.Elected)
	switch {
	case s.Online > 0 || s.noWait:
		s.replicasLostAt = time.Time{}
	case same && s.visits != before.visits && o.Received.Sub(before.seen) > QuickestFailover:
		// A replica has come or gone unseen, while the server was frozen or this Client idle. It may have been promoted.
		s.replicasLostAt = o.Received
	case same && before.Online == 0:
	case same:
		s.replicasLostAt = o.Received // not Sent: the server may have been paused in between
	case s.hadReplicas && s.silent == 0 && !expected:
		// A stranger that has lost its replicas may be one that a Sentinel still names by mistake.
		s.replicasLostAt = o.Received
	default:
		s.replicasLostAt = time.Time{}
	}
	s.Needed, s.tooFew = config.MinReplicas, s.Online < config.MinReplicas
	if s.Online > 0 || (!s.replicasLostAt.IsZero() && s.redialled.Sub(s.replicasLostAt) < aloneAfter) {
		s.Needed = max(s.Needed, 1)
	}
}

// justSucceeded reports whether the server has replaced the one before, and has had no replica since
// that could have replaced it in its turn.
func (s *State) justSucceeded(before *State) bool {
	return s.succeeds != "" && s.succeeds == before.id && (s.visits.syncs == 0 || s.tenure() == before.former)
}

func (s *State) whyUnsafe(d *Details, config Config) error {
	var why string
	switch policy := d.Memory.Field("maxmemory_policy"); {
	case s.sharded:
		return ErrSharded
	case s.noWait && config.MinReplicas > 0:
		why = "it has no WAIT, so no replica can confirm a grant; set Config.MinReplicas to 0 to accept that"
	case config.AllowEviction || !d.Memory.MayEvict():
		return nil
	case policy == "":
		why = "it does not show its maxmemory-policy, so it may drop a record and let the action happen again; " +
			"make sure that it evicts nothing, and then set Config.AllowEviction"
	default:
		why = fmt.Sprintf("its maxmemory-policy is %q, so it may drop a record and let the action happen again; "+
			"set maxmemory-policy to noeviction, or accept that with Config.AllowEviction", policy)
	}
	return fmt.Errorf("%w: %s", errs.ErrUnsafeServer, why)
}

// ErrSharded is the refusal of a Cluster's node behind a plain client.
var ErrSharded = fmt.Errorf("%w: it is one node of a Cluster, and most keys belong to others; connect with redis.NewClusterClient", errs.ErrUnsafeServer)
