package runner

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/health"
	"github.com/onceward/onceward/internal/rediserr"
	"github.com/onceward/onceward/lua"
	"github.com/onceward/onceward/observe"
)

// A call is one command and the operations that it runs.
type call struct {
	ops []*Op
	cmd redis.Cmder
}

// A scriptCmd has one reply for each of its operations.
type scriptCmd interface {
	redis.Cmder
	Result() ([]string, error)
}

// exchange makes b's round trip over c, and gives each operation its reply or error.
// If it returns an error, c is of no more use.
func (n *node) exchange(c *conn, b *batch, class lua.Class, before *view) error {
	r := n.runner
	ctx := r.life
	groups, calls := groupByScript(make([][]*Op, 0, 4), b.ops), make([]call, 0, 4)
	for _, ops := range groups {
		calls, ops = n.plainCalls(ctx, calls, ops, before)
		calls = n.scriptCalls(ctx, calls, ops, before)
	}

	commands := make([]redis.Cmder, 0, len(calls)+4)
	if b.entry != nil {
		commands = n.journalCommands(ctx, commands, b)
		defer b.entry.Release()
	}
	for _, op := range b.ops {
		if op.staged != nil {
			commands = append(commands, op.stagingCommand(ctx))
		}
	}
	for _, call := range calls {
		if call.ops[0].asking {
			commands = append(commands, redis.NewStatusCmd(ctx, "asking"))
		}
		commands = append(commands, call.cmd)
	}
	var wait *redis.IntCmd
	if replicas := before.WaitFor(class); replicas > 0 {
		wait = redis.NewIntCmd(ctx, "wait", replicas, n.replicaWait.Milliseconds())
		commands = append(commands, wait)
	}
	// A healthy server needs no extra round trip, because INFO is sent in the same pipeline as a batch.
	var ch *check
	if details := before.DetailsDue(b.departed); details || before.ReplicationDue(b.departed) {
		commands, ch = n.newCheck(commands, c, before, b.departed, details)
	}

	err := n.run(c, &b.departed, commands...)
	b.took, b.view = time.Since(b.departed), before
	for _, call := range calls {
		if call.ops[0].route == byScript {
			b.cutShortAt = max(b.cutShortAt, call.distribute())
		} else {
			n.distributePlain(call)
		}
	}
	for _, ops := range groups {
		n.noteOdds(ops)
	}
	if !rediserr.Of(err).IsOutage() {
		err = nil
	}
	err = cmp.Or(n.confirm(c, b, class, wait, ch), err)
	r.Notify(observe.Event{Kind: observe.BatchSent, Size: len(b.ops), Duration: b.took})
	return err
}

// confirm fails the operations whose change a failover could still forget, or that a server granted
// which turns out to be unsafe. If it may no longer be the primary they all fail, since its "no" may
// be about what only its successor has. It returns an error if c is of no more use.
func (n *node) confirm(c *conn, b *batch, class lua.Class, wait *redis.IntCmd, ch *check) (broken error) {
	confirmed, after, err := n.afterBatch(c, b, wait, ch)
	if isOutage(err) {
		broken = err
	} else if err == nil {
		err = health.Confirm(class, b.view.State, after.State, confirmed)
	}
	if err == nil {
		return nil
	}
	outdated := slices.ContainsFunc([]error{health.ErrNotPrimary, health.ErrReplaced, health.ErrChanging, health.ErrTooFewReplicas},
		func(doubt error) bool { return errors.Is(err, doubt) }) || rediserr.Of(err) == rediserr.NotPrimary
	for _, op := range b.ops {
		if op.needsReplica() || (outdated && op.err == nil) {
			// Even a refused grant can leave something behind, such as a place in a queue.
			op.err, op.unanswered = err, class == lua.Grant || op.changed()
		}
	}
	return broken
}

