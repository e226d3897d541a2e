package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/testkit/rig"
)

const (
	hotClients = 4
	hotCallers = 64
	hold       = time.Millisecond
	hotRound   = 8 // ordinary rounds, so that each caller has some dozens of turns
)

func (s *session) hotLock() {
	t := newTable("One hot lock",
		"64 callers in 4 clients take one lock for 1 ms each, in half as many rounds of eight times the length. A wait cannot "+
			"be much longer than a round, which flatters a side that starves a caller. Turns is the luckiest caller's over the unluckiest's.",
		"Row", "Side", "p99 wait", "Over the queue's", "Turns", "Grants/s", "Over the queue's", "Redis commands a grant")
	for _, pause := range []time.Duration{0, 20 * time.Millisecond} {
		name := fmt.Sprintf("Hot lock, %d ms between turns", pause.Milliseconds())
		s.try(name, func(l *lab) {
			site := l.redis(rig.Single)
			fleets := [][]locker{fleet(site.locks)}
			if !s.withoutPeers() {
				fleets = append(fleets, []locker{inProcessQueue()}, fleet(site.redsync), fleet(site.redislock), fleet(nudged(site.rueidislock)))
			}
			l.withSpareProc()
			var found []figures
			for _, rounds := range interleave((s.rounds+1)/2, fleets, func(clients []locker) figures {
				return contend(l, clients, hotCallers, pause, hotRound*s.round)
			}) {
				found = append(found, medians(rounds))
			}
			for i, f := range found {
				wait, turns, grants, commands := "", number(f[unfairness]), "", number(f[redisCommands])
				if i == 0 && len(found) > 1 {
					overQueue := f[p99] / found[1][p99]
					wait = judged(overQueue, ceiling, 1.5)
					turns = judged(f[unfairness], ceiling, 1.2)
					grants = judged(f[perSecond]/found[1][perSecond], floor, 0.85)
					commands = judged(f[redisCommands], ceiling, 15)
				}
				t.add(name, fleets[i][0].name, duration(f[p99]), wait, turns, number(f[perSecond]), grants, commands)
			}
		})
	}
}

func (s *session) lockTraffic() {
	const name = "Hot lock, commands a grant"
	t := newTable("Redis commands a grant",
		"Onceward's hot lock with no pause, one round each. Commands that scripts make are counted. Flat is taken to mean within a quarter.",
		"Row", "Waiters", "Grants/s", "Commands a grant", "Over 8 waiters'")
	s.try(name, func(l *lab) {
		clients := fleet(l.redis(rig.Single).locks)
		l.withSpareProc()
		var fewest float64
		for _, waiters := range []int{8, 80, 800} {
			found, growth := contend(l, clients, waiters, 0, hotRound*s.round), ""
			if fewest == 0 {
				fewest = found[redisCommands]
			} else {
				growth = judged(found[redisCommands]/fewest, ceiling, 1.25)
			}
			t.add(name, fmt.Sprint(waiters), number(found[perSecond]), number(found[redisCommands]), growth)
		}
	})
}

func fleet(newClient func() locker) (clients []locker) {
	for range hotClients {
		clients = append(clients, newClient())
	}
	return clients
}

// nudged makes a waiter ask again after 3 s. Now and then one of rueidislock's
// is not woken by the last release, and would wait for ever.
func nudged(newClient func() locker) func() locker {
	return func() locker {
		client := newClient()
		return locker{client.name, func(ctx context.Context, name string, work func()) error {
			for {
				wait, cancel := context.WithTimeout(ctx, 3*time.Second)
				err := client.with(wait, name, work)
				cancel()
				if !errors.Is(err, context.DeadlineExceeded) {
					return err
				}
			}
		}}
	}
}

// inProcessQueue is the best that any lock could do: a channel serves its senders in order.
func inProcessQueue() locker {
	turn := make(chan struct{}, 1)
	return locker{"a queue in one process", func(_ context.Context, _ string, work func()) error {
		turn <- struct{}{}
		work()
		<-turn
		return nil
	}}
}

// contend runs one round on one lock. Whoever is waiting at the end is still
// served, so that the longest waits are counted too.
func contend(l *lab, clients []locker, callers int, pause, length time.Duration) figures {
	l.reset()
	commandsBefore := l.info("total_commands_processed")
	waits := make([][]time.Duration, callers)
	var holders, grantsInTime atomic.Int64
	var overlapped atomic.Bool
	end := time.Now().Add(length)
	err := together(callers, func(ctx context.Context, caller int) error {
		for len(waits[caller]) == 0 || time.Now().Before(end) {
			asked := time.Now()
			err := clients[caller%len(clients)].with(ctx, "hot", func() {
				granted := time.Now()
				if holders.Add(1) > 1 {
					overlapped.Store(true)
				}
				waits[caller] = append(waits[caller], granted.Sub(asked))
				if granted.Before(end) {
					grantsInTime.Add(1)
				}
				sleepUntil(granted.Add(hold))
				holders.Add(-1)
			})
			if err != nil {
				return err
			}
			time.Sleep(pause)
		}
		return nil
	})
	if overlapped.Load() {
		err = errors.New("two callers held the lock at once")
	}
	check(side{name: clients[0].name}.blame(err))

	all, turns := slices.Concat(waits...), make([]float64, callers)
	for caller := range waits {
		turns[caller] = float64(len(waits[caller]))
	}
	return figures{
		p99:           percentile(all, 0.99),
		unfairness:    slices.Max(turns) / slices.Min(turns),
		perSecond:     float64(grantsInTime.Load()) / length.Seconds(),
		redisCommands: (l.info("total_commands_processed") - commandsBefore) / float64(len(all)),
	}
}
