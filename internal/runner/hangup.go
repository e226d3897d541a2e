package runner

import (
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// hangUpEvery bounds the dialling while Sentinel or DNS still names a former primary.
const hangUpEvery = 100 * time.Millisecond

// fromFormerPrimary reports whether err shows that a connection leads to a server that is not the primary.
func fromFormerPrimary(err error) bool {
	return errors.Is(err, errNotPrimary) || errors.Is(err, errReplaced) ||
		redis.HasErrorPrefix(err, "WAIT cannot") || redis.HasErrorPrefix(err, "UNBLOCKED")
}

// hangUp closes the idle connections, so that the next is dialled to whichever
// server is the primary now. go-redis closes one when a write gets READONLY, but
// a former primary is sent no write, and would keep its connections for good.
func (n *node) hangUp() {
	now, last := time.Now(), n.hungUp.Load()
	if (last != nil && now.Sub(*last) < hangUpEvery) || !n.hungUp.CompareAndSwap(last, &now) {
		return
	}
	stats := n.client.PoolStats()
	idle := stats.IdleConns
	if stats.PipelineStats != nil {
		idle = stats.PipelineStats.IdleConns
	}
	closed := make(chan struct{}, idle)
	for range idle {
		go func() {
			n.closeOneConnection()
			closed <- struct{}{}
		}()
	}
	patience := time.After(hangUpEvery) // a frozen server takes go-redis's ReadTimeout
	for range idle {
		select {
		case <-closed:
		case <-patience:
			return
		}
	}
}

// closeOneConnection does what go-redis has no call for. Any server takes QUIT, in
// any state and from any user, and the PING's lost reply ends the connection.
func (n *node) closeOneConnection() {
	ctx, pipe := n.runner.life, n.client.Pipeline()
	pipe.Do(ctx, "quit")
	_ = pipe.Process(ctx, sentOnce{redis.NewStringSliceCmd(ctx, "ping")})
	_, _ = pipe.Exec(ctx)
}
