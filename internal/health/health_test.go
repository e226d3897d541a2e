package health_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/health"
	"github.com/onceward/onceward/internal/info"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/lua"
)

var epoch = time.Date(2027, 1, 2, 3, 0, 0, 0, time.UTC)

// A step is one observation, at so many milliseconds, and what must follow from it.
type step struct {
	at int64
	// shows is fields of INFO, and these words: new (connection), nowait, sharded, elected, brief (no details), trial=N.
	shows  string
	marker health.Marker // its times count from epoch

	err     error // of the observation, or else of a grant
	needed  int
	loss    health.Loss
	since   int64
	lostAt  int64
	another bool // server process
}

const (
	usual   = " maxmemory_policy:noeviction role:master total_net_repl_input_bytes:0 uptime_in_seconds:9999"
	replica = " slave0:ip=a,port=1,state=online,offset=14,lag=0 repl_backlog_active:1"
	silent  = " slave0:ip=a,port=1,state=online,offset=0,lag=0 repl_backlog_active:1"
	first   = "run_id:p1 master_replid:a "
	heir    = "run_id:p2 master_replid:b master_replid2:a total_net_repl_input_bytes:77 repl_backlog_active:1 "
)

func absolute(ms int64) int64 {
	if ms == 0 {
		return 0
	}
	return epoch.UnixMilli() + ms
}

func (s step) observation() health.Observation {
	has := func(word string) bool { return slices.Contains(strings.Fields(s.shows), word) }
	text, at := info.Text("#\n"+strings.ReplaceAll(s.shows+usual, " ", "\r\n")), epoch.Add(time.Duration(s.at)*time.Millisecond)
	o := health.Observation{Sent: at, Received: at, Replication: text, Tried: has("trial=0") || has("trial=1")}
	if has("trial=1") {
		o.Trial = 1
	}
	if has("new") {
		o.Opening = &health.Opening{NoWait: has("nowait"), Sharded: has("sharded"), Elected: has("elected")}
	}
	if m := s.marker; !has("brief") {
		m.Key, m.Now, m.Written = "marker", absolute(s.at), !has("new")
		for _, field := range []*int64{&m.FirstSeen, &m.Inherited, &m.Beat, &m.Since, &m.LostAt} {
			*field = absolute(*field)
		}
		o.Details = &health.Details{Server: text, Memory: text, Persistence: text, Stats: text, Marker: m}
	}
	return o
}

func follow(t *testing.T, config health.Config, stories map[string][]step) {
	for name, steps := range stories {
		t.Run(name, func(t *testing.T) {
			state := new(health.State)
			for i, want := range steps {
				next, loss, err := state.Next(want.observation(), config)
				if err != nil {
					if !errors.Is(err, want.err) {
						t.Fatalf("step %d: %v, want %v", i, err, want.err)
					}
					continue
				}
				another := i > 0 && next.Generation != state.Generation
				if refusal := next.Refusal(lua.Grant); !errors.Is(refusal, want.err) || next.Needed != want.needed || loss != want.loss ||
					next.Since != absolute(want.since) || next.LostAt != absolute(want.lostAt) || another != want.another {
					t.Fatalf("step %d: refusal %v, %d needed, loss %d, since %d, lost at %d, another %v; want %+v",
						i, refusal, next.Needed, loss, next.Since-absolute(1)+1, next.LostAt-absolute(1)+1, another, want)
				}
				state = next
			}
		})
	}
}

// beat is the marker that the first server has, if it was last written at that time.
func beat(at int64) health.Marker { return health.Marker{Process: "p1", FirstSeen: 1, Beat: at} }

