package main

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/rig"
)

// The sizes of results, as JSON.
const (
	small  = 100
	medium = 10 << 10
	large  = 1 << 20
)

func doRows() []row {
	return []row{
		{name: "Do, first run", callers: allCallers, sides: func(l *lab) []side {
			s := l.redis(rig.Single)
			return []side{s.do(small), s.doByHand(small).against(atLeast(0.7, 3, 5)), s.doOnRueidis(small).against(atLeast(0.8, 1.6, 1.6))}
		}},
		{name: "Do, 5% repeats", stored: 1000, fresh: 95, sides: doSides(small, nil)},
		{name: "Do, 50% repeats", stored: 1000, fresh: 50, sides: doSides(small, nil)},
		{name: "Do, 1 KB, sealed", callers: []int{1, 64}, sides: func(l *lab) []side {
			s := l.redis(rig.Single)
			sealing := must(onceward.New(s.goRedis(), onceward.Config{EncryptionKeys: [][]byte{make([]byte, 32)}}))
			l.Cleanup(func() { _ = sealing.Close() })
			return []side{ours(do(sealing, 1<<10)), {name: "not sealed", call: do(s.onceward(), 1<<10), target: atLeast(0.85, 0.85, 0)}}
		}},
		{name: "Do, replay", callers: allCallers, stored: 1000, sides: replaySides(small, atLeast(0.7, 2, 3))},
		{name: "Do, first run, 1 ms away", callers: allCallers, sides: func(l *lab) []side {
			s := l.distantRedis()
			return []side{s.do(small), s.doByHand(small)}
		}},
		{name: "Do, replay of one hot key", stored: 1, sides: replaySides(small, nil)},
		{name: "Do, first run, 10 KB", sides: doSides(medium, nil)},
		{name: "Do, replay, 10 KB", stored: 1000, sides: replaySides(medium, targets{64: 1.3})},
		{name: "Do, first run, 1 MB", sides: doSides(large, nil)},
		{name: "Do, replay, 1 MB", stored: 64, sides: replaySides(large, nil)},
		{name: "Do, 100 B beside fifty of 1 MB a second", sides: smallBesideLarge},
	}
}

func doSides(size int, t targets) func(*lab) []side {
	return func(l *lab) []side {
		s := l.redis(rig.Single)
		return []side{s.do(size), s.doByHand(size).against(t)}
	}
}

func replaySides(size int, t targets) func(*lab) []side {
	return func(l *lab) []side {
		sides := doSides(size, t)(l)
		sides[1].name = "GET on go-redis"
		return sides
	}
}

// smallBesideLarge sends both sizes through one client, where they can get in each other's way.
func smallBesideLarge(l *lab) []side {
	s := l.redis(rig.Single)
	c, rdb := s.onceward(), s.goRedis()
	return []side{
		{name: "Onceward", call: do(c, small), beside: do(c, large)},
		{name: "SETNX then SET on go-redis", call: doByHand(rdb, small), beside: doByHand(rdb, large)},
	}
}

type receipt struct {
	Order string `json:"order"`
	Cents int64  `json:"cents"`
	Note  string `json:"note"`
}

// receipts returns the maker of a job's result, whose JSON has the given size.
func receipts(size int) func(job) receipt {
	bare := receipt{Order: freshJob().id, Cents: 4999}
	const words = "Paid, with thanks. "
	note := strings.Repeat(words, size/len(words))[:size-len(must(json.Marshal(bare)))]
	return func(j job) receipt { return receipt{j.id, bare.Cents, note} }
}

var errRanTwice = errors.New("the work ran twice")

func (s *site) do(size int) side { return ours(do(s.onceward(), size)) }

func do(c *onceward.Client, size int) call {
	receiptOf := receipts(size)
	return func(ctx context.Context, j job) error {
		got, err := onceward.Do(ctx, c, j.key(), func(context.Context) (receipt, error) {
			if j.repeat {
				return receipt{}, errRanTwice
			}
			return receiptOf(j), nil
		})
		return expect(got == receiptOf(j), err)
	}
}

func (s *site) doByHand(size int) side {
	return side{name: "SETNX then SET on go-redis", call: doByHand(s.goRedis(), size)}
}

// doByHand is the least that can be written: it even knows beforehand which jobs are repeats.
func doByHand(rdb redis.Cmdable, size int) call {
	receiptOf := receipts(size)
	return func(ctx context.Context, j job) error {
		key := j.plainKey()
		if j.repeat {
			stored, err := rdb.Get(ctx, key).Bytes()
			if err != nil {
				return err
			}
			var got receipt
			err = json.Unmarshal(stored, &got)
			return expect(got == receiptOf(j), err)
		}
		if err := expect(rdb.SetNX(ctx, key, "running", retention).Result()); err != nil {
			return err
		}
		result, err := json.Marshal(receiptOf(j))
		if err != nil {
			return err
		}
		return rdb.Set(ctx, key, result, retention).Err()
	}
}

func (s *site) doOnRueidis(size int) side {
	client, receiptOf := must(rueidis.NewClient(s.rueidisOption())), receipts(size)
	s.lab.Cleanup(client.Close)
	return side{name: "SETNX then SET on rueidis", call: func(ctx context.Context, j job) error {
		key := j.plainKey()
		if err := client.Do(ctx, client.B().Set().Key(key).Value("running").Nx().Ex(retention).Build()).Error(); err != nil {
			return err
		}
		result := must(json.Marshal(receiptOf(j)))
		return client.Do(ctx, client.B().Set().Key(key).Value(rueidis.BinaryString(result)).Ex(retention).Build()).Error()
	}}
}
