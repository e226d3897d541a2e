package runner

import (
	"context"
	"hash/maphash"
	"slices"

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
	op.replaces = stored
	return op
}

// routeOdds has the odds of each route, for one script on one server.
type routeOdds [routes]odds

func newRouteOdds(r *Runner) map[*lua.Script]*routeOdds {
	each := map[*lua.Script]*routeOdds{lua.GuardClaim: {}, lua.RecordClaim: {}, lua.RecordFinish: {}}
	for _, all := range each {
		for route := range all {
			all[route].pinned = &r.pinnedOdds
		}
	}
	return each
}

// plainCalls appends to calls those for the operations, all of one script, that are to be
// sent as plain commands. It moves these to the front, and returns the rest.
func (n *node) plainCalls(ctx context.Context, calls []call, ops []*Op, v *view) (_ []call, rest []*Op) {
	odds := n.odds[ops[0].script]
	if odds == nil {
		return calls, ops
	}
	odds.choose(ops, v.UpFor(), !n.runner.scriptPerOp.Load())
	all, ops := partition(ops, func(op *Op) bool { return op.route == bySetAll })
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

// choose gives each operation its route. A resend goes to its script, which can tell whether the first send landed.
func (o *routeOdds) choose(ops []*Op, upFor int64, maySpanSlots bool) {
	replace, set, read := o[byReplace].likely(), o[bySet].likely(), o[byRead].likely()
	together := maySpanSlots && len(ops) > 1 && o[bySetAll].likely()

	// MSETEX has one TTL, and would grant a key that comes twice to both.
	var seen keyFilter
	var ttl string
	for _, op := range ops {
		switch op.route = byScript; {
		case op.resent:
		case op.replaces != "" && replace:
			op.route = byReplace
		case op.plainly && set:
			if op.value, op.ttl = op.script.Plain.IfAbsent(op.params, upFor); op.value == "" {
				continue
			}
			if op.route = bySet; together && (ttl == "" || ttl == op.ttl) && seen.add(op.key()) {
				op.route, ttl = bySetAll, op.ttl
			}
		case op.plainly && read:
			op.route = byRead
		}
	}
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
		return redis.NewBoolCmd(ctx, "set", key, &op.params[1], "ifeq", &op.replaces, "px", &op.params[2])
	default:
		return redis.NewStringCmd(ctx, "getrange", key, 0, longestRead-1)
	}
}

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
	return len(value) < longestRead && op.script.Plain.IsReply(value)
}

// noteOdds learns from the answers to ops, all of one script, what each route would have come to.
func (n *node) noteOdds(ops []*Op) {
	var claims, set, read, results, replaced int
	for _, op := range ops {
		switch {
		case op.err != nil: // one that was declined counts when its script has answered
		case op.replaces != "":
			if results++; !op.resent {
				replaced++
			}
		case op.plainly:
			if claims++; op.reply == "+" {
				set++
			} else if op.isReadable(op.reply) {
				read++
			}
		}
	}
	if claims+results == 0 {
		return
	}
	odds := n.odds[ops[0].script]
	odds[byReplace].note(replaced, results-replaced)
	odds[bySet].note(set, claims-set)
	odds[byRead].note(read, claims-read)
	if set < claims { // MSETEX succeeds or fails for a whole batch
		odds[bySetAll].note(0, 1)
	} else if claims > 1 {
		odds[bySetAll].note(1, 0)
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