func TestServerIsJudgedByWhatItShows(t *testing.T) {
	zero := "master_replid:0000000000 master_replid2:0000000000"
	failback := func(last step) []step {
		last.at, last.another = 9000, true
		last.shows += " new run_id:p1 master_replid:c master_replid2:b total_net_repl_input_bytes:77 repl_backlog_active:1"
		return []step{
			{at: 1, shows: first + "new sync_full:1" + replica, needed: 1},
			{at: 5000, shows: heir + "new" + replica, needed: 1, another: true},
			last,
		}
	}
	follow(t, health.Config{}, map[string][]step{
		"no replication ID": {{at: 1, shows: "new"}, {at: 1001, marker: beat(1)}, {at: 2001, shows: "new", marker: beat(1001)}},
		"a zero ID":         {{at: 1, shows: "new " + zero}, {at: 1001, shows: zero, marker: beat(1)}},
		"a replica":         {{at: 1, shows: first + "new" + replica, needed: 1}},
		"no WAIT":           {{at: 1, shows: first + "new nowait" + replica}, {at: 9000, shows: first + replica}},
		"a placeholder":     {{at: 1, shows: first + "new" + silent}, {at: 2, shows: first + "trial=0" + silent}, {at: 30, shows: first + "brief" + silent}},
		"a new pair": {
			{at: 1, shows: first + "new" + silent}, {at: 2, shows: first + "trial=1" + silent, needed: 1},
			{at: 30, shows: first + "brief" + silent, needed: 1}, {at: 60, shows: first + "brief" + replica, needed: 1},
		},
		"a replica that starts a full sync": {
			{at: 1, shows: first + "new" + replica, needed: 1},
			{at: 1000, shows: first + "trial=0" + silent, needed: 1, err: health.ErrChanging},
			{at: 4100, shows: first + "new" + silent, marker: beat(1000)},
			{at: 9000, shows: first + "brief" + replica, needed: 1},
		},
		"the last replica goes": {
			{at: 1, shows: first + "new" + replica, needed: 1},
			{at: 1000, shows: first + "brief", needed: 1, err: health.ErrChanging},
			{at: 3900, shows: first + "new", needed: 1, err: health.ErrChanging},
			{at: 5000, shows: first + "brief", needed: 1, err: health.ErrChanging}, // only a new connection asks Sentinel
			{at: 5001, shows: first + "new"},
		},
		"a replica comes and goes unseen": {
			{at: 1, shows: first + "new"},
			{at: 9000, shows: first + "sync_full:1", needed: 1, err: health.ErrChanging},
			{at: 12001, shows: first + "new sync_full:1", marker: beat(9000)},
			{at: 30000, shows: first + "sync_full:1", marker: beat(9000)},
		},
		"one that was joining goes unseen": {
			{at: 1, shows: first + "new sync_full:1 connected_slaves:1"},
			{at: 9000, shows: first + "sync_full:1", needed: 1, err: health.ErrChanging},
		},
		"one starts to join in plain sight": {
			{at: 1, shows: first + "new"}, {at: 990, shows: first + "brief"}, {at: 1010, shows: first + "sync_full:1 connected_slaves:1"},
		},
		"a stranger that has lost its replicas": {{at: 1, shows: first + "new repl_backlog_active:1", needed: 1, err: health.ErrChanging}},
		"the same, elected by a Cluster":        {{at: 1, shows: first + "new elected repl_backlog_active:1"}},
		"one comes and goes during a hold": {
			{at: 1, shows: first + "new repl_backlog_active:1", needed: 1, err: health.ErrChanging},
			{at: 9000, shows: first + "new repl_backlog_active:1 sync_full:1", needed: 1, err: health.ErrChanging},
		},
		"a successor that has had a replica": {
			{at: 1, shows: first + "new" + replica, needed: 1},
			{at: 9000, shows: heir + "new sync_full:1", another: true, needed: 1, err: health.ErrChanging},
		},
		"a primary that is promoted again":      failback(step{shows: "sync_full:1"}),
		"the same, and has had a replica since": failback(step{shows: "sync_full:2", needed: 1, err: health.ErrChanging}),
		"a former primary": {
			{at: 1, shows: first + "new" + replica, needed: 1},
			{at: 2, shows: first + "role:slave", err: health.ErrNotPrimary},
			{at: 3, shows: heir + "new", another: true},
			{at: 4, shows: first + "new", err: health.ErrReplaced},
		},
		"eviction":          {{at: 1, shows: "new maxmemory_policy:volatile-lru maxmemory:9", err: errs.ErrUnsafeServer}, {at: 1001}},
		"a hidden policy":   {{at: 1, shows: "new maxmemory_policy:", err: errs.ErrUnsafeServer}},
		"an active replica": {{at: 1, shows: "new role:active-replica", err: errs.ErrUnsafeServer}},
		"a Cluster's node":  {{at: 1, shows: "new sharded", err: health.ErrSharded}, {at: 1001, err: health.ErrSharded}},
	})
	follow(t, health.Config{MinReplicas: 1, AllowEviction: true}, map[string][]step{
		"MinReplicas and no WAIT":       {{at: 1, shows: "new nowait" + replica, needed: 1, err: errs.ErrUnsafeServer}},
		"MinReplicas and a placeholder": {{at: 1, shows: "new trial=0" + silent, needed: 1, err: health.ErrTooFewReplicas}},
		"a hidden policy, allowed":      {{at: 1, shows: "new maxmemory_policy:" + replica, needed: 1}},
	})
}

