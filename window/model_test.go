package window_test

import (
	"math/rand/v2"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/window"
)

// model is the definition of a window, for one subject.
type model struct {
	allowed []time.Time
	refused time.Time
}

func (m *model) allow(config window.Config, now time.Time) window.Decision {
	for len(m.allowed) > 0 && now.Sub(m.allowed[0]) >= config.Per {
		m.allowed = m.allowed[1:]
	}
	if len(m.allowed) < config.Limit && now.Sub(m.refused) >= config.Per {
		m.allowed = append(m.allowed, now)
		return window.Decision{Allowed: true, Remaining: config.Limit - len(m.allowed)}
	}
	if config.Debounce {
		m.refused = now
		return window.Decision{RetryAfter: config.Per}
	}
	return window.Decision{RetryAfter: m.allowed[0].Add(config.Per).Sub(now)}
}

func TestRedisAndLocalWindowsMatchTheModel(t *testing.T) {
	// Pauses land on both sides of the edge, to the microsecond.
	const per = time.Second
	pauses := []time.Duration{0, 0, 0, time.Microsecond, per / 4, per / 4, per/2 - time.Microsecond, per - time.Microsecond, per, 2 * per}

	for seed := range uint64(8) {
		config := window.Config{Name: "model", Limit: int(seed/2) + 1, Per: per, Debounce: seed%2 == 1}
		server := miniredis.RunT(t)
		shared := newWindow(t, redis.NewClient(&redis.Options{Addr: server.Addr()}), "", config)

		// Redis answers from outside the bubble, with its clock set to the bubble's.
		type step struct {
			at      time.Time
			subject string
			reset   bool
			want    window.Decision
		}
		var steps []step
		synctest.Test(t, func(t *testing.T) {
			local, _ := window.NewLocal(config)
			random, models := rand.New(rand.NewPCG(seed, 0)), map[string]*model{"a": {}, "b": {}}
			for i := range 2000 {
				time.Sleep(pauses[random.IntN(len(pauses))] * time.Duration(random.IntN(2)))
				s := step{at: time.Now(), subject: string(rune('a' + random.IntN(2))), reset: random.IntN(25) == 0}
				if s.reset {
					models[s.subject] = &model{}
					_ = local.Reset(t.Context(), s.subject)
				} else if s.want = models[s.subject].allow(config, s.at); allow(t, local, s.subject) != s.want {
					t.Fatalf("%+v, step %d: the local window did not say %+v", config, i, s.want)
				}
				steps = append(steps, s)
			}
			time.Sleep(4 * per) // for the last sweep
		})

		for i, s := range steps[:120] {
			server.SetTime(s.at)
			if s.reset {
				_ = shared.Reset(t.Context(), s.subject)
			} else if got := allow(t, shared, s.subject); got != s.want {
				t.Fatalf("%+v, step %d: Redis said %+v, want %+v", config, i, got, s.want)
			}
		}
	}
}

func TestLocalMemoryFallsWithNoMoreCalls(t *testing.T) {
	heap := func() uint64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	synctest.Test(t, func(t *testing.T) {
		w, _ := window.NewLocal(window.Config{Limit: 1, Per: time.Second})
		before := heap()
		for i := range 200_000 {
			allow(t, w, strconv.Itoa(i))
		}
		full := heap()
		time.Sleep(3 * time.Second)
		if after := heap(); full < before+4<<20 || after > before+1<<20 {
			t.Fatalf("the heap went from %d to %d to %d bytes", before, full, after)
		}
		runtime.KeepAlive(w)
	})
}
