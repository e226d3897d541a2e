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
	"time"

	"github.com/onceward/onceward/internal/call"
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
	Key   string
	Input call.Input
	Lease time.Duration
	Keep  time.Duration // how long the key outlives the lease

	Token   bool // only an issued token can be claimed
	Consume bool // the token is spent, and no run follows
	Wake    bool // if it is running, the caller will wait

	TakeOver bool          // an unknown run may be claimed,
	Settle   time.Duration // once it has been unknown for this long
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
	if request.TakeOver {
		flags += call.Millis(request.Settle)
	}
	return flags
}
