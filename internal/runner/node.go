package runner

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/lua"
	"github.com/onceward/onceward/observe"
)

const silentAfter = 500 * time.Millisecond

// server is a *redis.Client, or a type that embeds one.
type server interface {
	redis.UniversalClient
	Options() *redis.Options
}

// A node is one primary. Behind Sentinel it is whichever server is the primary now.
type node struct {
	runner      *Runner
	client      server
	replicaWait time.Duration
	lanes       [lua.Classes]lane
	crowd       crowd

	health  atomic.Pointer[health]
	trusted atomic.Bool // false until the first look, and after any sign of a failover

	unansweredSince atomic.Pointer[time.Time] // nil when the latest send has been answered
	hungUp          atomic.Pointer[time.Time]

	mu        sync.Mutex // serialises learn
	announced observe.EventKind
}

func newNode(r *Runner, client server) *node {
	n := &node{runner: r, client: client, replicaWait: r.config.ReplicaWait}
	if limit := client.Options().ReadTimeout; limit > 0 {
		// A WAIT that outlasted the read would look like a dead server. WAIT 0 never ends.
		n.replicaWait = max(min(n.replicaWait, limit/2), time.Millisecond)
	}
	for class := range n.lanes {
		l := &n.lanes[class]
		l.node, l.class, l.batchOps = n, lua.Class(class), maxBatchOps
	}
	n.health.Store(&health{})
	return n
}

func (n *node) distrust() { n.trusted.Store(false) }

// exec makes a round trip, which starts now, and returns its first error.
func (n *node) exec(pipe redis.Pipeliner, now *time.Time) error {
	n.unansweredSince.CompareAndSwap(nil, now)
	_, err := pipe.Exec(n.runner.life)
	if err == nil || fromServer(err) {
		n.unansweredSince.Store(nil)
	}
	return err
}

// silent reports whether the server has answered nothing for a suspiciously long time.
func (n *node) silent() bool {
	since := n.unansweredSince.Load()
	return since != nil && time.Since(*since) > silentAfter
}

// spareOptions are n's settings, for a client of the Runner's own.
func (n *node) spareOptions() *redis.Options {
	options := *n.client.Options()
	options.PushNotificationProcessor, options.MinIdleConns, options.ClientSideCacheConfig = nil, 0, nil
	return &options
}
