package window_test

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lua"
	"github.com/onceward/onceward/window"
)

// model is the definition of a window, for one subject.
type model struct {
	allowed []time.Time
	refused time.Time
}

func (m *model) fits(config window.Config, at time.Time, weight int) bool {
	for _, rate := range append([]window.Rate{{Limit: config.Limit, Per: config.Per}}, config.Also...) {
		if m.room(rate, at) < weight {
			return false
		}
	}
	return at.Sub(m.refused) >= config.Per
}

func (m *model) room(rate window.Rate, at time.Time) int {
	return rate.Limit - len(slices.DeleteFunc(slices.Clone(m.allowed), func(t time.Time) bool { return at.Sub(t) >= rate.Per }))
}

// decide peeks if weight is zero. Config.Also must be in order of Per.
func (m *model) decide(config window.Config, now time.Time, weight int) (d window.Decision) {
	rates := append([]window.Rate{{Limit: config.Limit, Per: config.Per}}, config.Also...)
	m.allowed = slices.DeleteFunc(m.allowed, func(t time.Time) bool { return now.Sub(t) >= rates[len(rates)-1].Per })
	if d.Allowed = m.fits(config, now, max(weight, 1)); d.Allowed {
		m.allowed = append(m.allowed, slices.Repeat([]time.Time{now}, weight)...)
	} else if config.Debounce && weight > 0 {
		m.refused = now
	}
	moments := []time.Time{now, m.refused.Add(config.Per)} // at which anything changes
	d.Rate = rates[0]
	for _, rate := range rates {
		if m.room(rate, now) <= m.room(d.Rate, now) {
			d.Rate = rate
		}
		for _, t := range m.allowed {
			moments = append(moments, t.Add(rate.Per))
		}
	}
	slices.SortFunc(moments, time.Time.Compare)
	until := func(holds func(time.Time) bool) time.Duration {
		return moments[slices.IndexFunc(moments, func(t time.Time) bool { return !t.Before(now) && holds(t) })].Sub(now)
	}
	if !d.Allowed {
		d.RetryAfter = until(func(t time.Time) bool { return m.fits(config, t, max(weight, 1)) })
	}
	if now.Sub(m.refused) >= config.Per {
		d.Remaining = m.room(d.Rate, now)
	}
	d.ResetAfter = max(d.RetryAfter, until(func(t time.Time) bool { return m.room(d.Rate, t) == d.Rate.Limit }))
	return d
}

// A step is one call: a peek if its weight is zero, and a reset if that is negative.
type step struct {
	at      time.Time
	subject string
	weight  int
	want    window.Decision
}

func (s step) check(t *testing.T, w *window.Window) {
	t.Helper()
	var got window.Decision
	switch {
	case s.weight < 0:
		must.OK(t, w.Reset(t.Context(), s.subject))
	case s.weight == 0:
		got = must.Get(w.Peek(t.Context(), s.subject))
	default:
		got = must.Get(w.AllowN(t.Context(), s.subject, s.weight))
	}
	if got != s.want {
		t.Fatalf("rates %v, local %t, %+v: got %+v", w.Rates(), w.Client() == nil, s, got)
	}
}

func TestRedisAndLocalWindowsMatchTheModel(t *testing.T) {
	// Pauses land on both sides of the edge, to the microsecond.
	const per = time.Second
	pauses := []time.Duration{0, 0, 0, time.Microsecond, per / 4, per / 4, per/2 - time.Microsecond, per - time.Microsecond, per, 2 * per}
	also := []window.Rate{{Limit: 6, Per: 3 * per}, {Limit: 9, Per: 7 * per}}

	for seed := range uint64(12) {
		config := window.Config{Name: "model", Limit: int(seed/3) + 1, Per: per, Also: also[:seed%3], Debounce: seed%2 == 1}
		server := miniredis.RunT(t)
		shared := newWindow(t, redis.NewClient(&redis.Options{Addr: server.Addr()}), "", config)

		var steps []step
		synctest.Test(t, func(t *testing.T) {
			local := must.Get(window.NewLocal(config))
			random, models := rand.New(rand.NewPCG(seed, 0)), map[string]*model{"a": {}, "b": {}}
			for range 1000 {
				time.Sleep(pauses[random.IntN(len(pauses))] * time.Duration(random.IntN(2)))
				s := step{at: time.Now(), subject: string(rune('a' + random.IntN(2))), weight: random.IntN(config.Limit + 1)}
				if random.IntN(25) == 0 {
					s.weight, models[s.subject] = -1, &model{}
				} else {
					s.want = models[s.subject].decide(config, s.at, s.weight)
				}
				s.check(t, local)
				steps = append(steps, s)
			}
			time.Sleep(30 * per) // for the last sweep
		})

		// Redis answers from outside the bubble, with its clock set to the bubble's.
		for _, s := range steps[:120] {
			server.SetTime(s.at)
			s.check(t, shared)
		}
	}
}

func TestLongWindowIsUnusedOnePerAfterItsNewestAttempt(t *testing.T) {
	server, began := miniredis.RunT(t), time.Now().Truncate(time.Second)
	w := newWindow(t, redis.NewClient(&redis.Options{Addr: server.Addr()}), "", window.Config{Name: "long", Limit: 100, Per: time.Hour})
	for _, attempt := range []struct{ micros, weight int }{{0, 90}, {1500, 7}, {1800, 3}} {
		server.SetTime(began.Add(time.Duration(attempt.micros) * time.Microsecond))
		must.Get(w.AllowN(t.Context(), "a", attempt.weight))
	}
	server.SetTime(began.Add(time.Minute))
	step{subject: "a", weight: 1, want: window.Decision{
		Rate: w.Rates()[0], RetryAfter: 59 * time.Minute, ResetAfter: 59*time.Minute + 1800*time.Microsecond,
	}}.check(t, w)
}

func TestHeavyAttemptIsCountedOnceOrNotAtAll(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		relay := d.Relay(t)
		w := newWindow(t, relay.Client(t), d.Prefix, hourly(20))
		relay.DropReply(fixture.Script(t, d, lua.WindowAllow))
		fixture.Equal(t, "what is left after a resend", must.Get(w.AllowN(t.Context(), "ann", 7)).Remaining, 13)
		fixture.HangUp(t, relay.HoldReply(fixture.Script(t, d, lua.WindowAllow)), func(ctx context.Context) (window.Decision, error) {
			return w.AllowN(ctx, "ann", 7)
		})
		fixture.Equal(t, "what is left after one was given up", must.Get(w.AllowN(t.Context(), "ann", 1)).Remaining, 12)
		fixture.Is(t, fixture.Err(w.AllowN(t.Context(), "ann", 21)), onceward.ErrInvalidArgument, "limit of 20")
	})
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
