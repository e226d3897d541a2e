package oncesql_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/oncesql"
)

const (
	createDebits = "CREATE TABLE debits (receipt VARCHAR(64))"
	countDebits  = "SELECT COUNT(*) FROM debits"
)

var payment = onceward.Key{Scope: "acme", ID: "payment-1"}

type receipt struct{ Number string }

// debit has an effect and an answer that differ from run to run.
func debit(ctx context.Context, tx *oncesql.Tx) (receipt, error) {
	number := onceward.NewID()
	_, err := tx.ExecContext(ctx, "INSERT INTO debits VALUES ('"+number+"')")
	return receipt{number}, err
}

// debitThen debits, and then ends as then says.
func debitThen(then func(context.Context, *oncesql.Tx) error) func(context.Context, *oncesql.Tx) (receipt, error) {
	return func(ctx context.Context, tx *oncesql.Tx) (receipt, error) {
		r, err := debit(ctx, tx)
		if err != nil {
			return r, err
		}
		return r, then(ctx, tx)
	}
}

func debitAndFail(err error) func(context.Context, *oncesql.Tx) (receipt, error) {
	return debitThen(func(context.Context, *oncesql.Tx) error { return err })
}

// wantOneDebit checks that there is one effect, and that each answer is its receipt.
func (f *fixture) wantOneDebit(answers ...receipt) {
	f.Helper()
	f.want(countDebits, "1")
	for _, answer := range answers {
		f.want("SELECT receipt FROM debits", answer.Number)
	}
}

// pay debits once for key, and says whether the answer was a replay.
func (f *fixture) pay(s oncesql.Session, key onceward.Key, options ...onceward.Option) (r receipt, replayed bool) {
	f.Helper()
	r, err := oncesql.Do(f.Context(), s, key, debit, append(options, onceward.WithReplayFlag(&replayed))...)
	f.ok(err)
	return r, replayed
}

func (f *fixture) status(key onceward.Key) onceward.Status {
	f.Helper()
	status, err := f.db.Status(f.Context(), key)
	f.ok(err)
	return status
}

var patient = onceward.WithWait(rig.Patience)

func TestRacingCallersMakeOneDebit(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createDebits)
		var answers [racers]receipt
		firsts := f.race(func(ctx context.Context, i int) (_ bool, err error) {
			var replayed bool
			answers[i], err = oncesql.Do(ctx, f.db, payment, debit, onceward.WithReplayFlag(&replayed), patient)
			return !replayed, err
		})
		equal(f, "callers told that they were first", firsts, 1)
		f.wantOneDebit(answers[:]...)
	})
}

func TestRacingCallersMakeOneDebitInTheirOwnTransactions(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createDebits)
		var answers [racers]receipt
		f.race(func(ctx context.Context, i int) (bool, error) {
			return false, f.db.Transact(ctx, func(ctx context.Context, tx *oncesql.Tx) (err error) {
				if err := tx.QueryRowContext(ctx, countDebits+" WHERE 1 = 0").Scan(new(int)); err != nil {
					return err
				}
				answers[i], err = oncesql.Do(ctx, tx, payment, debit, patient)
				return err
			})
		})
		f.wantOneDebit(answers[:]...)
	})
}

func TestRacingCallersWithTheirOwnKeysAllDebit(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createStock, "INSERT INTO stock (sku, units) VALUES ('lamp', 100)")
		f.race(func(ctx context.Context, _ int) (bool, error) {
			return oncesql.Do(ctx, f.db, onceward.Key{ID: onceward.NewID()}, func(ctx context.Context, tx *oncesql.Tx) (bool, error) {
				_, err := tx.ExecContext(ctx, "UPDATE stock SET units = units - 1")
				return true, err
			}, patient)
		})
		f.want("SELECT units FROM stock", "36")
	})
}

func TestWaitingCallersSurviveTheFirstRollingBack(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createDebits)
		var failed atomic.Bool
		firstFails := debitThen(func(context.Context, *oncesql.Tx) error {
			if failed.Swap(true) {
				return nil
			}
			rig.Eventually(f, "the others queue up", func() bool { return f.pool.Stats().InUse > racers/2 })
			return errSoldOut
		})
		failures := f.race(func(ctx context.Context, _ int) (bool, error) {
			if _, err := oncesql.Do(ctx, f.db, payment, firstFails, patient); !errors.Is(err, errSoldOut) {
				return false, err
			}
			return true, nil
		})
		equal(f, "failures", failures, 1)
		f.wantOneDebit()
	})
}

