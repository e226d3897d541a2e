package main

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/onceward/onceward"
)

type payment struct {
	ID    string
	Cents int64
}

// A bank pays as often as it is asked to.
type bank interface {
	pay(context.Context, payment) error
	hasPaid(ctx context.Context, id string) (bool, error)
}

// A ledger is a bank that counts its payments in Redis, where every process can
// see them. It misbehaves as a payment's ID tells it to.
type ledger struct{ queue }

func (l ledger) payments() string { return "{" + l.name + "}:payments" }
func (l ledger) attempts() string { return "{" + l.name + "}:attempts" }

func (l ledger) pay(ctx context.Context, p payment) error {
	attempt, err := l.rdb.HIncrBy(ctx, l.attempts(), p.ID, 1).Result()
	trouble, _, _ := strings.Cut(p.ID, "-")
	switch {
	case err != nil:
		return onceward.NotDone(err)
	case trouble == "declined":
		return onceward.Final("declined", errors.New("the account is closed"))
	case trouble == "poison", trouble == "busy" && attempt == 1:
		return onceward.NotDone(errors.New("the bank is busy"))
	case trouble == "cutbefore" && attempt == 1:
		return io.ErrUnexpectedEOF
	}

	if err := l.rdb.HIncrBy(ctx, l.payments(), p.ID, 1).Err(); err != nil {
		return err
	}
	if trouble == "cutafter" && attempt == 1 {
		return io.ErrUnexpectedEOF // the same error, and this time the money has moved
	}
	return nil
}

func (l ledger) hasPaid(ctx context.Context, id string) (bool, error) {
	return l.rdb.HExists(ctx, l.payments(), id).Result()
}

// A tally is what has come of a queue's entries so far.
type tally struct {
	paid, paidTwice, parked, mayHaveLanded int64
}

func (l ledger) tally(ctx context.Context) (tally, error) {
	// One transaction, so that no entry is missed as it moves from one count to another.
	tx := l.rdb.TxPipeline()
	newest, groups := tx.XRevRangeN(ctx, l.stream(), "+", "-", 1), tx.XInfoGroups(ctx, l.stream())
	payments, parked := tx.HVals(ctx, l.payments()), tx.HLen(ctx, l.parked())
	if _, err := tx.Exec(ctx); err != nil {
		return tally{}, err
	}

	progress := groups.Val()[0]
	t := tally{paid: int64(len(payments.Val())), parked: parked.Val(), mayHaveLanded: progress.Pending}
	if len(newest.Val()) > 0 && newest.Val()[0].ID != progress.LastDeliveredID {
		t.mayHaveLanded++ // at least
	}
	for _, times := range payments.Val() {
		if times != "1" {
			t.paidTwice++
		}
	}
	return t, nil
}
