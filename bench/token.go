package main

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/token"
)

func tokenRows() []row {
	return []row{{name: "Token, issue and consume", callers: allCallers, sides: func(l *lab) []side {
		s := l.redis(rig.Single)
		return []side{s.token(), s.tokenByHand().against(atLeast(0.7, 2, 3))}
	}}}
}

func (s *site) token() side {
	tokens := must(token.New(s.onceward(), token.Config{}))
	return ours(func(ctx context.Context, j job) error {
		owner := token.Owner{Subject: j.id, Purpose: "checkout"}
		issued, err := tokens.Issue(ctx, owner)
		if err != nil {
			return err
		}
		return tokens.Consume(ctx, owner, issued)
	})
}

func (s *site) tokenByHand() side {
	rdb := s.goRedis()
	return side{name: "SET then GETDEL on go-redis", call: func(ctx context.Context, j job) error {
		key := "token:" + rand.Text()
		if err := rdb.Set(ctx, key, j.id, 2*time.Hour).Err(); err != nil {
			return err
		}
		owner, err := rdb.GetDel(ctx, key).Result()
		return expect(owner == j.id, err)
	}}
}
