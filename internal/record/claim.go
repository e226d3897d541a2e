// Package record is the Go side of the state machine in lua/record.lua: one
// Redis key an operation, behind Do, tokens and the adapters.
//
//	absent, issued ──claim──▶ running ──finish──▶ done
//	                          running ──doubt, or the lease ends──▶ unknown
//	unknown ──take over──▶ running    running ──release──▶ the state before
//	unknown ──resolve──▶ done, or absent or issued
//	issued ──consume──▶ consumed
package record

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/call"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/lua"
)

// The errors that package token hands on to users.
var (
	ErrTokenInvalid = errors.New("onceward: the token is malformed, has expired, or was not issued to this owner")
	ErrTokenUsed    = errors.New("onceward: the token has been used")
)

// A Request asks for a record.
type Request struct {
	Names keys.Namer
	Key   string
	Input call.Input
	Lease time.Duration
	Keep  time.Duration // how long the key outlives the lease

	Token   bool // only an issued token can be claimed
	Consume bool // the token is spent, and no run follows
	Wake    bool // if it is running, the caller will wait

	TakeOver bool          // an unknown run may be claimed,
	Settle   time.Duration // once it has been unknown for this long

	whole bool // even a large record comes in the script's reply
}

// Claim returns a Run if the record is now the caller's, and what it saw if
// not. After an error nothing stays claimed for long.
func Claim(ctx context.Context, r *runner.Runner, request Request) (*Run, Seen, error) {
	state := Running
	if request.Consume {
		state = Consumed
	}
	for {
		attempt := call.NewAttempt()
		run := Run{
			runner: r,
			names:  request.Names,
			key:    request.Key,
			head:   version + string(state) + string(attempt[:]) + string(request.Input[:]),
			lease:  request.Lease,
			keep:   request.Keep,
		}
		op := runner.NewOp(lua.RecordClaim, run.key, run.head, call.Millis(run.lease), run.ttl(), request.flags())
		reply, err := r.Do(ctx, op)
		if err == nil && reply[0] == '+' {
			return run.granted(op), Seen{}, nil
		}
		if op.Unsettled() {
			r.Insist(run.releaseOp(false), run.keep)
		}

		if len(reply) == headLen && strings.HasPrefix(reply, doneTag) && !request.whole {
			head := reply
			if reply, err = r.Do(ctx, runner.NewFetch(request.Key)); err == nil && !strings.HasPrefix(reply, head) {
				request.whole = true // it has just expired, or a proxy sent the GET to a replica
				continue
			}
		}
		switch {
		case err != nil:
			return nil, Seen{}, err
		case reply == "-":
			return nil, Seen{}, ErrTokenInvalid
		case reply != "x":
			seen, err := parseSeen(reply)
			return nil, seen, err
		}
	}
}

func (request Request) flags() (flags string) {
	if request.Token {
		flags = "t"
	}
	if request.Wake {
		flags += "w"
	}
	if request.whole {
		flags += "a"
	}
	if request.TakeOver {
		flags += call.Millis(request.Settle)
	}
	return flags
}
