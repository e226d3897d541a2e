package runner

import (
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/info"
	"github.com/onceward/onceward/lua"
)

// A primary's last replica often vanishes because it is being promoted, and
// whatever the old primary grants from then on is forgotten. So it carries on
// alone only after long enough for Sentinel to announce a successor, and
// only if a new connection still leads to it: the announcement can be missed.
const aloneAfter = 3 * time.Second

// A primary that was paused comes back believing that it still is one, until
// Sentinel tells it. It is refused for this long after its successor was seen.
const replacedFor = time.Minute

// A connection to a former primary can lie unused in the pool, for 30 minutes by default.
const strayFor = time.Hour

// health is what one look showed of a server. It does not change.
type health struct {
	seen, memorySeen time.Time

	replicates  bool   // false on miniredis
	id          string // changes with a promotion or a restart
	succeeds    string // the id of the primary that it was promoted to replace
	isReplica   bool
	hadReplicas bool      // or a primary, within the last hour by default
	online      int       // replicas
	needed      int       // replicas that must confirm a change
	bereaved    time.Time // when its last replica was found gone
	redialled   time.Time // when it was last looked at over a new connection
	tookOver    time.Time // when it was found in the place of a server that had replicas

	unsafe error
	tooFew bool // replicas, for MinReplicas
}

// refusal says why the server is not to be sent scripts of class, if it is not.
func (h *health) refusal(class lua.Class) error {
	switch {
	case h.isReplica:
		return errNotPrimary
	case class != lua.Grant:
		return nil
	case h.unsafe != nil:
		return h.unsafe
	case h.tooFew:
		return errTooFewReplicas
	case h.online < h.needed:
		return errReplicasChange
	}
	return nil
}

// redialDue reports whether it is time to ask if a primary that has lost its replicas is still the primary.
func (h *health) redialDue() bool {
	return h.online == 0 && (h.hadReplicas || h.needed > 0) &&
		time.Since(h.bereaved) > aloneAfter && time.Since(h.redialled) > lookEvery
}

// next returns the health that l shows, given that h came before. expected
// tells whether to trust a new primary that has replaced the one with that id.
func (h *health) next(l *look, config Config, expected func(id string) bool) (*health, error) {
	replication, err := readInfo(l.replication)
	if err != nil {
		return nil, err
	}
	next := &health{
		seen:        l.sent,
		memorySeen:  h.memorySeen,
		replicates:  replication != "",
		id:          replication.Field("master_replid"),
		succeeds:    replication.Field("master_replid2"),
		isReplica:   replication.Field("role") == "slave",
		hadReplicas: replication.Field("repl_backlog_active") == "1",
		online:      replication.OnlineReplicas(),
		redialled:   h.redialled,
		tookOver:    h.tookOver,
		unsafe:      h.unsafe,
	}
	if next.id != h.id && h.hadReplicas {
		next.tookOver = l.sent
	}
	if l.redialled {
		next.redialled = l.sent
	}

	if next.replicates && next.id == h.succeeds && l.sent.Sub(h.seen) < replacedFor {
		return nil, errReplaced
	}
	switch {
	case next.online > 0:
	case next.id == h.id && h.online == 0 && !h.isReplica:
		next.bereaved = h.bereaved
	case next.id == h.id:
		next.bereaved = time.Now() // l may have been sent long ago, to a server that was paused
	case next.hadReplicas && next.succeeds != h.id && !expected(next.succeeds):
		// A stranger that has lost its replicas may be one that a Sentinel still names by mistake.
		next.bereaved = time.Now()
	}
	next.needed, next.tooFew = config.MinReplicas, next.online < config.MinReplicas
	if next.online > 0 || (!next.bereaved.IsZero() && next.redialled.Sub(next.bereaved) < aloneAfter) {
		next.needed = max(next.needed, 1)
	}

	if l.memory == nil {
		if next.id != h.id {
			return nil, errReplicasChange // another server, whose memory has not been seen
		}
		return next, nil
	}
	memory, err := readInfo(l.memory)
	if err != nil {
		return nil, err
	}
	next.memorySeen, next.unsafe = l.sent, nil
	if memory != "" && memory.MayEvict() && !config.AllowEviction {
		next.unsafe = fmt.Errorf("%w: its maxmemory-policy is %q, so it may drop a record and let the action happen again; "+
			"set maxmemory-policy to noeviction, or accept that with Config.AllowEviction",
			errs.UnsafeServer, memory.Field("maxmemory_policy"))
	}
	return next, nil
}

func readInfo(cmd *redis.StringCmd) (info.Text, error) {
	text, err := cmd.Result()
	switch {
	case err == nil:
		return info.Text(text), nil
	case strings.HasPrefix(err.Error(), "section ("):
		return "", nil // miniredis, which neither evicts nor replicates
	case redis.IsPermissionError(err) || redis.HasErrorPrefix(err, "unknown command"):
		return "", fmt.Errorf("%w: INFO is hidden, so eviction and replicas cannot be checked; add +info to the user's ACL: %w",
			errs.UnsafeServer, err)
	}
	return "", err
}