func TestKeysThatLookAlikeAreDifferent(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createDebits)
		long := strings.Repeat("é", 511)
		keys := []onceward.Key{
			{ID: "a"}, {ID: "A"}, {ID: "a "}, {ID: "a\x00"}, {ID: "á"}, {ID: "\xff"}, {ID: "\xfe"}, {ID: "1"}, {ID: "01"},
			{Scope: "s", ID: "a"}, {Scope: "S", ID: "a"}, {Scope: "s ", ID: "a"},
			{Scope: "a:b", ID: "c"}, {Scope: "a", ID: "b:c"},
			{Scope: long + "xx", ID: long + "xx"}, {Scope: long + "xx", ID: long + "xy"},
		}
		for _, wantReplay := range []bool{false, true} {
			for _, key := range keys {
				_, replayed := f.pay(f.db, key)
				equal(f, "replayed", replayed, wantReplay)
			}
		}
		f.want(countDebits, "16")
	})
}

func TestOtherInputIsAMismatch(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createDebits)
		first, _ := f.pay(f.db, payment, onceward.WithInput("EUR", 100))
		for _, options := range [][]onceward.Option{{onceward.WithInput("EUR", 101)}, nil} {
			_, err := oncesql.Do(f.Context(), f.db, payment, debit, options...)
			f.is(err, onceward.ErrMismatch)
		}
		again, _ := f.pay(f.db, payment, onceward.WithInput("EUR", 100))
		f.wantOneDebit(first, again)
	})
}

func TestAnyFailureRollsBackAndFreesTheKey(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createDebits)
		for _, failure := range []error{errSoldOut, onceward.NotDone(errSoldOut)} {
			_, err := oncesql.Do(f.Context(), f.db, payment, debitAndFail(failure))
			f.is(err, errSoldOut)
		}
		func() {
			defer func() { equal(f, "panic", recover(), "boom") }()
			_, _ = oncesql.Do(f.Context(), f.db, payment, debitThen(func(context.Context, *oncesql.Tx) error { panic("boom") }))
		}()

		overrun := debitThen(func(ctx context.Context, _ *oncesql.Tx) error { <-ctx.Done(); return nil })
		_, err := oncesql.Do(f.Context(), f.db, payment, overrun, onceward.WithLongestRun(50*time.Millisecond))
		f.is(err, onceward.ErrRunTooLong)

		_, err = oncesql.Do(f.Context(), f.db, payment, func(ctx context.Context, tx *oncesql.Tx) (string, error) {
			_, err := debit(ctx, tx)
			return strings.Repeat("x", 4<<20), err
		})
		equal(f, "an oversized result is refused", err != nil && strings.Contains(err.Error(), "too large"), true)

		equal(f, "state", f.status(payment).State, onceward.Absent)
		r, _ := f.pay(f.db, payment, onceward.WithInput("any"))
		f.wantOneDebit(r)
	})
}

func TestFinalErrorIsReplayedAndItsWritesAreUndone(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createDebits)
		var answers [racers]*onceward.FinalError
		firsts := f.race(func(ctx context.Context, i int) (bool, error) {
			var replayed bool
			decline := debitAndFail(onceward.Final("declined", errors.New(onceward.NewID())))
			if _, err := oncesql.Do(ctx, f.db, payment, decline, onceward.WithReplayFlag(&replayed), patient); !errors.As(err, &answers[i]) {
				return false, errors.Join(errors.New("no final error"), err)
			}
			return !replayed, nil
		})
		equal(f, "callers told that they were first", firsts, 1)
		_, err := oncesql.Do(f.Context(), f.db, payment, debit)
		for _, answer := range answers {
			equal(f, "answer", answer.Error(), err.Error())
		}
		equal(f, "status", f.status(payment).Err.Error(), err.Error())
		f.want(countDebits, "0")
	})
}

