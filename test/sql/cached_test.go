package oncesql_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/internal/testkit/sqlrig"
	"github.com/onceward/onceward/oncesql"
)

func (f *fixture) client(d *rig.Deployment) *onceward.Client {
	f.Helper()
	c, err := onceward.New(d.Client(f), onceward.Config{Prefix: d.Prefix, Logger: slog.New(slog.DiscardHandler)})
	f.ok(err)
	f.Cleanup(func() { _ = c.Close() })
	return c
}

func (f *fixture) payCached(c *onceward.Client, key onceward.Key, options ...onceward.Option) (r receipt, replayed bool) {
	f.Helper()
	r, err := oncesql.DoCached(f.Context(), c, f.db, key, debit, append(options, onceward.WithReplayFlag(&replayed), patient)...)
	f.ok(err)
	return r, replayed
}

func TestRedisAbsorbsRacingDuplicates(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createDebits)
		c := f.client(rig.Shared(f, rig.Single))
		var answers [racers]receipt
		firsts := f.race(func(ctx context.Context, i int) (_ bool, err error) {
			var replayed bool
			answers[i], err = oncesql.DoCached(ctx, c, f.db, payment, debit, onceward.WithReplayFlag(&replayed), patient)
			return !replayed, err
		})
		equal(f, "callers told that they were first", firsts, 1)

		f.exec("DROP TABLE onceward_records")
		fromRedisAlone, _ := f.payCached(c, payment)
		f.wantOneDebit(append(answers[:], fromRedisAlone)...)
	})
}

func TestTableAnswersAfterFlushAll(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createDebits)
		d := rig.Start(f, rig.Single)
		c, declined := f.client(d), onceward.Key{ID: "declined"}
		first, _ := f.payCached(c, payment, onceward.WithInput(100))
		_, decline := oncesql.DoCached(f.Context(), c, f.db, declined, debitAndFail(onceward.Final("no-funds", nil)))

		d.Servers[0].Do(f, "FLUSHALL")
		_, err := oncesql.DoCached(f.Context(), c, f.db, payment, debit, onceward.WithInput(999))
		f.is(err, onceward.ErrMismatch)
		again, replayed := f.payCached(c, payment, onceward.WithInput(100))
		equal(f, "replayed", replayed, true)
		_, err = oncesql.DoCached(f.Context(), c, f.db, declined, debit)
		equal(f, "decline", fmt.Sprint(decline, "/", err), "no-funds/no-funds")
		f.wantOneDebit(first, again)
	})
}

func TestFailureBehindRedisFreesTheKey(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.exec(createDebits)
		c := f.client(rig.Shared(f, rig.Single))
		_, err := oncesql.DoCached(f.Context(), c, f.db, payment, debitAndFail(errSoldOut), onceward.WithInput(1))
		f.is(err, errSoldOut)
		r, _ := f.payCached(c, payment, onceward.WithInput(2))
		f.wantOneDebit(r)
	})
}

func TestRedisKeepsAResultNoLongerThanTheTable(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.exec(createDebits)
		c := f.client(rig.Shared(f, rig.Single))
		f.db = f.with(func(cfg *oncesql.Config) { cfg.Retention = time.Hour })
		f.payCached(c, payment)
		status, err := c.Status(f.Context(), payment)
		f.ok(err)
		equal(f, "TTL in Redis", status.TTL.Round(time.Hour), time.Hour)
	})
}

// stallingCodec is JSON, and stops the process's work at its nth Marshal. The first is before COMMIT, and the second
// is after it, for Redis.
type stallingCodec struct{ callsLeft int }

func (c *stallingCodec) Marshal(r receipt) ([]byte, error) {
	if c.callsLeft--; c.callsLeft == 0 {
		fmt.Println(r.Number)
		time.Sleep(rig.Patience)
	}
	return json.Marshal(r)
}

func (*stallingCodec) Unmarshal([]byte) (receipt, error) { return receipt{}, errors.ErrUnsupported }

const beforeCommit, afterCommit = "1", "2"

var payer = rig.NewRole("payer", func(d *rig.Deployment, args []string) error {
	kind, dsn, id := sqlrig.Kind(args[0]), args[1], args[2]
	stallAt, err := strconv.Atoi(args[3])
	if err != nil {
		return err
	}
	pool, err := sql.Open(kind.Driver(), dsn)
	if err != nil {
		return err
	}
	db, err := oncesql.New(pool, oncesql.Config{Dialect: dialects[kind]})
	if err != nil {
		return err
	}
	c, err := onceward.New(d.NewClient(), onceward.Config{Prefix: d.Prefix, Lease: 4 * time.Second})
	if err != nil {
		return err
	}
	_, err = oncesql.DoCached(context.Background(), c, db, onceward.Key{ID: id}, debit, onceward.WithCodec[receipt](&stallingCodec{stallAt}))
	return err
})

func TestRetryAfterAKilledProcessMakesOneDebit(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.exec(createDebits)
		d := rig.Start(f, rig.Single)
		c := f.client(d)
		for _, flush := range []bool{false, true} {
			f.exec("DELETE FROM debits")
			keys, lastWords := map[string]onceward.Key{}, map[string]receipt{}
			for _, point := range []string{afterCommit, beforeCommit} {
				keys[point] = onceward.Key{ID: onceward.NewID()}
				child := payer.Start(f, d, string(f.database.Kind), f.database.DSN, keys[point].ID, point)
				lastWords[point] = receipt{child.Line(f)}
				child.Kill()

				status, err := c.Status(f.Context(), keys[point])
				f.ok(err)
				equal(f, "Redis has not heard", status.State == onceward.Running || status.State == onceward.Unknown, true)
			}
			if flush {
				d.Servers[0].Do(f, "FLUSHALL")
			}

			r, replayed := f.payCached(c, keys[afterCommit])
			equal(f, "replayed after the commit", replayed, true)
			f.wantOneDebit(r, lastWords[afterCommit])

			f.exec("DELETE FROM debits WHERE receipt = '" + r.Number + "'")
			r, replayed = f.payCached(c, keys[beforeCommit])
			equal(f, "replayed before the commit", replayed, false)
			f.wantOneDebit(r)
		}
	})
}
