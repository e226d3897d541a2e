//go:build linux

package faultrun

import (
	"context"
	"encoding/json"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
)

// A scenario is a deployment, and what is done to it in each round.
type scenario struct {
	name        string
	kind        rig.Kind
	options     []rig.Option
	minReplicas int
	sabotage    sabotage
	forgetful   bool
	faults      []serverFault
}

// A size says how hard the workers work, and the least that a run goes on for.
type size struct {
	callers int // in each worker
	think   time.Duration
	rounds  int
	calls   int64
}

// A report is what a run did and found.
type report struct {
	answers    map[Answer]int
	faults     map[string]int
	recoveries []recovery
	violations []Violation
}

// A recovery is how long after a promotion a call succeeded again.
type recovery struct {
	fault string
	took  time.Duration
}

type run struct {
	report
	t       *testing.T // the workers last as long as it does
	d       *rig.Deployment
	journal *journal
	orders  orders // for the next worker
	history History
	workers [3]workerProcess

	// These belong to the servers' faults.
	random *rand.Rand
	fault  string
	probe  *rig.Probe

	mu       sync.Mutex // guards faults
	starting sync.Mutex // held while a worker is replaced
}

type workerProcess struct {
	*rig.Child
	number uint16
}

// turns keeps the runs, each of a dozen processes, from starving one another.
var turns = make(chan struct{}, 3)

func (s scenario) run(t *testing.T, size size, seed uint64) report {
	t.Helper()
	turns <- struct{}{}
	defer func() { <-turns }()
	r := &run{
		t:       t,
		report:  report{answers: map[Answer]int{}, faults: map[string]int{}},
		d:       rig.Start(t, s.kind, append(s.options, rig.Tapped())...),
		history: History{Forgetful: s.forgetful, Killed: map[uint16]bool{}, WindowLimit: windowLimit, WindowPer: windowPer},
		random:  rand.New(rand.NewPCG(seed, 0)),
		orders: orders{
			Journal: filepath.Join(t.TempDir(), "journal"), Callers: size.callers, Think: size.think,
			MinReplicas: s.minReplicas, Sabotage: s.sabotage,
		},
	}
	journal, unmap, err := openJournal(r.orders.Journal)
	must.OK(t, err)
	t.Cleanup(func() { must.OK(t, unmap()) }) // the violations point into it
	r.journal = journal
	for i := range r.workers {
		r.workers[i] = r.startWorker(false)
	}

	var over atomic.Bool
	var schedules sync.WaitGroup
	schedules.Go(func() {
		t.Run("workers", func(t *testing.T) { r.strikeWorkers(t, rand.New(rand.NewPCG(seed, 1)), &over) })
	})
	survived := t.Run("servers", func(t *testing.T) { r.strikeServers(t, s.faults, size) })
	over.Store(true)
	schedules.Wait()
	if !survived {
		t.FailNow()
	}

	r.stopAndAudit(t)
	r.history.Calls = journal.calls[:journal.begun.Load()]
	for i := range r.history.Calls {
		r.answers[r.history.Calls[i].Answer]++
	}
	r.violations = Check(r.history)
	r.d.CheckExpiry(t)
	return r.report
}

func (r *run) strikeServers(t *testing.T, faults []serverFault, size size) {
	// One Client, which no fault restarts, measures every recovery.
	client, err := onceward.New(r.d.Client(t), onceward.Config{Prefix: r.d.Prefix, MinReplicas: r.orders.MinReplicas, Logger: slog.New(slog.DiscardHandler)})
	must.OK(t, err)
	defer client.Close()

	for round := 0; round < size.rounds || r.journal.begun.Load() < size.calls; round++ {
		for _, i := range r.random.Perm(len(faults)) {
			tag := "{" + strconv.Itoa(r.random.Int()) + "}" // it picks the shard
			r.probe = rig.StartProbe(t, func(ctx context.Context) error {
				_, err := client.First(ctx, onceward.Key{Scope: tag, ID: onceward.NewID()}, time.Minute)
				return err
			})
			r.awaitCalls(t)
			r.fault = faults[i].name
			faults[i].strike(r, t, r.d.Settle(t, tag))
			r.count(r.fault)
			r.d.Settle(t, tag)
			r.probe.Stop()
		}
	}
}

// strikeWorkers deals every fault at least once, and goes on until the servers' are over.
func (r *run) strikeWorkers(t *testing.T, random *rand.Rand, over *atomic.Bool) {
	for round := 0; round == 0 || !over.Load(); round++ {
		for _, i := range random.Perm(len(workerFaults)) {
			if round > 0 && over.Load() {
				return
			}
			workerFaults[i].strike(r, t, random.IntN(len(r.workers)), time.Duration(100+random.IntN(700))*time.Millisecond)
			r.count(workerFaults[i].name)
			time.Sleep(200 * time.Millisecond)
		}
	}
}

func (r *run) count(fault string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults[fault]++
}

func (r *run) between(fromMillis, toMillis int) time.Duration {
	return time.Duration(fromMillis+r.random.IntN(toMillis-fromMillis)) * time.Millisecond
}

// awaitCalls waits until the workers have begun some more calls, however slow the machine is.
func (r *run) awaitCalls(t *testing.T) {
	t.Helper()
	before := r.journal.begun.Load()
	rig.Eventually(t, "the workers make calls", func() bool { return r.journal.begun.Load() > before+500 })
}

func (r *run) awaitFailover(t *testing.T, shard rig.Shard) *rig.Server {
	t.Helper()
	successor, promoted := r.d.FailOver(t, shard)
	r.probe.AwaitSuccess(t)
	r.recoveries = append(r.recoveries, recovery{r.fault, time.Since(promoted)})
	return successor
}

func (r *run) startWorker(audit bool) workerProcess {
	r.orders.Worker++
	r.orders.Audit = audit
	orders, err := json.Marshal(r.orders)
	must.OK(r.t, err)
	return workerProcess{workerRole.Start(r.t, r.d, string(orders)), r.orders.Worker}
}

func (r *run) stopAndAudit(t *testing.T) {
	t.Helper()
	for _, w := range r.workers {
		w.Send(t, "stop")
	}
	for _, w := range r.workers {
		logStrayErrors(t, w.Wait(t))
	}
	auditor := r.startWorker(true)
	r.history.Auditor = auditor.number
	logStrayErrors(t, auditor.Wait(t))
}

// logStrayErrors logs the text of the errors that the journal knows only as Unexpected.
func logStrayErrors(t *testing.T, lines []string) {
	t.Helper()
	if len(lines) > 0 {
		t.Logf("%d unexpected errors; the first: %s", len(lines), lines[0])
	}
}
