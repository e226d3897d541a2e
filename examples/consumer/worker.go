package main

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
)

const group = "payments"

// A queue is a stream with a consumer group, and a hash of parked entries.
type queue struct {
	rdb  redis.UniversalClient
	name string
}

// The braces keep a queue's keys in one slot of a Cluster.
func (q queue) stream() string { return "{" + q.name + "}:stream" }
func (q queue) parked() string { return "{" + q.name + "}:parked" }

func (q queue) create(ctx context.Context) error {
	return q.rdb.XGroupCreateMkStream(ctx, q.stream(), group, "0").Err()
}

func (q queue) publish(ctx context.Context, p payment) error {
	return q.rdb.XAdd(ctx, &redis.XAddArgs{Stream: q.stream(), Values: []any{"id", p.ID, "cents", p.Cents}}).Err()
}

// A worker takes entries from a queue, and has the bank pay each payment once.
type worker struct {
	name  string
	queue queue
	once  *onceward.Client
	bank  bank
	log   *slog.Logger

	redeliverAfter time.Duration // an entry that was not acknowledged goes to any worker
	maxFailures    int64         // of the bank's, before an entry is parked
}

// run works until ctx ends, and then finishes the entry that it has in hand.
func (w worker) run(ctx context.Context) {
	for work := context.WithoutCancel(ctx); ctx.Err() == nil; {
		entries, err := w.next(work)
		for _, entry := range entries {
			err = w.settle(work, entry, w.handle(work, entry))
		}
		if err != nil {
			w.log.Warn("the queue failed; nothing is lost", "error", err)
			time.Sleep(100 * time.Millisecond)
		}
	}
}

// next returns an entry that is due for redelivery, or a new one, or none.
func (w worker) next(ctx context.Context) ([]redis.XMessage, error) {
	q := w.queue
	for start := "0"; start != "0-0"; {
		due, rest, err := q.rdb.XAutoClaim(ctx, &redis.XAutoClaimArgs{
			Stream: q.stream(), Group: group, Consumer: w.name, MinIdle: w.redeliverAfter, Start: start, Count: 1,
		}).Result()
		if err != nil || len(due) > 0 {
			return due, err
		}
		start = rest
	}

	streams, err := q.rdb.XReadGroup(ctx, &redis.XReadGroupArgs{
		Streams: []string{q.stream(), ">"}, Group: group, Consumer: w.name, Count: 1, Block: 100 * time.Millisecond,
	}).Result()
	if errors.Is(err, redis.Nil) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return streams[0].Messages, nil
}

// handle keys the payment by its own ID. The entry's ID would not do: a producer
// that retries adds the same payment as a second entry.
func (w worker) handle(ctx context.Context, entry redis.XMessage) error {
	id, _ := entry.Values["id"].(string)
	digits, _ := entry.Values["cents"].(string)
	cents, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return onceward.Final("malformed", err)
	}

	p := payment{ID: id, Cents: cents}
	_, err = onceward.Do(ctx, w.once, onceward.Key{Scope: w.queue.name, ID: p.ID},
		func(ctx context.Context) (struct{}, error) { return struct{}{}, w.bank.pay(ctx, p) },
		onceward.WithInput(p.Cents),
		onceward.WithWait(0), // the entry will come back
		onceward.WithReconcile(func(ctx context.Context, _ onceward.UnknownRun) (struct{}, error) {
			paid, err := w.bank.hasPaid(ctx, p.ID)
			if err == nil && !paid {
				err = onceward.NotDone(errors.New("the bank has no such payment"))
			}
			return struct{}{}, err
		}))
	return err
}

// settle acknowledges an entry, parks it, or leaves it to be delivered again.
func (w worker) settle(ctx context.Context, entry redis.XMessage, err error) error {
	q := w.queue
	_, refused := errors.AsType[*onceward.FinalError](err)
	switch {
	case err == nil, errors.Is(err, onceward.ErrResultLost):
		return q.rdb.XAck(ctx, q.stream(), group, entry.ID).Err()
	case refused, errors.Is(err, onceward.ErrMismatch), errors.Is(err, onceward.ErrInvalidArgument), errors.Is(err, onceward.ErrForeignValue):
		return w.park(ctx, entry, err)
	case errors.Is(err, onceward.ErrInProgress), errors.Is(err, onceward.ErrUnavailable), errors.Is(err, onceward.ErrUnknownOutcome):
		return nil // not the entry's fault, however often it happens
	}

	// The group's own count of deliveries would include those above.
	tx, counter := q.rdb.TxPipeline(), "{"+q.name+"}:failures:"+entry.ID
	failures := tx.Incr(ctx, counter)
	tx.Expire(ctx, counter, time.Hour)
	if _, err := tx.Exec(ctx); err != nil || failures.Val() < w.maxFailures {
		return err
	}
	return w.park(ctx, entry, err)
}

// park notes why an entry needs a person; it stays in the stream. The note comes
// first, so a crash between the two steps only has it written again.
func (w worker) park(ctx context.Context, entry redis.XMessage, cause error) error {
	q := w.queue
	if err := q.rdb.HSet(ctx, q.parked(), entry.ID, cause.Error()).Err(); err != nil {
		return err
	}
	return q.rdb.XAck(ctx, q.stream(), group, entry.ID).Err()
}
