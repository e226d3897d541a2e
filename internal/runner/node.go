package runner

import (
	"cmp"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/singleflight"

	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/health"
	"github.com/onceward/onceward/internal/rediserr"
	"github.com/onceward/onceward/lua"
	"github.com/onceward/onceward/observe"
)

const (
	silentAfter = 500 * time.Millisecond

	// Calls wait out a blip. Past awayAfter they would only pile up, so they fail unless a probe
	// succeeds. A server that refuses fails the probe quickly; for one that hangs they wait only awayProbeGrace.
	awayAfter      = 2 * time.Second
	awayProbeGrace = 25 * time.Millisecond

	monitorEvery = 100 * time.Millisecond
	monitorFor   = 10 * time.Second // after the last call

	maxIdleConns = 2 * maxSenders
)

// A node is one primary. Behind Sentinel or a DNS name it is whichever server is the primary now.
type node struct {
	runner      *Runner
	options     redis.Options
	replicaWait time.Duration
	queues      [lua.Classes]queue
	callers     callers
	odds        map[*lua.Script]*routeOdds
	journal     journal

	view   atomic.Pointer[view]
	idle   chan *conn
	conns  sync.Map // every *conn that is open
	probes singleflight.Group

	busy       atomic.Int64 // senders that need a connection or have one
	lastUsed   atomic.Int64 // in Unix nanoseconds
	monitoring atomic.Bool
	unanswered atomic.Pointer[time.Time] // since when; nil if the latest round trip was answered
	failure    atomic.Pointer[failure]   // the latest, until the server answers

	mu        sync.Mutex // serialises learn
	announced observe.EventKind
}

// A view is a server's health, and what follows from it for the scripts.
type view struct {
	*health.State
	header string
}

type failure struct {
	err error
	at  time.Time
}

func newNode(r *Runner, options redis.Options) *node {
	n := &node{runner: r, options: options, replicaWait: r.config.ReplicaWait, odds: newRouteOdds(r), idle: make(chan *conn, maxIdleConns)}
	if options.ReadTimeout > 0 {
		// A WAIT that outlasted the read would look like a dead server. WAIT 0 never ends.
		n.replicaWait = max(min(n.replicaWait, options.ReadTimeout/2), time.Millisecond)
	}
	for class := range n.queues {
		q := &n.queues[class]
		q.node, q.class, q.batchOps = n, lua.Class(class), maxBatchOps
	}
	n.journal.node, n.journal.flushing = n, make(chan struct{}, 1)
	n.view.Store(&view{State: new(health.State)})
	return n
}

// takeIdle returns an idle connection if the server may be sent class without a probe, and else nil.
func (n *node) takeIdle(class lua.Class, now time.Time) (*conn, *view) {
	v := n.view.Load()
	if v.ProbeDue(class, now) || v.Refusal(class) != nil {
		return nil, v
	}
	for {
		select {
		case c := <-n.idle:
			if n.usable(c, now) {
				return c, v
			}
		default:
			return nil, v
		}
	}
}

// take returns a connection for class, once the server has been checked as far as that is due.
// So while the server is away no operation is sent, and none has to be undone.
func (n *node) take(class lua.Class) (*conn, *view, error) {
	for {
		now := time.Now()
		c, v := n.takeIdle(class, now)
		if c != nil {
			return c, v, nil
		}
		probeDue := v.ProbeDue(class, now)
		if err := v.Refusal(class); err != nil && !probeDue {
			return nil, nil, err
		}

		freed, givenUp := n.idle, (<-chan time.Time)(nil)
		if probeDue {
			freed = nil
		}
		away := n.away()
		if hung, ok := errors.AsType[net.Error](away); ok && hung.Timeout() {
			givenUp = time.After(awayProbeGrace)
		} else if away != nil {
			givenUp = time.After(awayAfter)
		}
		select {
		case probed := <-n.probes.DoChan("", n.sharedProbe):
			if probed.Err != nil {
				return nil, nil, cmp.Or(n.away(), probed.Err)
			}
			if err := n.view.Load().Refusal(class); err != nil {
				return nil, nil, err
			}
		case c := <-freed:
			if v := n.view.Load(); v.Refusal(class) != nil {
				n.put(c, c.lastUsed)
			} else if n.usable(c, time.Now()) {
				return c, v, nil
			}
		case <-givenUp:
			return nil, nil, away
		}
	}
}

// usable closes an idle connection that has been so for too long, or leads to a former primary.
func (n *node) usable(c *conn, now time.Time) bool {
	usable := c.generation == n.view.Load().Generation && !older(c.lastUsed, now, n.options.ConnMaxIdleTime)
	if !usable {
		c.close()
	}
	return usable
}

func (n *node) put(c *conn, now time.Time) {
	c.lastUsed = now
	select {
	case n.idle <- c:
	default:
		c.close()
	}
}

// run makes a round trip that starts now, and keeps track of whether the server answers.
func (n *node) run(c *conn, now *time.Time, commands ...redis.Cmder) error {
	n.unanswered.CompareAndSwap(nil, now)
	err := c.run(n.runner.life, commands...)
	if !rediserr.Of(err).IsOutage() {
		n.unanswered.Store(nil)
		n.failure.Store(nil)
	}
	return err
}

// fail closes c, and the idle connections too. If the server has gone they are dead, and if it
// is no longer the primary the next must be dialled to the one that is.
func (n *node) fail(c *conn, err error) {
	n.failure.Store(&failure{err, time.Now()})
	for {
		c.close()
		select {
		case c = <-n.idle:
		default:
			return
		}
	}
}

func (n *node) closeConns(except *conn) {
	for c := range n.conns.Range {
		if c != except {
			c.(*conn).close()
		}
	}
}

func (n *node) unansweredFor(d time.Duration) bool {
	since := n.unanswered.Load()
	return since != nil && time.Since(*since) > d
}

// silent reports whether the server has answered nothing for a suspiciously long time.
func (n *node) silent() bool { return n.unansweredFor(silentAfter) }

// away returns an awayError if the server has failed to answer for awayAfter.
func (n *node) away() error {
	if f := n.failure.Load(); f != nil && n.unansweredFor(awayAfter) {
		return awayError{f.err}
	}
	return nil
}

// use notes that a sender is at work until it calls done.
func (n *node) use(now time.Time) {
	n.busy.Add(1)
	n.lastUsed.Store(now.UnixNano())
	if !n.monitoring.Load() && !n.monitoring.Swap(true) {
		go n.monitor()
	}
}

func (n *node) done() { n.busy.Add(-1) }

// monitor tries new connections while the server is silent and wanted. That ends an outage for
// the next caller, and finds the successor of a frozen primary, on which every read would hang.
func (n *node) monitor() {
	defer n.monitoring.Store(false)
	for backoff.Sleep(n.runner.life, monitorEvery) == nil {
		if n.busy.Load() == 0 && time.Since(time.Unix(0, n.lastUsed.Load())) > monitorFor {
			n.failure.Store(nil) // whoever comes next must find out for itself
			return
		}
		if !n.silent() {
			continue
		}
		if errors.Is(n.runner.cluster.stillMaps(n), health.ErrReplaced) {
			n.closeConns(nil)
			continue
		}
		c := n.newConn()
		patience := time.AfterFunc(silentAfter, c.close)
		if err := n.probe(c); patience.Stop() && err == nil {
			n.put(c, time.Now())
		} else {
			c.close()
		}
	}
}
