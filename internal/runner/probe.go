package runner

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/health"
	"github.com/onceward/onceward/internal/info"
	"github.com/onceward/onceward/internal/rediserr"
	"github.com/onceward/onceward/lua"
)

const (
	trialWait = 100 * time.Millisecond

	// These bound the dialling: while the server is away, and while Sentinel or DNS still names a former primary.
	redialAfterFailure = 5 * time.Millisecond
	redialAfterReplica = 100 * time.Millisecond

	// Of so many keys, a Cluster's node is all but sure to send one elsewhere.
	shardTrials = 32
)

var sections = [...]string{"replication", "server", "memory", "persistence", "stats"}

// A check is the commands that ask about a server's health, in a batch or by themselves.
type check struct {
	sent time.Time
	info []*redis.StringCmd // of the first so many sections; Redis 6.2 takes one at a time

	marker    *redis.StringSliceCmd // with the details
	markerKey string
	writes    bool

	trial, anyWait *redis.IntCmd
}

// newCheck appends to commands those for the replication section, and perhaps the details.
// The marker is written only over a connection whose server has been judged.
func (n *node) newCheck(commands []redis.Cmder, c *conn, v *view, now time.Time, details bool) ([]redis.Cmder, *check) {
	ctx, ch, count := n.runner.life, &check{sent: now}, 1
	if details {
		count = len(sections)
		ch.markerKey, ch.writes = n.markerKey(), c.generation != 0 && c.generation == v.Generation
		ttl := ""
		if ch.writes {
			ttl = lua.Millis(max(n.runner.config.MarkerLife, health.MarkerLife))
		}
		// With its source, since NOSCRIPT would cost a second round trip just when the server has restarted.
		ch.marker = redis.NewStringSliceCmd(ctx, "eval", lua.ServerMarker.Source, 1, ch.markerKey, lua.Header(0, 0, ""),
			v.Process, fmt.Sprintf("%013d", v.Since), fmt.Sprintf("%013d", v.LostAt), ttl)
		commands = append(commands, ch.marker)
	}
	for _, section := range sections[:count] {
		ch.info = append(ch.info, redis.NewStringCmd(ctx, "info", section))
		commands = append(commands, ch.info[len(ch.info)-1])
	}
	return commands, ch
}

func (n *node) markerKey() string { return n.runner.config.Keys.Marker(n.tag()) }

// observation reads the replies.
func (ch *check) observation() (o health.Observation, _ error) {
	var texts [len(sections)]info.Text
	for i, cmd := range ch.info {
		text, err := cmd.Result()
		switch kind := rediserr.Of(err); {
		case kind == rediserr.Denied || kind == rediserr.UnknownCommand:
			return o, fmt.Errorf("%w: INFO is hidden, so eviction and replicas cannot be checked; add +info to the user's ACL: %w", errs.ErrUnsafeServer, err)
		case err != nil:
			return o, err
		}
		texts[i] = info.Text(text)
	}
	o = health.Observation{Sent: ch.sent, Received: time.Now(), Replication: texts[0]}
	if ch.trial != nil {
		o.Tried, o.Trial = true, int(ch.trial.Val())
	}
	if ch.marker != nil {
		// A server that has just restarted must not be judged, and then used, before word can be left on it.
		if err := ch.marker.Err(); rediserr.Of(err) == rediserr.NoAnswer || redis.IsLoadingError(err) || redis.IsClusterDownError(err) {
			return o, err
		}
		o.Details = &health.Details{Server: texts[1], Memory: texts[2], Persistence: texts[3], Stats: texts[4], Marker: ch.readMarker()}
	}
	return o, nil
}

// readMarker reads the reply of lua/server_marker.lua. A server that refuses it is used without a marker.
func (ch *check) readMarker() (m health.Marker) {
	if len(ch.marker.Val()) == 0 || strings.HasPrefix(ch.marker.Val()[0], "!") {
		return m
	}
	m.Key, m.Written = ch.markerKey, ch.writes
	rest := strings.Replace(ch.marker.Val()[0], "ow1m", "", 1)
	for _, field := range []*int64{&m.Now, &m.FirstSeen, &m.Inherited, &m.Beat, &m.Since, &m.LostAt} {
		if len(rest) >= 13 {
			*field, _ = strconv.ParseInt(rest[:13], 10, 64) // the script has checked the digits
			rest = rest[13:]
		}
	}
	m.Process = rest
	return m
}