// afterBatch returns how many replicas confirmed a batch, and the server's health since.
func (n *node) afterBatch(c *conn, b *batch, wait *redis.IntCmd, ch *check) (confirmed int, _ *view, err error) {
	if wait != nil {
		if confirmed, err = int(wait.Val()), wait.Err(); err != nil {
			return 0, nil, err
		}
		if confirmed < b.view.Needed { // is the replica slow, gone, or loading a full sync?
			err = n.probeOnce(c, b.view.Unproven())
			return confirmed, n.view.Load(), err
		}
	}
	if b.took > health.QuickestFailover && b.view.Alone() { // only a whole check shows whether a replica has come and gone
		err = n.probeOnce(c, false)
		return confirmed, n.view.Load(), err
	}
	if ch == nil {
		if c.generation != n.view.Load().Generation {
			return 0, nil, health.ErrReplaced
		}
		return confirmed, b.view, nil
	}
	o, err := ch.observation()
	if err != nil {
		return 0, nil, err
	}
	after, err := n.learn(c, o)
	return confirmed, after, err
}

// groupByScript reorders ops, and appends to groups those of each script.
func groupByScript(groups [][]*Op, ops []*Op) [][]*Op {
	for len(ops) > 0 {
		script := ops[0].script
		same, rest := partition(ops, func(op *Op) bool { return op.script == script })
		groups, ops = append(groups, same), rest
	}
	return groups
}

// partition moves the operations that match to the front, in their order.
func partition(ops []*Op, match func(*Op) bool) (matching, rest []*Op) {
	count := 0
	for i, op := range ops {
		if match(op) {
			ops[count], ops[i] = op, ops[count]
			count++
		}
	}
	return ops[:count], ops[count:]
}

// scriptCalls appends to calls one for ops, which are of one script, or one for each.
func (n *node) scriptCalls(ctx context.Context, calls []call, ops []*Op, v *view) []call {
	size := maxBatchOps
	if n.runner.scriptPerOp.Load() {
		size = 1
	}
	for ops := range slices.Chunk(ops, size) {
		calls = append(calls, call{ops, newCommand(ctx, ops, v)})
	}
	return calls
}

// newCommand builds the script call for ops, as lua/batch.lua reads it. Its arguments
// are pointers, which need no allocation.
func newCommand(ctx context.Context, ops []*Op, v *view) scriptCmd {
	script := ops[0].script
	if script == plainGet {
		return fetchCmd{redis.NewStringCmd(ctx, "get", &ops[0].params[0])}
	}
	argsAt, settingsAt := script.Keys, script.Keys+script.Args
	withSettings := ops[:1]
	if slices.ContainsFunc(ops, func(op *Op) bool { return !slices.Equal(op.params[settingsAt:], ops[0].params[settingsAt:]) }) {
		withSettings = ops
	}

	args := make([]any, 3, 4+settingsAt*len(ops)+script.Settings*len(withSettings))
	args[0], args[1], args[2] = "evalsha", &script.SHA, script.Keys*len(ops)
	if slices.ContainsFunc(ops, func(op *Op) bool { return op.withSource }) {
		args[0], args[1] = "eval", &script.Source
	}
	args = append(appendParams(args, ops, 0, script.Keys), &v.header)
	args = appendParams(args, ops, argsAt, script.Args)
	args = appendParams(args, withSettings, settingsAt, script.Settings)
	return redis.NewStringSliceCmd(ctx, args...)
}

func appendParams(args []any, ops []*Op, from, count int) []any {
	for _, op := range ops {
		for i := range count {
			args = append(args, &op.params[from+i])
		}
	}
	return args
}

func (c call) fail(err error, mayHaveLanded bool) {
	for _, op := range c.ops {
		op.err, op.unanswered = err, mayHaveLanded
	}
}

// distribute hands out a script's replies, and returns their number if it fell short.
func (c call) distribute() (reached int) {
	replies, err := c.cmd.(scriptCmd).Result()
	if err != nil {
		c.fail(err, rediserr.Of(err) == rediserr.NoAnswer) // a server that refuses a script has not run it
		return 0
	}

	for i, op := range c.ops {
		switch {
		case i >= len(replies):
			op.err, reached = errNotReached, len(replies)
		case op.script != plainGet && strings.HasPrefix(replies[i], "!"):
			op.err = rediserr.ScriptError(replies[i][1:])
		case op.script != plainGet && strings.HasPrefix(replies[i], "~"):
			ms, _ := strconv.Atoi(replies[i][1:]) // at worst it is sent again too soon
			op.err = holdOffError(time.Duration(ms) * time.Millisecond)
			op.unanswered = op.script.Name == lua.Mutex.Acquire.Name // which may have queued
		default:
			op.reply = replies[i]
		}
	}
	return reached
}
