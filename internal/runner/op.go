package runner

import (
	"context"
	"strings"
	"time"

	"github.com/onceward/onceward/lua"
)

// An Op is one use of a script, or a fetch. It must be safe to send twice, and
// belongs to one goroutine.
type Op struct {
	script *lua.Script
	params []string // keys, then arguments
	inline [8]string
	staged *string

	replaces string

	journalFor      time.Duration
	entry, releases *Entry

	// Set by the caller before each send.
	redirect   *node
	queue      *queue
	batch      *batch
	asking     bool
	withSource bool
	plainly    bool
	resent     bool
	sole       bool // its caller waits for no other, and so is counted in callers

	mayHaveLanded bool

	// Set by the sender, and read once the batch is done.
	route      route
	unanswered bool
	value, ttl string // that a plain SET stores
	reply      string
	err        error
}

// NewOp returns an operation on the script's keys, followed by its arguments.
func NewOp(script *lua.Script, params ...string) *Op {
	return new(Op).Reuse(script, params...)
}

// Reuse is [NewOp] in the memory of op, which must be new or have been answered.
func (op *Op) Reuse(script *lua.Script, params ...string) *Op {
	*op = Op{script: script}
	op.params = append(op.inline[:0], params...)
	return op
}

// Reply is the script's answer, once the call has succeeded.
func (op *Op) Reply() string { return op.reply }

// SentAt is when the answered send left. A lease counts from then.
func (op *Op) SentAt() time.Time { return op.batch.departed }

// DataLostAt is when the server that answered last may have lost writes, or zero.
func (op *Op) DataLostAt() time.Time { return op.batch.view.LostTime() }

// MayHaveLanded reports whether a send of op may have taken effect unconfirmed, or
// may still be on the wire. Unless the caller got what it asked for and keeps
// it, the caller must then undo op with [Runner.FinishLater].
func (op *Op) MayHaveLanded() bool { return op.mayHaveLanded }

func (op *Op) key() string { return op.params[0] }

func (op *Op) size() (bytes int) {
	if op.script == plainGet {
		return maxBatchBytes
	}
	if op.staged != nil {
		bytes = len(*op.staged)
	}
	for _, param := range op.params {
		bytes += len(param)
	}
	return bytes
}

// needsReplica reports whether op made a change that a failover must not forget.
func (op *Op) needsReplica() bool {
	return op.err == nil && op.script.Class != lua.Unreplicated && op.changed()
}

func (op *Op) changed() bool { return strings.HasPrefix(op.reply, "+") }

// await waits for the end of op's batch, and reports false if ctx ends first.
func (op *Op) await(ctx context.Context) bool {
	if op.batch == nil {
		return ctx.Err() == nil
	}
	select {
	case <-op.batch.done: // at once, if the caller has sent it itself
	default:
		select {
		case <-op.batch.done:
		case <-ctx.Done():
			return false
		}
	}
	op.resume()
	op.mayHaveLanded = op.mayHaveLanded || op.unanswered
	return true
}

// abandon gives up on op. Its sender may still write to it, so it is never read again.
func (op *Op) abandon() {
	if op.batch != nil && !op.queue.withdraw(op) {
		op.resume()
		op.mayHaveLanded = true
	}
	op.batch = nil
}
