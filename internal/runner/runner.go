// Package runner carries every Redis call that Onceward makes, except subscriptions.
//
// It sends a lone call at once and gathers concurrent ones into batches, on one
// server, behind Sentinel or on a Cluster. It owns the retries, returns when a
// context ends, waits for a replica, and refuses a server that may evict keys.
package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/singleflight"

	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/observe"
)

// Config is the Runner's share of onceward.Config, with defaults filled in.
type Config struct {
	Channel       string // every script's first argument
	MinReplicas   int
	ReplicaWait   time.Duration
	AllowEviction bool
	BehindProxy   bool
	Logger        *slog.Logger
	Observer      observe.Observer // may be nil
}

// A Runner is safe for concurrent use. It does no I/O until it is called.
type Runner struct {
	config  Config
	single  *node    // or
	cluster *cluster // but not both

	life  context.Context
	close context.CancelFunc

	// scriptPerOp is set where one script may not span slots.
	scriptPerOp atomic.Bool
	idleSenders chan *lane
	background  background
	fetches     singleflight.Group
}

// New returns a Runner on rdb, or an error if keys could move between its servers.
func New(rdb redis.UniversalClient, config Config) (*Runner, error) {
	r := &Runner{config: config, idleSenders: make(chan *lane)}
	switch rdb := rdb.(type) {
	case *redis.Ring, *redis.MultiDBClient:
		return nil, fmt.Errorf("a %T moves keys to an empty server when one fails, where they would run again; "+
			"use one server, Sentinel or Cluster", rdb)
	case server:
		r.single = newNode(r, rdb)
	case clusterClient:
		r.cluster = &cluster{runner: r, client: rdb}
	default:
		return nil, fmt.Errorf("the Redis client is a %T; give a *redis.Client or a *redis.ClusterClient", rdb)
	}
	r.scriptPerOp.Store(config.BehindProxy || r.cluster != nil)
	r.life, r.close = context.WithCancel(context.Background())
	return r, nil
}

// Life returns a context that ends when the Runner is closed.
func (r *Runner) Life() context.Context { return r.life }

// Close refuses new calls and ends the Runner's goroutines, each as soon as the
// read that it may be in returns.
func (r *Runner) Close() {
	r.close()
	if r.cluster != nil {
		r.cluster.close()
	}
}

// Do runs op and returns its reply. An error is errs.ForeignValue, an
// errs.Unavailable, or that of a context which had ended before the call.
func (r *Runner) Do(ctx context.Context, op *Op) (string, error) {
	if err := r.DoAll(ctx, []*Op{op}); err != nil {
		return "", err
	}
	return op.reply, nil
}

// DoAll runs ops, in no set order, in as few round trips as it can. After an
// error, each op that may have taken effect is [Op.MayHaveLanded].
func (r *Runner) DoAll(ctx context.Context, ops []*Op) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	err := r.background.await(ctx, ops)
	if err == nil {
		err = r.sendUntilAnswered(ctx, ops)
	}
	if err == nil {
		return nil
	}

	for _, op := range ops {
		op.mayHaveLanded = op.mayHaveLanded || (op.batch != nil && op.needsReplica())
	}
	if r.life.Err() != nil {
		return errs.Closed
	}
	return unavailable(err)
}

func (r *Runner) sendUntilAnswered(ctx context.Context, ops []*Op) error {
	var retry retrier
	for {
		if r.life.Err() != nil {
			return errs.Closed
		}
		r.submit(ctx, ops)

		var failed []*Op
		for i, op := range ops {
			if !op.await(ctx) {
				for _, op := range ops[i:] {
					op.abandon()
				}
				return errors.Join(ctx.Err(), retry.cause)
			}
			if op.err != nil {
				failed = append(failed, op)
			}
		}
		if len(failed) == 0 {
			return nil
		}
		if err := retry.prepare(ctx, r, failed); err != nil {
			return err
		}
		ops = failed
	}
}

// submit queues ops and sees that they leave. One that cannot be queued is left
// with an error and no batch.
func (r *Runner) submit(ctx context.Context, ops []*Op) {
	for _, op := range ops {
		op.batch, op.err, op.unanswered, op.sole = nil, nil, false, len(ops) == 1
		n, err := r.route(ctx, op)
		if err != nil {
			op.err = err
			continue
		}
		op.lane = &n.lanes[op.script.Class]
		if len(ops) > 1 {
			op.lane.add(op)
		} else if op.lane.addAndSummon(op) {
			// go-redis does not leave a read when a context ends, so only a caller
			// that cannot be cancelled may save the handover and send for itself.
			if ctx.Done() != nil || op.lane.sendNext() {
				r.startSender(op.lane)
			}
		}
	}
	if len(ops) > 1 {
		for _, op := range ops {
			if op.batch != nil {
				op.lane.dispatch()
			}
		}
	}
}

func (r *Runner) route(ctx context.Context, op *Op) (*node, error) {
	switch {
	case r.single != nil:
		return r.single, nil
	case op.redirect != nil:
		return op.redirect, nil
	}
	return r.cluster.nodeForKey(ctx, op.key())
}

// startSender gives l to an idle goroutine, whose stack has already grown to
// go-redis's depth, or else to a new one.
func (r *Runner) startSender(l *lane) {
	select {
	case r.idleSenders <- l:
	default:
		go r.send(l)
	}
}

func (r *Runner) send(l *lane) {
	for {
		for more := true; more; {
			more = l.sendNext()
		}
		select {
		case l = <-r.idleSenders:
		case <-r.life.Done():
			return
		}
	}
}

func (r *Runner) notify(event observe.Event) {
	if r.config.Observer != nil {
		r.config.Observer.Event(event)
	}
}
