package main

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/rig"
)

// Every side keeps its keys under this scope, for this long.
const (
	scope     = "acme-bank"
	retention = 24 * time.Hour
)

func (j job) key() onceward.Key { return onceward.Key{Scope: scope, ID: j.id} }

func (j job) plainKey() string { return scope + ":" + j.id }

func firstRows() []row {
	repeats := func(l *lab) []side {
		s := l.redis(rig.Single)
		return []side{s.first(), s.setNX()}
	}
	return []row{
		{name: "First", callers: allCallers, sides: func(l *lab) []side {
			s := l.redis(rig.Single)
			return []side{
				s.first(),
				s.setNX().against(atLeast(0.8, 4, 7)),
				s.setNXOnRueidis().against(atLeast(0.9, 2, 2)),
				s.setNXOnAutoPipeliner(),
			}
		}},
		{name: "First with a replica", callers: allCallers, sides: func(l *lab) []side {
			s := l.redis(rig.Replicated)
			return []side{s.first(), s.setNXThenWait().against(atLeast(0.8, 4, 8))}
		}},
		{name: "First on a 3-primary Cluster", callers: allCallers, sides: func(l *lab) []side {
			s := l.redis(rig.Cluster)
			return []side{s.first(), setNX("SETNX on go-redis's ClusterClient", s.goRedis()).against(atLeast(0.85, 2.5, 4))}
		}},
		{name: "First, with a context that cannot end", callers: []int{1}, sides: func(l *lab) []side {
			s := l.redis(rig.Single)
			first := s.first().call
			return []side{ours(func(_ context.Context, j job) error { return first(context.Background(), j) }), s.setNX()}
		}},
		{name: "First, 1 ms away", callers: allCallers, sides: func(l *lab) []side {
			s := l.distantRedis()
			return []side{s.first(), s.setNX(), s.setNXOnRueidis()}
		}},
		{name: "First, 5% repeats", stored: 1000, fresh: 95, sides: repeats},
		{name: "First, 50% repeats", stored: 1000, fresh: 50, sides: repeats},
		{name: "First, repeats of one hot key", stored: 1, sides: repeats},
		{name: "First, repeats of a million cold keys", stored: 1_000_000, sides: repeats},
	}
}

func (s *site) first() side {
	c := s.onceward()
	return ours(func(ctx context.Context, j job) error {
		first, err := c.First(ctx, j.key(), retention)
		return expect(first != j.repeat, err)
	})
}

func (s *site) setNX() side { return setNX("SETNX on go-redis", s.goRedis()) }

// setNXOnAutoPipeliner uses the blocking face with its own preset, which its manual advises on loopback.
func (s *site) setNXOnAutoPipeliner() side {
	return setNX("SETNX on go-redis's AutoPipeliner", must(s.goRedis().(*redis.Client).AutoPipeline()))
}

func setNX(name string, rdb redis.StringCmdable) side {
	return side{name: name, call: func(ctx context.Context, j job) error {
		first, err := rdb.SetNX(ctx, j.plainKey(), "1", retention).Result()
		return expect(first != j.repeat, err)
	}}
}

func (s *site) setNXOnRueidis() side {
	client := must(rueidis.NewClient(s.rueidisOption()))
	s.lab.Cleanup(client.Close)
	return side{name: "SETNX on rueidis", call: func(ctx context.Context, j job) error {
		err := client.Do(ctx, client.B().Set().Key(j.plainKey()).Value("1").Nx().Ex(retention).Build()).Error()
		if rueidis.IsRedisNil(err) {
			return expect(j.repeat, nil)
		}
		return expect(!j.repeat, err)
	}}
}

// setNXThenWait sends both in one pipeline: one round trip, and WAIT is on the connection that wrote.
func (s *site) setNXThenWait() side {
	rdb := s.goRedis()
	return side{name: "SETNX then WAIT on go-redis", call: func(ctx context.Context, j job) error {
		pipe := rdb.Pipeline()
		first := pipe.SetNX(ctx, j.plainKey(), "1", retention)
		replicas := pipe.Do(ctx, "wait", 1, 1000)
		_, err := pipe.Exec(ctx)
		return expect(first.Val() && replicas.Val() == int64(1), err)
	}}
}
