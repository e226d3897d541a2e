//go:build linux

package faultrun

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/flow"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/token"
)

const (
	contendedLocks = 8 // callers queue for these
	lockNames      = 2048
	keep           = time.Hour
)

var (
	errDidNothing  = errors.New("the work did nothing")
	errAfterEffect = errors.New("the work failed after its effect")
)

func (w *worker) toolOf(key int32) Tool {
	if w.Sabotage == plainSetNX {
		return Guard
	}
	return [...]Tool{Guard, Do, Consume, Guard, Do, TokenDo, Window}[key%7]
}

func oneIn(n int) bool { return rand.IntN(n) == 0 }

func (w *worker) useOneTool(background *sync.WaitGroup) {
	patience := 3 * time.Second
	if oneIn(50) {
		patience = rand.N(2 * time.Millisecond) // a caller that hangs up while its call is on the wire
	}
	switch {
	case w.Sabotage == plainSetNX:
		w.use(w.pickKey(), patience)
	case oneIn(500):
		background.Go(func() { w.useLock(contendedLocks+rand.Int32N(lockNames), rand.N(lease), patience) })
	case oneIn(300):
		background.Go(func() { w.usePermits(rand.Int32N(4), min(patience, 200*time.Millisecond)) })
	case oneIn(100):
		w.useFlow(w.pickKey(), patience)
	case oneIn(200):
		w.useLock(rand.Int32N(contendedLocks), time.Millisecond, min(patience, 200*time.Millisecond))
	case oneIn(10):
		w.useLock(contendedLocks+rand.Int32N(lockNames), 0, patience)
	default:
		w.use(w.pickKey(), patience)
	}
}

// pickKey races for the newest key, or goes back to one of any age: as likely
// ten keys back as ten thousand.
func (w *worker) pickKey() int32 {
	newest := w.journal.newestKey()
	if oneIn(3) {
		return newest
	}
	return max(0, newest-rand.Int32N(1<<rand.IntN(1+bits.Len32(uint32(newest)))))
}

// note makes a call, and keeps its entry in the journal.
func (w *worker) note(tool Tool, key int32, patience time.Duration, call func(ctx context.Context, c *Call, number int64) (Answer, error)) Answer {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	c, number := w.journal.begin(w.Worker, tool, key)
	answer, err := call(ctx, c, number)
	if err != nil {
		answer = answerOf(err)
	}
	if c.Ended = Now(); answer == Granted && !c.acted() {
		c.Acted = c.Ended
	}
	if c.Answer = answer; answer == Granted {
		w.journal.answered[w.Worker].Store(true)
	}
	return answer
}

func answerOf(err error) Answer {
	for _, known := range []struct {
		err    error
		answer Answer
	}{
		{errDidNothing, Released},
		{flow.ErrUnfinished, Unfinished},
		{errAfterEffect, Failed},
		{lock.ErrLost, Failed},
		{token.ErrUsed, Refused},
		{token.ErrInvalid, Invalid},
		{lock.ErrHeld, Refused},
		{onceward.ErrUnavailable, Unavailable},
		{context.DeadlineExceeded, Unavailable},
		{onceward.ErrInProgress, Unfinished},
		{onceward.ErrUnknownOutcome, Unfinished},
	} {
		if errors.Is(err, known.err) {
			return known.answer
		}
	}
	fmt.Println(err)
	return Unexpected
}

func grantedIf(yes bool, err error) (Answer, error) {
	if yes {
		return Granted, err
	}
	return Refused, err
}

func (w *worker) use(key int32, patience time.Duration) Answer {
	tool, id := w.toolOf(key), strconv.Itoa(int(key))
	owner, shared := token.Owner{Subject: strconv.Itoa(int(key / 64))}, &w.journal.tokens[key]
	if (tool == Consume || tool == TokenDo) && shared.state.Load() != tokenIssued {
		return w.issue(key, owner, patience)
	}
	return w.note(tool, key, patience, func(ctx context.Context, c *Call, number int64) (Answer, error) {
		switch tool {
		case Guard:
			return w.guard(ctx, id)
		case Window:
			decision, err := w.window.Allow(ctx, id)
			return grantedIf(decision.Allowed, err)
		case Consume:
			return Granted, w.tokens.Consume(ctx, owner, string(shared.text[:shared.length]))
		case TokenDo:
			return c.returned(token.Do(ctx, w.tokens, owner, string(shared.text[:shared.length]), w.work(c, number)))
		default:
			return c.returned(onceward.Do(ctx, w.client, onceward.Key{ID: id}, w.work(c, number)))
		}
	})
}

func (w *worker) guard(ctx context.Context, id string) (Answer, error) {
	if w.Sabotage != plainSetNX {
		return grantedIf(w.client.First(ctx, onceward.Key{ID: id}, keep))
	}
	first, err := w.rdb.SetNX(ctx, w.prefix+id, 1, keep).Result()
	if err != nil {
		err = onceward.ErrUnavailable
	}
	return grantedIf(first, err)
}

func (w *worker) issue(key int32, owner token.Owner, patience time.Duration) Answer {
	shared := &w.journal.tokens[key]
	if !shared.state.CompareAndSwap(tokenAbsent, tokenBeingIssued) {
		return Refused
	}
	return w.note(Issue, key, patience, func(ctx context.Context, _ *Call, _ int64) (Answer, error) {
		text, err := w.tokens.Issue(ctx, owner)
		if err != nil {
			shared.state.Store(tokenAbsent)
		} else {
			shared.length = uint8(copy(shared.text[:], text))
			shared.state.Store(tokenIssued)
		}
		return Granted, err
	})
}

// A result names the call that made it. Padding sends some by the ways of large results.
type result struct {
	Call    int64
	Padding string
}

var padding = strings.Repeat("x", 130<<10)

// work is the function of a run. Its effect is the entry in the journal.
func (w *worker) work(c *Call, number int64) func(context.Context) (result, error) {
	return func(ctx context.Context) (result, error) {
		if !w.Audit && oneIn(20) {
			return result{}, onceward.NotDone(errDidNothing)
		}
		c.Value = number
		c.Acted = Now()
		switch {
		case w.Audit:
		case oneIn(50):
			return result{}, errAfterEffect
		case oneIn(300):
			c.hold(ctx, rand.N(lease/2)) // long enough to be renewed, or to span a failover
		case oneIn(100):
			return result{number, padding[:9<<10]}, nil
		case oneIn(1000):
			return result{number, padding}, nil
		}
		return result{Call: number}, nil
	}
}

func (c *Call) returned(value result, err error) (Answer, error) {
	if err != nil || c.acted() {
		return Granted, err
	}
	c.Value = value.Call
	return Replayed, nil
}

func (w *worker) useLock(key int32, holdFor, patience time.Duration) {
	with := w.locks.TryWith
	if key < contendedLocks {
		with = w.locks.With
	}
	w.note(Lock, key, patience, func(ctx context.Context, c *Call, _ int64) (Answer, error) {
		return Granted, with(ctx, strconv.Itoa(int(key)), func(ctx context.Context, fence int64) error {
			c.Value, c.Acted = fence, Now()
			c.hold(ctx, holdFor)
			return nil
		})
	})
}

// hold works for so long, and notes until when ctx was live. The clock is read
// before the context, so a pause between them cannot stretch the hold.
func (c *Call) hold(ctx context.Context, holdFor time.Duration) {
	for now := Now(); ctx.Err() == nil; now = Now() {
		if c.HeldUntil = now; now >= c.Acted+Time(holdFor.Microseconds()) {
			return
		}
		time.Sleep(min(holdFor, 50*time.Millisecond))
	}
}
