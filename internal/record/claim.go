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
	"strings"
	"time"

	"github.com/onceward/onceward/internal/attemptid"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/input"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/result"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/lua"
)

// A Request asks for a record.
type Request struct {
	Names   keys.Namer
	Keyring *result.Keyring
	About   About
	Key     string
	Input   input.Input
	Lease   time.Duration
	Keep    time.Duration // how long the key outlives the lease

	Existing bool   // an absent record cannot be claimed, as for a token
	Consume  bool   // the token is spent, and no run follows
	Inbox    string // the Client to wake, if the record is running and the caller will wait

	Journal time.Duration // for how long the journal is to have the key, if at all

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
		attempt := attemptid.New()
		run := &Run{
			runner:  r,
			names:   request.Names,
			keyring: request.Keyring,
			about:   request.About,
			journal: request.Journal,
			key:     request.Key,
			head:    version + string(state) + string(attempt[:]) + string(request.Input.Hash[:]),
			lease:   request.Lease,
			keep:    request.Keep,
		}
		op := run.op.Reuse(lua.RecordClaim, run.key, run.head, lua.Millis(run.lease), run.ttl(), request.flags(), request.Inbox,
			run.about.encode(run.keyring, run.key))
		if !request.Existing && request.Inbox == "" {
			op.Plainly()
		}
		reply, err := r.Do(ctx, op.Journaled(run.journal))
		switch run.entry = op.Entry(); {
		case err == nil && reply[0] == '+':
			run.granted(op)
			return run, Seen{}, nil
		case op.MayHaveLanded():
			r.FinishLater(run.releaseOp(false), run.keep)
		default:
			run.entry.Release()
		}

		if len(reply) == headLen && strings.HasPrefix(reply, doneTag) && !request.whole {
			head := reply
			if reply, err = r.Fetch(ctx, request.Key, head); err == nil && !strings.HasPrefix(reply, head) {
				request.whole = true // it has just expired, or a proxy sent the GET to a replica
				continue
			} else if err != nil {
				err = errs.AfterRecord(err)
			}
		}
		switch {
		case err != nil:
			return nil, Seen{}, err
		case reply == "-":
			return nil, Seen{}, errs.ErrTokenInvalid
		case reply != "x":
			seen, err := parseSeen(reply)
			if !request.TakeOver || seen.State != Unknown || seen.Input == request.Input.Hash || !request.Input.Matches(seen.Input) {
				return nil, seen, err
			}
			request.Input.Hash = seen.Input // the script takes over only from the very same hash
		}
	}
}

func (request Request) flags() (flags string) {
	if request.Existing {
		flags = "t"
	}
	if request.whole {
		flags += "a"
	}
	if request.TakeOver {
		flags += lua.Millis(request.Settle)
	}
	return flags
}