func TestForgettingIsNoticed(t *testing.T) {
	const restarted = "new run_id:p2 master_replid:c uptime_in_seconds:3 "
	known := func(more string, later ...step) []step {
		needed := strings.Count(more, "slave0")
		return append([]step{{at: 1, shows: first + "new" + more, needed: needed}, {at: 5000, shows: first + more, needed: needed}}, later...)
	}
	word := health.Marker{Process: "p2", FirstSeen: 8500, Beat: 9000, Since: 8000, LostAt: 8000}
	follow(t, health.Config{}, map[string][]step{
		"a first start":    {{at: 1, shows: restarted}},
		"an empty restart": known("", step{at: 10_000, shows: restarted, another: true, loss: health.LostData, since: 8000, lostAt: 8000}),
		"a restart with every write": known("",
			step{at: 10_000, shows: restarted + "aof_enabled:1", marker: beat(5000), another: true, loss: health.Restarted, since: 8000}),
		"an append-only file that lacks the last second": known("",
			step{at: 10_000, shows: restarted + "aof_enabled:1", marker: beat(4000), another: true, loss: health.LostData, since: 8000, lostAt: 8000}),
		"the same, after another Client has written": known("", step{
			at: 10_000, shows: restarted + "aof_enabled:1", marker: health.Marker{Process: "p2", FirstSeen: 7500, Inherited: 4000, Beat: 9000},
			another: true, loss: health.LostData, since: 7500, lostAt: 7500,
		}),
		"a snapshot that names its predecessor": known(replica,
			step{at: 10_000, shows: restarted + "master_replid2:a", marker: beat(5000), another: true, loss: health.LostData, since: 8000, lostAt: 8000}),
		"a new Client finds an older server's marker": {{at: 10_000, shows: restarted, marker: beat(5000), loss: health.LostData, since: 8000, lostAt: 8000}},
		"a new Client finds word":                     {{at: 10_000, shows: restarted, marker: word, since: 8000, lostAt: 8000}},
		"a confirmed failover":                        known(replica, step{at: 10_000, shows: heir + "new uptime_in_seconds:3", marker: beat(4000), another: true}),
		"a failover of a primary that was alone": known("",
			step{at: 10_000, shows: heir + "new", marker: beat(1000), another: true, loss: health.LostData, since: 10_000, lostAt: 10_000}),
		"a proxy that shows now one shard, now another": known("", step{at: 6000, shows: "run_id:p9 master_replid:z", marker: beat(5000), another: true}),
		"a flush":                known("", step{at: 6000, shows: first, loss: health.Flushed}, step{at: 7000, shows: first, marker: beat(6000)}),
		"a marker that ran out":  known("", step{at: 5000 + health.MarkerLife.Milliseconds(), shows: first}),
		"evictions, said seldom": known("", step{at: 6000, shows: first + "evicted_keys:1", marker: beat(5000), loss: health.Evicted}, step{at: 7000, shows: first + "evicted_keys:2", marker: beat(6000)}),
	})
}

func TestChangeCountsOnlyOnceEnoughReplicasHaveIt(t *testing.T) {
	after := func(state *health.State, s step) *health.State {
		next, _, err := state.Next(s.observation(), health.Config{})
		must.OK(t, err)
		return next
	}
	alone := after(new(health.State), step{at: 1, shows: first + "new"})
	paired := after(alone, step{at: 2, shows: first + "brief" + replica})
	for name, c := range map[string]struct {
		class         lua.Class
		before, after *health.State
		confirmed     int
		want          error
	}{
		"alone":                  {lua.Grant, alone, alone, 0, nil},
		"confirmed":              {lua.Grant, paired, paired, 1, nil},
		"late":                   {lua.Update, paired, paired, 0, health.ErrReplicaLate},
		"an unlock":              {lua.Unreplicated, paired, paired, 0, nil},
		"a replica has joined":   {lua.Grant, alone, paired, 0, health.ErrChanging},
		"the replica has gone":   {lua.Update, paired, after(paired, step{at: 3, shows: first + "brief"}), 0, health.ErrChanging},
		"another server answers": {lua.Unreplicated, paired, after(paired, step{at: 3, shows: heir + replica}), 1, health.ErrChanging},
	} {
		if got := health.Confirm(c.class, c.before, c.after, c.confirmed); !errors.Is(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
