// Package faultrun holds Onceward to its promises while Redis and its own
// processes fail.
//
// Its tests start worker processes that use every tool and note each call and
// each effect outside Redis, while a seeded schedule injects faults. At the end
// a fresh process asks about every key once more, and [Check] reads the history.
package faultrun

import (
	"math"
	"time"
)

// A Tool is one way of using Onceward.
type Tool uint8

// The tools. A key belongs to one tool for the whole run.
const (
	Guard   Tool = iota + 1 // Client.First
	Do                      // onceward.Do
	Consume                 // Store.Consume
	TokenDo                 // token.Do
	Issue                   // Store.Issue
	Window                  // Allow
	Lock                    // With, TryWith and Lead
	Permits                 // Semaphore.Acquire, or for an odd key RW
	Flow                    // Flow.Run
	Step                    // the effect of a flow's step
)

func (t Tool) String() string {
	return [...]string{"none", "guard", "Do", "token.Consume", "token.Do", "token.Issue", "window", "lock", "permits", "flow", "step"}[t]
}

// PermitLimit is that of the semaphore. A writer counts as more, and a reader as one of any number.
const PermitLimit = 5

// StepsAFlow is how many steps each flow has. Their keys follow one another.
const StepsAFlow = 3

// An Answer is what a call told its caller.
type Answer uint8

// The answers.
const (
	Killed      Answer = iota // none: the worker was killed first
	Granted                   // first, allowed, or the function ran and succeeded
	Refused                   // a repeat, a used token, a full window, a held lock
	Replayed                  // an earlier run's result
	Unfinished                // an earlier run is in progress, or its outcome is unknown
	Unavailable               // Redis gave no answer
	Released                  // the function ran, and said that it did nothing
	Failed                    // the function failed after its effect, or lost its lock
	Invalid                   // an issued token is not known
	Unexpected                // an error that no fault excuses
)

func (a Answer) String() string {
	return [...]string{"killed", "granted", "refused", "replayed", "unfinished", "unavailable", "released", "failed", "invalid", "unexpected"}[a]
}

// A Time is microseconds on the machine's clock, which Redis reads too.
type Time int64

const never = Time(math.MaxInt64)

// Now reads the clock.
func Now() Time { return Time(time.Now().UnixMicro()) }

// A Call is one entry of a history. It holds no pointer, since it lives in shared memory.
type Call struct {
	Began, Ended Time
	Acted        Time  // when the effect happened, or the lock's work began; zero if it did not
	HeldUntil    Time  // the last moment at which the lock's or the long run's context was seen to be live
	Value        int64 // the result that was made or replayed, the fence, or the permits
	Key          int32
	Worker       uint16 // a process; one that replaces a killed one has a new number
	Tool         Tool
	Answer       Answer
}

func (c *Call) end() Time {
	if c.Answer == Killed {
		return never
	}
	return c.Ended
}

func (c *Call) acted() bool { return c.Acted != 0 }

// mayHaveClaimed holds for a call that had no effect, yet may have taken its key for a while.
func (c *Call) mayHaveClaimed() bool {
	return !c.acted() && (c.Answer == Killed || c.Answer == Unavailable || c.Answer == Released)
}

// A History is everything that a run's workers did.
type History struct {
	Calls   []Call
	Killed  map[uint16]bool // workers that could not finish their background writes
	Auditor uint16          // the worker that came after all others had stopped

	Forgetful bool // Redis has lost writes, so only what a living holder has is safe

	WindowLimit int
	WindowPer   time.Duration
}
