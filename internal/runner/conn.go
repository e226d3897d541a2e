package runner

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/onceward/onceward/internal/rediserr"
)

// A conn is one connection of the Runner's own. It never dials again, so what was
// found out about the server at its other end stays true. One goroutine uses it at
// a time, and any may close it, which ends a read.
type conn struct {
	*redis.Conn
	close func()

	generation       int // of the server; zero until it has been checked
	opened, lastUsed time.Time
}

// ownOptions returns the user's options, for a client that is nothing but one connection.
func ownOptions(o redis.Options) redis.Options {
	o.PoolSize = 2 // after as many failed dials as this, go-redis would go on dialling by itself
	o.MinIdleConns, o.MaxActiveConns, o.PipelinePoolSize = 0, 0, -1
	o.MaxRetries, o.DialerRetries = -1, 1 // the Runner must know of every send
	o.Protocol, o.PushNotificationProcessor, o.MaintNotificationsConfig = 2, nil, &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	o.ClientSideCache, o.ClientSideCacheConfig = nil, nil
	for _, timeout := range []*time.Duration{&o.ReadTimeout, &o.WriteTimeout} {
		if *timeout <= 0 {
			*timeout-- // go-redis has turned its -1 and -2 into 0 and -1
		}
	}
	return o
}

// newConn returns a conn that is dialled when it is first used.
func (n *node) newConn() *conn {
	client := redis.NewClient(new(ownOptions(n.options)))
	c := &conn{Conn: client.Conn(), opened: time.Now()}
	closing := sync.OnceFunc(func() {
		n.conns.Delete(c)
		_ = client.Close()
	})
	stop := context.AfterFunc(n.runner.life, closing)
	c.close = func() {
		stop()
		closing()
	}
	n.conns.Store(c, nil) // last, since others may now close it
	return c
}

// run sends commands in one round trip, and returns the first error. Each command has its own too.
func (c *conn) run(ctx context.Context, commands ...redis.Cmder) error {
	if len(commands) == 1 {
		return c.Process(ctx, commands[0])
	}
	pipe := c.Pipeline()
	_ = pipe.BatchProcess(ctx, commands...) // only queues them
	_, err := pipe.Exec(ctx)
	if last := commands[len(commands)-1].Err(); rediserr.Of(last).IsOutage() {
		return last // a refusal before it must not hide that the connection broke
	}
	return err
}

// older reports whether since is longer ago than a limit of go-redis's, where none is zero or less.
func older(since, now time.Time, limit time.Duration) bool {
	return limit > 0 && now.Sub(since) > limit
}
