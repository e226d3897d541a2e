package runner

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/lua"
	"github.com/onceward/onceward/observe"
)

const (
	lookEvery = time.Second
	// A replica can join a lone primary at any moment, and grants must wait for
	// it from then on.
	lookEveryWhenAlone = 20 * time.Millisecond

	silentAfter = 500 * time.Millisecond
)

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

// vet returns the server's health, and an error if it is not to be sent class.
// A server in good standing costs no round trip: looks ride along with batches.
func (n *node) vet(class lua.Class) (*health, error) {
	trusted, h := n.trusted.Load(), n.health.Load()
	if !trusted || h.redialDue() || (h.refusal(class) != nil && time.Since(h.seen) > lookEveryWhenAlone) {
		var err error
		if h, err = n.probe(); err != nil {
			return nil, err
		}
	}
	return h, h.refusal(class)
}

// A look is the INFO commands in one pipeline.
type look struct {
	sent        time.Time
	replication *redis.StringCmd
	memory      *redis.StringCmd // nil when the last is recent
	redialled   bool             // it went over a new connection
}

// infoSentOnce keeps go-redis's retries from multiplying the Runner's.
type infoSentOnce struct{ *redis.StringCmd }

func (infoSentOnce) NoRetry() bool { return true }

func newLook(ctx context.Context, pipe redis.Pipeliner, now time.Time, withMemory bool) *look {
	// Redis 6.2 takes one section at a time.
	l := &look{sent: now, replication: redis.NewStringCmd(ctx, "info", "replication")}
	_ = pipe.Process(ctx, infoSentOnce{l.replication}) // only queues it
	if withMemory {
		l.memory = pipe.Info(ctx, "memory")
	}
	return l
}

func (n *node) lookIfDue(ctx context.Context, pipe redis.Pipeliner, h *health, now time.Time) *look {
	memoryDue := now.Sub(h.memorySeen) > lookEvery
	// With no WAIT, only a look shows that a connection leads to a replaced primary.
	afterFailover := h.needed == 0 && (h.hadReplicas || now.Sub(h.tookOver) < strayFor)
	if memoryDue || afterFailover || (h.replicates && h.online < max(h.needed, 1) && now.Sub(h.seen) > lookEveryWhenAlone) {
		return newLook(ctx, pipe, now, memoryDue)
	}
	return nil
}

// probe looks at the server in a round trip of its own.
func (n *node) probe() (*health, error) {
	ctx, before := n.runner.life, n.health.Load()
	client, redial := n.client, before.redialDue()
	if redial {
		if err := n.runner.cluster.stillMaps(n); err != nil {
			return nil, err
		}
		// Its dialler asks Sentinel or DNS.
		client = redis.NewClient(n.spareOptions())
		defer client.Close()
	}
	pipe := client.Pipeline()
	l := newLook(ctx, pipe, time.Now(), true)
	l.redialled = redial
	_ = n.exec(pipe, &l.sent) // each command has its error
	h, err := n.learn(l)
	if fromFormerPrimary(err) || (err == nil && (h.isReplica || (redial && h.id != before.id))) {
		n.hangUp()
	}
	return h, err
}

// spareOptions are n's settings, for a client of the Runner's own.
func (n *node) spareOptions() *redis.Options {
	options := *n.client.Options()
	options.PushNotificationProcessor, options.MinIdleConns, options.ClientSideCacheConfig = nil, 0, nil
	return &options
}

// learn returns what l saw, and keeps it unless a later look has been kept.
func (n *node) learn(l *look) (*health, error) {
	n.mu.Lock()
	defer n.mu.Unlock()

	old := n.health.Load()
	h, err := old.next(l, n.runner.config, n.runner.cluster.expects)
	if err != nil {
		n.distrust()
		return nil, err
	}
	if !l.sent.Before(old.seen) {
		n.health.Store(h)
		n.trusted.Store(true)
		n.announce(h)
	}
	return h, nil
}

// announce tells of a primary that starts or stops granting without a replica.
func (n *node) announce(h *health) {
	kind := observe.ReplicaOnline
	if h.needed == 0 {
		kind = observe.PrimaryAlone
	}
	if !h.replicates || h.refusal(lua.Grant) != nil || kind == n.announced {
		return
	}

	n.runner.notify(observe.Event{Kind: kind})
	log := n.runner.config.Logger.With("server", n.client.Options().Addr)
	if kind == observe.PrimaryAlone {
		log.Warn("onceward: this Redis has no replica online; if it loses its data, actions can happen again")
	} else if n.announced != "" {
		log.Info("onceward: this Redis has a replica online, and grants wait for it")
	}
	n.announced = kind
}
