// Package runner carries every Redis call that Onceward makes, except subscriptions.
// Each of its jobs has a home:
//
//	batching  queue.go and callers.go gather concurrent calls; exchange.go makes the round trip
//	retries   retry.go, for a caller that waits; background.go, for one that has left
//	shortcuts plain.go and bulk.go use plain commands where a script would cost more; odds.go says when
//	journal   journal.go enters the keys of runs before they start
//	routing   cluster.go finds the primary for a key
//	health    probe.go asks the server; package health judges what it says
//	failover  node.go keeps connections only to the server that is the primary now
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
	"github.com/onceward/onceward/internal/health"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/observe"
)

// Config is the Runner's share of onceward.Config, with defaults filled in.
type Config struct {
	health.Config
	Keys        keys.Namer
	ReplicaWait time.Duration
	MarkerLife  time.Duration
	BehindProxy bool
	Logger      *slog.Logger
	Observer    observe.Observer // may be nil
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
	pinnedOdds  atomic.Pointer[func() bool]
	idleSenders chan *queue
	background  background
	fetches     singleflight.Group
}

// New returns a Runner that connects as rdb does, or an error if keys could move between rdb's servers.
func New(rdb redis.UniversalClient, config Config) (*Runner, error) {
	r := &Runner{config: config, idleSenders: make(chan *queue)}
	switch rdb := rdb.(type) {
	case *redis.Ring, *redis.MultiDBClient:
		return nil, fmt.Errorf("a %T moves keys to an empty server when one fails, where they would run again; "+
			"use one server, Sentinel or Cluster", rdb)
	case interface{ Options() *redis.Options }:
		r.single = newNode(r, *rdb.Options())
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

// Close refuses new calls, and closes the Runner's connections.
func (r *Runner) Close() { r.close() }

// Do runs op and returns its reply. An error is errs.ErrForeignValue, an
// errs.ErrUnavailable, or that of a context which had ended before the call.
func (r *Runner) Do(ctx context.Context, op *Op) (string, error) {
	if err := r.DoAll(ctx, []*Op{op}); err != nil {
		return "", err
	}
	if op.releases != nil && !op.Unjournaled() {
		op.releases.Release()
	}
	return op.reply, nil
}

// DoAll runs ops, in no set order, in as few round trips as it can. After an
// error, each op that may have taken effect says so in [Op.MayHaveLanded].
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
	return r.explain(err)
}

func (r *Runner) sendUntilAnswered(ctx context.Context, ops []*Op) error {
	var retry retrier
	for r.life.Err() == nil {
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
				op.resent, failed = true, append(failed, op)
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
	return errs.ErrClosed
}

// submit queues ops and sees that they are sent. One that cannot be queued is left
// with an error and no batch.
func (r *Runner) submit(ctx context.Context, ops []*Op) {
	for _, op := range ops {
		if !op.mayHaveLanded {
			op.entry.Release()
		}
		op.batch, op.entry, op.err, op.unanswered, op.sole = nil, nil, nil, false, len(ops) == 1
		n, err := r.route(ctx, op)
		if err != nil {
			op.err = err
			continue
		}
		if op.queue = &n.queues[op.script.Class]; op.sole {
			op.queue.send(ctx, op)
			return
		}
		op.queue.add(op)
	}
	for _, op := range ops {
		if op.batch != nil {
			op.queue.dispatch()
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

// startSender gives q to an idle goroutine, whose stack has already grown to
// go-redis's depth, or else to a new one.
func (r *Runner) startSender(q *queue) {
	select {
	case r.idleSenders <- q:
	default:
		go r.send(q)
	}
}

func (r *Runner) send(q *queue) {
	for {
		for more := true; more; {
			more = q.sendNext()
		}
		select {
		case q = <-r.idleSenders:
		case <-r.life.Done():
			return
		}
	}
}

// Notify tells the Observer, if there is one.
func (r *Runner) Notify(event observe.Event) {
	if r.config.Observer != nil {
		r.config.Observer.Event(event)
	}
}
