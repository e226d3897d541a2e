//go:build linux

package faultrun

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/flow"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/token"
	"github.com/onceward/onceward/window"
)

// A lease and a window outlast a failover, or a forgotten one would not show.
const (
	lease       = 5 * time.Second
	windowPer   = 10 * time.Second
	windowLimit = 2
)

// A sabotage makes the workers unsafe, to prove that the checker sees it.
type sabotage string

const (
	plainSetNX    sabotage = "plain SETNX"
	noReplicaWait sabotage = "no replica wait"
)

// orders are what a worker is started with.
type orders struct {
	Journal     string
	Worker      uint16
	Callers     int
	Think       time.Duration // between one caller's calls
	MinReplicas int
	Sabotage    sabotage
	Audit       bool // ask about every key once, and exit
}

type worker struct {
	orders
	journal *journal
	prefix  string
	rdb     redis.UniversalClient
	client  *onceward.Client
	tokens  *token.Store
	window  *window.Window
	locks   *lock.Locker
	permits *lock.Semaphore
	rw      *lock.RW
	flow    *flow.Flow[int32, bool]
}

var workerRole = rig.NewRole("worker", func(d *rig.Deployment, args []string) (err error) {
	w := &worker{prefix: d.Prefix}
	if err := json.Unmarshal([]byte(args[0]), &w.orders); err != nil {
		return err
	}
	if w.journal, _, err = openJournal(w.Journal); err != nil {
		return err
	}
	relay := d.NewRelay()
	tweaks := []rig.Tweak{relay.Route}
	if w.Sabotage == noReplicaWait {
		tweaks = append(tweaks, rig.Rewriting(rig.Answering("wait", ":99")))
	}
	if err := w.connect(d.NewClient(tweaks...)); err != nil {
		return err
	}
	if w.Audit {
		w.audit()
		w.auditFlows()
	} else {
		w.workUntilStopped(relay)
	}
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	defer cancel()
	return w.client.Shutdown(ctx)
})

func (w *worker) connect(rdb redis.UniversalClient) (err error) {
	w.rdb = rdb
	w.client, err = onceward.New(rdb, onceward.Config{
		Prefix: w.prefix, Lease: lease, Wait: 20 * time.Millisecond, MinReplicas: w.MinReplicas, Logger: slog.New(slog.DiscardHandler),
	})
	if err == nil && w.Worker%2 == 0 {
		// Most calls here are repeats, so a Client left to itself would seldom try a plain command.
		engine.Of(w.client).Runner.PinOdds(func() bool { return !oneIn(4) })
	}
	var errs [6]error
	w.tokens, errs[0] = token.New(w.client, token.Config{})
	w.window, errs[1] = window.New(w.client, window.Config{Name: "run", Limit: windowLimit, Per: windowPer})
	w.locks, errs[2] = lock.New(w.client, lock.Config{Lease: lease})
	w.permits, errs[3] = lock.NewSemaphore(w.client, PermitLimit, lock.Config{})
	w.rw, errs[4] = lock.NewRW(w.client, lock.Config{})
	w.flow, errs[5] = flow.New(w.client, flow.Config{Name: "run"}, w.steps)
	return errors.Join(err, errors.Join(errs[:]...))
}

// workUntilStopped makes calls, and meanwhile does to its own network what its parent says.
func (w *worker) workUntilStopped(relay *rig.Relay) {
	if w.Sabotage == plainSetNX {
		w.loseAWinnersReply(relay)
	}
	var stopped atomic.Bool
	var callers sync.WaitGroup
	for range w.Callers {
		callers.Go(func() {
			for ; !stopped.Load(); time.Sleep(rand.N(2 * w.Think)) {
				w.useOneTool(&callers)
			}
		})
	}
	ctx, stop := context.WithCancel(context.Background())
	callers.Go(func() { _ = w.flow.Recover(ctx) })
	callers.Go(func() { w.campaign(ctx) })
	commands := map[string]func(){
		"drop":    func() { go w.dropReplies(relay) },
		"delay":   func() { relay.Delay(40 * time.Millisecond) },
		"cut":     relay.Cut,
		"hang":    relay.Hang,
		"refuse":  relay.Refuse,
		"restore": relay.Restore,
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan() && lines.Text() != "stop"; {
		commands[lines.Text()]()
	}
	stopped.Store(true)
	stop()
	callers.Wait()
}

// loseAWinnersReply makes sure of what dropReplies does only by luck, on a key that no rival reaches.
func (w *worker) loseAWinnersReply(relay *rig.Relay) {
	key := int32(len(w.journal.tokens)) - int32(w.Worker)
	relay.DropReply(rig.Containing(w.prefix + strconv.Itoa(int(key))))
	w.use(key, rig.Patience)
}

// dropReplies leaves a gap after each drop, so that the resend usually gets through.
func (w *worker) dropReplies(relay *rig.Relay) {
	for range 100 {
		<-relay.DropReply(rig.Containing(w.prefix)).Sprung()
		time.Sleep(30 * time.Millisecond)
	}
}

// audit finds what a failover forgot, even if no worker happened to come back to it.
func (w *worker) audit() {
	var next atomic.Int32
	var callers sync.WaitGroup
	last := w.journal.newestKey()
	for range 256 {
		callers.Go(func() {
			for key := next.Add(1) - 1; key <= last; key = next.Add(1) - 1 {
				for w.toolOf(key) != Window && w.use(key, rig.Patience) == Unavailable {
					time.Sleep(100 * time.Millisecond)
				}
			}
		})
	}
	callers.Wait()
}
