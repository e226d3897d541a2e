package runner

import (
	"context"
	"hash/maphash"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/rediserr"
	"github.com/onceward/onceward/lua"
)

// A plain command costs Redis a fraction of a script, so an operation is first sent as one if that is
// likely to be enough. Each is conditional: it does all that the script would, or nothing. If it
// declines, the operation is sent again, to its script.
type route uint8

const (
	byScript  route = iota
	bySet           // SET NX
	bySetAll        // MSETEX NX, for the claims of a batch together
	byReplace       // SET IFEQ
	byRead          // GETRANGE
	routes
)

// longestRead keeps the replies of a whole batch within 8 MB.
const longestRead = 16 << 10

// Plainly lets op, whose script has a [lua.Plain], be tried as a plain command.
func (op *Op) Plainly() *Op {
	op.plainly = true
	return op
}

// Stored returns what op has stored, if it was sent as a plain SET, and else "".
func (op *Op) Stored() string {
	if op.route != bySet && op.route != bySetAll {
		return ""
	}
	return op.value
}

// Replacing says that if op's key still holds stored, its script would only replace that with
// op's first argument, for as many ms as its second. It says nothing if stored is "".
func (op *Op) Replacing(stored string) *Op {
	op.value, op.plainly = stored, stored != ""
	return op
}

// routeOdds has the odds of each route, for one script on one server.
type routeOdds [routes]odds

func newRouteOdds(r *Runner) map[*lua.Script]*routeOdds {
	byScript := map[*lua.Script]*routeOdds{lua.GuardClaim: {}, lua.RecordClaim: {}, lua.RecordFinish: {}}
	for _, all := range byScript {
		for route := range all {
			all[route].pinned = &r.pinnedOdds
		}
	}
	return byScript
}

// plainCalls appends to calls those for the operations, all of one script, that are to be
// sent as plain commands. It moves these to the front, and returns the rest.
func (n *node) plainCalls(ctx context.Context, calls []call, ops []*Op, now lua.Clock) (_ []call, rest []*Op) {
	odds, plain := n.odds[ops[0].script], ops[0].script.Plain
	route, ttl := byScript, ""
	switch {
	case odds == nil:
	case plain == nil:
		if odds[byReplace].likely() {
			route = byReplace
		}
	case odds[bySet].likely():
		route = bySet
	case plain.IsReply != nil && odds[byRead].likely():
		route = byRead
	}

	// MSETEX has one TTL, and would grant a key that comes twice to both.
	var seen keyFilter
	together := route == bySet && len(ops) > 1 && !n.runner.scriptPerOp.Load() && odds[bySetAll].likely()
	all, ops := partition(ops, func(op *Op) bool {
		if op.route = byScript; op.plainly && !op.resent {
			op.route = route
		}
		if op.route == bySet {
			if op.value, op.ttl = plain.IfAbsent(op.params, now); op.value == "" {
				op.route = byScript
			} else if together && (ttl == "" || ttl == op.ttl) && seen.add(op.key()) {
				op.route, ttl = bySetAll, op.ttl
			}
		}
		return op.route == bySetAll
	})
	if len(all) > 0 {
		calls = append(calls, call{all, setAllCommand(ctx, all)})
	}
	each, rest := partition(ops, func(op *Op) bool { return op.route != byScript })
	calls = slices.Grow(calls, len(each))
	for i, op := range each {
		calls = append(calls, call{each[i : i+1], op.plainCommand(ctx)})
	}
	return calls, rest
}

func setAllCommand(ctx context.Context, ops []*Op) redis.Cmder {
	args := append(make([]any, 0, 2*len(ops)+5), "msetex", len(ops))
	for _, op := range ops {
		args = append(args, &op.params[0], &op.value)
	}
	return redis.NewBoolCmd(ctx, append(args, "nx", "px", &ops[0].ttl)...)
}

func (op *Op) plainCommand(ctx context.Context) redis.Cmder {
	switch key := &op.params[0]; op.route {
	case bySet:
		return redis.NewBoolCmd(ctx, "set", key, &op.value, "nx", "px", &op.ttl)
	case byReplace:
		return redis.NewBoolCmd(ctx, "set", key, &op.params[1], "ifeq", &op.value, "px", &op.params[2])
	default:
		return redis.NewStringCmd(ctx, "getrange", key, 0, longestRead-1)
	}
}

// isTimed reports whether c stores a time that was reckoned here.
func (c call) isTimed() bool { return c.ops[0].Stored() != "" && c.ops[0].script.Plain.Timed }

// distributePlain gives c's operations the reply of their script, or else sends them on to it.
func (n *node) distributePlain(c call) {
	first, reply := c.ops[0], ""
	switch cmd := c.cmd.(type) {
	case *redis.BoolCmd:
		if cmd.Val() {
			reply = "+"
		}
	case *redis.StringCmd:
		if first.isReadable(cmd.Val()) {
			reply = cmd.Val()
		}
	}
	if kind := rediserr.Of(c.cmd.Err()); kind.IsOutage() {
		c.fail(c.cmd.Err(), kind == rediserr.NoAnswer)
	} else if reply == "" {
		n.odds[first.script][first.route].noteError(kind)
		c.fail(errNotReached, false)
	} else {
		for _, op := range c.ops {
			op.reply = reply
		}
	}
}

func (op *Op) isReadable(value string) bool {
	isReply := op.script.Plain.IsReply
	return isReply != nil && len(value) < longestRead && isReply(value)
}

// checkClock sends the calls that have stored a time on to their script, which stores it
// anew, unless Redis's clock is where it was reckoned to be.
func (n *node) checkClock(calls []call, clock *redis.TimeCmd, sent lua.Clock, took time.Duration) {
	if now := clock.Val().UnixMilli(); now >= sent.Earliest && now <= sent.Latest+took.Milliseconds()+1 {
		return
	}
	for _, c := range calls {
		if first := c.ops[0]; c.isTimed() && first.err == nil {
			n.odds[first.script][bySet].noteError(rediserr.Of(clock.Err()))
			c.fail(errNotReached, true)
		}
	}
}

// noteOdds learns from the answers to ops, all of one script, what each route would have come to.
func (n *node) noteOdds(ops []*Op) {
	odds, tried, set, read := n.odds[ops[0].script], 0, 0, 0
	for _, op := range ops {
		if !op.plainly || op.err != nil {
			continue
		}
		switch tried++; {
		case op.reply == "+" && (!op.resent || op.script.Plain != nil):
			set++
		case op.script.Plain != nil && op.isReadable(op.reply):
			read++
		}
	}
	if tried == 0 {
		return
	}
	if ops[0].script.Plain == nil {
		odds[byReplace].note(set, tried-set)
		return
	}
	odds[bySet].note(set, tried-set)
	odds[byRead].note(read, tried-read)
	if len(ops) > 1 || set < tried {
		odds[bySetAll].note(set/tried, 1-set/tried)
	}
}

// A keyFilter tells that a key is new to it, or that it may not be.
type keyFilter [128]uint64

var keySeed = maphash.MakeSeed()

func (f *keyFilter) add(key string) (isNew bool) {
	hash := maphash.String(keySeed, key)
	word, bit := &f[hash>>6%uint64(len(f))], uint64(1)<<(hash&63)
	isNew = *word&bit == 0
	*word |= bit
	return isNew
}
