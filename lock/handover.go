package lock

import (
	"context"
	"encoding/base64"
	"errors"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/check"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/lua"
	"github.com/onceward/onceward/observe"
)

// handed starts the value of a lock that is kept for a ticket. The scripts know it too.
const handed = "handed "

var ticketEncoding = base64.RawURLEncoding

// HandOver ends this hold, and keeps the lock for up to keep for whoever gives the ticket to [Locker.Resume],
// in any process. The holder's context ends first, and Unlock then releases nothing. After an error other than
// [onceward.ErrInvalidArgument] there is no ticket, and the lock is released.
//
// It is for a lock on one name, and on one server.
func (h *Held) HandOver(ctx context.Context, keep time.Duration) (ticket string, err error) {
	l, t := h.locker, h.won[0]
	if len(h.won) > 1 || l.isQuorum() || l.scripts != lua.Mutex {
		return "", errs.Invalid("only a plain lock on one name and one server can be handed over")
	}
	if err := check.Duration("the time to keep the lock", keep); err != nil {
		return "", err
	}
	err = errs.Invalid("the lock has been released or handed over already")
	h.once.Do(func() {
		defer l.engine().Release()
		lost := h.keeper.Stop()
		ctx, current, _ := l.engine().Begin(ctx, observe.Unlock) // an unlock is always admitted
		defer current.End()
		reply := "-"
		if err = nil; lost == nil {
			reply, err = l.engine().Runner.Do(ctx, runner.NewOp(lua.LockHandOver, t.pools[0].keys.Lock, t.value, lua.Millis(keep)))
		}
		if reply == "-" {
			err, h.err = ErrLost, ErrLost
		}
		if current.Conclude(true, err) != nil {
			t.undo()
			return
		}
		ticket = ticketEncoding.EncodeToString([]byte(t.name)) + "." + ticketEncoding.EncodeToString([]byte(t.value))
	})
	return ticket, err
}

// Resume takes the lock that [Held.HandOver] kept for ticket, with a new fence. It works once, and
// then returns [ErrNotHeld]. After [onceward.ErrUnavailable] the ticket is still good.
func (l *Locker) Resume(parent context.Context, ticket string) (*Held, error) {
	ctx, current, err := l.engine().Begin(parent, observe.TryLock)
	if err != nil {
		return nil, err
	}
	defer current.End()
	first, second, _ := strings.Cut(strings.TrimSpace(ticket), ".")
	name, nameErr := ticketEncoding.DecodeString(first)
	value, valueErr := ticketEncoding.DecodeString(second)
	switch {
	case l.isQuorum():
		return nil, errs.Invalid("a quorum has no tickets")
	case nameErr != nil || valueErr != nil || len(value) == 0 || l.checkName(string(name)) != nil:
		return nil, errs.Invalid("the ticket is not one that HandOver made")
	}

	t := l.newAttempt(string(name))
	t.ticket = handed + string(value)
	if err := t.acquire(ctx); errors.Is(err, ErrHeld) {
		current.Outcome = observe.Refused
		return nil, ErrNotHeld
	} else if current.Conclude(true, err) != nil {
		return nil, err
	}
	t.ticket = "" // it is spent, whatever becomes of the hold
	held := &Held{locker: l, fence: t.fence.Load(), won: []*attempt{t}}
	held.keep(parent)
	return held, nil
}

// Revoke takes a lock from a holder that is stuck, named as [Status.Holder] names it. The holder's next renewal
// fails, within a third of its lease, and that ends its context. The lock is free only once it has unlocked or its lease
// has ended, so there are never two holders.
func (l *Locker) Revoke(ctx context.Context, name, holder string) error {
	ctx, current, err := l.engine().Begin(ctx, observe.LockRevoke)
	if err != nil {
		return err
	}
	defer current.End()
	if l.isQuorum() {
		return errs.Invalid("a quorum's lock cannot be revoked")
	}
	if err := l.checkName(name); err != nil {
		return err
	}
	k := l.keys(l.engine(), name)
	op := runner.NewOp(l.scripts.Revoke, k.Lock, k.Queue, holder)
	reply, err := l.engine().Runner.Do(ctx, op)
	if current.Conclude(reply == "+", err) == nil && reply != "+" && !op.MayHaveLanded() {
		return ErrNotHeld
	}
	return err
}