// sharedProbe leaves a checked connection idle. It is the one probe that waiting senders share.
func (n *node) sharedProbe() (any, error) {
	if f := n.failure.Load(); f != nil {
		if since := time.Since(f.at); since < redialAfterReplica && (errors.Is(f.err, health.ErrNotPrimary) || errors.Is(f.err, health.ErrReplaced)) {
			return nil, f.err
		}
		if isOutage(f.err) {
			_ = backoff.Sleep(n.runner.life, redialAfterFailure-time.Since(f.at))
		}
	}
	now, v := time.Now(), n.view.Load()
	var c *conn
	if !v.RedialDue(now) {
		select {
		case c = <-n.idle:
		default:
		}
	}
	if c == nil || !n.usable(c, now) {
		if err := n.runner.cluster.stillMaps(n); err != nil {
			return nil, err
		}
		c = n.newConn() // its dialler asks Sentinel or DNS
	}
	if err := n.probe(c); err != nil {
		n.fail(c, err)
		return nil, err
	}
	n.put(c, time.Now())
	return nil, nil
}

// probe checks the server in a round trip of its own. It makes a second if that shows
// word to leave in the marker, or a replica that must be tried.
func (n *node) probe(c *conn) error {
	if v := n.view.Load(); v.Generation == 0 || v.InProcess() {
		now := time.Now()
		err := n.run(c, &now, redis.NewStringCmd(n.runner.life, "info", "replication"))
		if err != nil && strings.HasPrefix(err.Error(), "section (") {
			_, err = n.learn(c, health.Observation{Sent: now, Received: now, InProcess: true})
			return err
		} else if rediserr.Of(err).IsOutage() {
			return err
		}
	}
	if err := n.probeOnce(c, false); err != nil {
		return err
	}
	if v := n.view.Load(); v.MarkerDue || v.TrialDue() {
		return n.probeOnce(c, v.TrialDue())
	}
	return nil
}

func (n *node) probeOnce(c *conn, trial bool) error {
	ctx := n.runner.life
	commands, ch := n.newCheck(nil, c, n.view.Load(), time.Now(), true)
	if trial { // after the marker's write, and before INFO
		ch.trial = redis.NewIntCmd(ctx, "wait", math.MaxInt16, min(trialWait, n.replicaWait).Milliseconds())
		commands = slices.Insert(commands, 1, redis.Cmder(ch.trial))
	}
	if c.generation == 0 {
		ch.anyWait = redis.NewIntCmd(ctx, "wait", 0, 1)
		commands = append(commands, ch.anyWait)
	}
	_ = n.run(c, &ch.sent, commands...) // each command has its error
	o, err := ch.observation()
	if err == nil && c.generation == 0 {
		o.Opening, err = n.opening(c, ch, o.Details.Server)
	}
	if err == nil {
		_, err = n.learn(c, o)
	}
	return err
}

// opening finds out what a server at the end of a new connection can do.
func (n *node) opening(c *conn, ch *check, server info.Text) (*health.Opening, error) {
	kind := rediserr.Of(ch.anyWait.Err())
	if kind == rediserr.NoAnswer {
		return nil, ch.anyWait.Err()
	}
	opening := &health.Opening{NoWait: kind == rediserr.UnknownCommand || kind == rediserr.Refused}
	clustered := cmp.Or(server.Field("redis_mode"), server.Field("server_mode")) == "cluster"
	if n.runner.cluster != nil {
		opening.Elected = n.runner.cluster.noteMode(clustered)
	} else if clustered { // so is a proxy that takes every key
		var trials []redis.Cmder
		for i := range shardTrials {
			trials = append(trials, redis.NewIntCmd(n.runner.life, "exists", n.runner.config.Keys.Marker(i)))
		}
		if err := c.run(n.runner.life, trials...); rediserr.Of(err) == rediserr.NoAnswer {
			return nil, err
		}
		opening.Sharded = slices.ContainsFunc(trials, func(trial redis.Cmder) bool { return rediserr.Of(trial.Err()) == rediserr.Moved })
	}
	return opening, nil
}

// learn judges what was observed over c, and returns the view that follows.
func (n *node) learn(c *conn, o health.Observation) (*view, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	old := n.view.Load()
	if c.generation != 0 && c.generation != old.Generation {
		return nil, health.ErrReplaced
	}
	state, loss, err := old.Inherit(n.runner.cluster.stateOf(o.Predecessor()), o).Next(o, n.runner.config.Config)
	if err != nil {
		return nil, err
	}
	v := &view{state, lua.Header(state.Since, state.LostAt, n.runner.config.Keys.Channel())}
	c.generation = state.Generation
	if state.Before(old.State) {
		return v, nil
	}
	n.view.Store(v)
	if state.Generation != old.Generation && old.Generation != 0 {
		n.closeConns(c) // what waits on them is sent again, to this server
	}
	n.announce(state, loss)
	return v, nil
}
