package runner

import (
	"context"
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
)

// vet returns the server's health, and an error if it is not to be sent class.
// A server in good standing costs no round trip: looks ride along with batches.
func (n *node) vet(class lua.Class) (*health, error) {
	trusted, h := n.trusted.Load(), n.health.Load()
	if !trusted || h.redialDue() || (h.refusal(class) != nil && time.Since(h.seen) > lookEveryWhenAlone) {
		var err error
		if h, err = n.probe(); err == nil && h.redialDue() {
			h, err = n.probe() // it has no replica, and may have been replaced in its turn
		}
		if err != nil {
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
	// Only a look on the same connection shows that it leads to a replaced primary.
	afterFailover := (h.needed == 0 && h.hadReplicas) || now.Sub(h.tookOver) < strayFor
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
	noteMode := n.runner.cluster.askMode(pipe)
	_ = n.exec(pipe, &l.sent) // each command has its error
	noteMode()
	h, err := n.learn(l)
	if fromFormerPrimary(err) || (err == nil && (h.isReplica || (redial && h.id != before.id))) {
		n.hangUp()
	}
	return h, err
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