func TestRecordStandsOrFallsWithTheCallersTransaction(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createDebits, createSales)
		tx := f.begin()
		f.pay(tx, payment)
		f.ok(tx.Rollback())
		equal(f, "state after a rollback", f.status(payment).State, onceward.Absent)

		tx = f.begin()
		_, err := tx.ExecContext(f.Context(), "INSERT INTO sales VALUES (1)")
		f.ok(err)
		_, err = oncesql.Do(f.Context(), tx, payment, debitAndFail(errSoldOut))
		f.is(err, errSoldOut)
		f.ok(tx.Commit())
		equal(f, "state after a failure that the caller committed", f.status(payment).State, onceward.Absent)
		f.want("SELECT COUNT(*) FROM sales", "1")

		tx = f.begin()
		first, _ := f.pay(tx, payment)
		second, _ := f.pay(tx, payment)
		f.ok(tx.Commit())
		third, _ := f.pay(f.db, payment)
		f.wantOneDebit(first, second, third)
	})
}

func TestDuplicateWaitsOnlyAsLongAsAsked(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.exec(createDebits)
		tx := f.begin()
		first, _ := f.pay(tx, payment)
		for _, wait := range []time.Duration{0, 50 * time.Millisecond} {
			_, err := oncesql.Do(f.Context(), f.db, payment, debit, onceward.WithWait(wait))
			f.is(err, onceward.ErrInProgress)
		}
		f.ok(tx.Commit())
		again, _ := f.pay(f.db, payment, onceward.WithWait(0))
		f.wantOneDebit(first, again)
	})
}

func TestLongWaitIsTimedByTheClient(t *testing.T) {
	on(t, servers[:1], bothLevels[:1], func(f *fixture) {
		f.exec(createDebits)
		f.pay(f.begin(), payment)
		_, err := oncesql.Do(f.Context(), f.db, payment, debit, onceward.WithWait(5*time.Second))
		f.is(err, onceward.ErrInProgress)
	})
}

func TestFunctionCannotCallItsOwnKey(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.exec(createDebits)
		_, err := oncesql.Do(f.Context(), f.db, payment, func(ctx context.Context, tx *oncesql.Tx) (receipt, error) {
			inner, err := oncesql.Do(ctx, tx, payment, debit)
			f.is(err, onceward.ErrInProgress)
			return inner, err
		})
		equal(f, "failed", err != nil, true)
	})
}

func TestHiddenRollbackIsNotReportedAsSuccess(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.exec(createDebits)
		// As a deadlock does on MySQL, with a function that ignores its error.
		_, err := oncesql.Do(f.Context(), f.db, payment, debitThen(func(ctx context.Context, tx *oncesql.Tx) error {
			_, err := tx.ExecContext(ctx, "ROLLBACK")
			return err
		}))
		equal(f, "failed", err != nil && strings.Contains(err.Error(), "rolled back under the function"), true)
	})
}

func TestBadArgumentsAreRefusedBeforeTheFunctionRuns(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.exec(createDebits)
		reconcile := onceward.WithReconcile(func(context.Context, onceward.UnknownRun) (receipt, error) { return receipt{}, nil })
		errorOf := func(_ any, err error) error { return err }
		for _, err := range []error{
			errorOf(oncesql.Do(f.Context(), f.db, onceward.Key{Scope: "acme"}, debit)),
			errorOf(oncesql.Do(f.Context(), f.db, onceward.Key{ID: strings.Repeat("x", 1025)}, debit)),
			errorOf(oncesql.Do(f.Context(), f.db, payment, debit, reconcile)),
			errorOf(oncesql.Do(f.Context(), f.db, payment, debit, onceward.WithRetention(-1))),
			errorOf(oncesql.Do(f.Context(), f.db.In(nil), payment, debit)),
			errorOf(oncesql.Do[receipt](f.Context(), f.db, payment, nil)),
			errorOf(oncesql.Do(f.Context(), f.db, payment, func(context.Context, *oncesql.Tx) (chan int, error) { return nil, nil })),
			errorOf(oncesql.DoCached(f.Context(), nil, f.db, payment, debit)),
			errorOf(f.db.Status(f.Context(), onceward.Key{})),
		} {
			f.is(err, onceward.ErrInvalidArgument)
		}
		f.want(countDebits, "0")
	})
}
