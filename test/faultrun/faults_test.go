//go:build linux

package faultrun

import (
	"strconv"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/testkit/rig"
)

// A serverFault strikes a settled shard, and leaves every server running.
type serverFault struct {
	name   string
	strike func(r *run, t *testing.T, shard rig.Shard)
}

var (
	killPrimary = serverFault{"kill a primary", func(r *run, t *testing.T, shard rig.Shard) {
		shard.Primary.Kill()
		r.d.Rejoin(t, shard.Primary, r.awaitFailover(t, shard))
	}}
	stallThenKill = serverFault{"stall replication, then kill the primary", func(r *run, t *testing.T, shard rig.Shard) {
		shard.Primary.Replication.Hang()
		time.Sleep(r.between(200, 1500))
		if r.orders.Sabotage != "" {
			r.awaitCalls(t) // however slow the machine, there must be something to lose
		}
		killPrimary.strike(r, t, shard)
	}}
	closeThenKill = serverFault{"close replication, then kill the primary", func(r *run, t *testing.T, shard rig.Shard) {
		shard.Primary.Replication.Refuse()
		time.Sleep(r.between(3500, 4500)) // without MinReplicas, the primary would be granting alone by now
		killPrimary.strike(r, t, shard)
	}}
	freezePrimary = serverFault{"pause a primary until it is replaced", func(r *run, t *testing.T, shard rig.Shard) {
		shard.Primary.Pause(t)
		r.awaitFailover(t, shard)
		shard.Primary.Resume(t) // it runs what it was sent meanwhile, and believes that it is the primary
	}}
	pausePrimary = serverFault{"pause a primary briefly", func(r *run, t *testing.T, shard rig.Shard) {
		shard.Primary.Pause(t)
		time.Sleep(r.between(50, 300))
		shard.Primary.Resume(t)
	}}
	stallReplication = serverFault{"stall replication", func(r *run, _ *testing.T, shard rig.Shard) {
		shard.Primary.Replication.Hang()
		time.Sleep(r.between(200, 1500))
		shard.Primary.Replication.Restore()
	}}
	flushScripts = serverFault{"flush the scripts", func(_ *run, t *testing.T, shard rig.Shard) {
		shard.Primary.Do(t, "script", "flush")
	}}
	fillMemory = serverFault{"fill the memory", func(r *run, t *testing.T, shard rig.Shard) {
		used, _ := strconv.Atoi(shard.Primary.Info("used_memory"))
		shard.Primary.Do(t, "config", "set", "maxmemory", used) // at the brim, some writes fit and others do not
		time.Sleep(r.between(100, 300))
		shard.Primary.Do(t, "config", "set", "maxmemory", 1)
		time.Sleep(r.between(100, 300))
		shard.Primary.Do(t, "config", "set", "maxmemory", 0)
	}}
	restartFromDisk = serverFault{"restart from the append-only file", func(_ *run, t *testing.T, shard rig.Shard) {
		shard.Primary.Restart(t)
	}}
	restartEmpty = serverFault{"restart empty", func(r *run, t *testing.T, shard rig.Shard) {
		shard.Primary.DeleteSnapshot(t)
		r.restartForgetful(t, shard)
	}}
	restartFromSnapshot = serverFault{"restart from an older snapshot", func(r *run, t *testing.T, shard rig.Shard) {
		shard.Primary.Do(t, "save")
		time.Sleep(r.between(200, 1500))
		r.restartForgetful(t, shard)
	}}
	resync = serverFault{"resync a replica", func(r *run, t *testing.T, shard rig.Shard) {
		replica := shard.Replicas[0]
		replica.Kill()
		replica.DeleteSnapshot(t)
		r.d.Rejoin(t, replica, shard.Primary)
	}}
	moveSlots = serverFault{"move slots", func(r *run, t *testing.T, shard rig.Shard) {
		to := shard.Primary
		for to == shard.Primary {
			to = r.d.Settle(t, strconv.Itoa(r.random.Int())).Primary
		}
		var moves []rig.Move
		for _, slot := range shard.Primary.Slots(t)[:100] {
			move := rig.BeginMove(t, slot, shard.Primary, to)
			move.Carry(t, 1)
			moves = append(moves, move)
		}
		time.Sleep(r.between(100, 500))
		for _, move := range moves {
			move.Finish(t)
		}
	}}
)

// A workerFault strikes one worker or its network, at any moment of the servers' faults.
type workerFault struct {
	name   string
	strike func(r *run, t *testing.T, worker int, lasting time.Duration)
}

var workerFaults = []workerFault{
	{"kill a worker", func(r *run, t *testing.T, worker int, _ time.Duration) {
		r.starting.Lock()
		defer r.starting.Unlock()
		r.workers[worker].Kill()
		logStrayErrors(t, r.workers[worker].Lines())
		r.history.Killed[r.workers[worker].number] = true
		r.workers[worker] = r.startWorker(false)
	}},
	{"pause a worker", func(r *run, t *testing.T, worker int, lasting time.Duration) {
		r.workers[worker].Pause(t)
		time.Sleep(lasting)
		r.workers[worker].Resume(t)
	}},
	{"pause a worker past its leases", func(r *run, t *testing.T, worker int, _ time.Duration) {
		r.workers[worker].Pause(t)
		time.Sleep(lease + time.Second)
		r.workers[worker].Resume(t)
	}},
	onNetwork("drop replies", "drop"),
	onNetwork("delay connections", "delay"),
	onNetwork("cut connections", "cut"),
	onNetwork("hang connections", "hang"),
	onNetwork("refuse connections", "refuse"),
}

func onNetwork(name, command string) workerFault {
	return workerFault{name, func(r *run, t *testing.T, worker int, lasting time.Duration) {
		r.workers[worker].Send(t, command)
		time.Sleep(lasting)
		r.workers[worker].Send(t, "restore")
	}}
}

// restartForgetful restarts a primary that has no append-only file. A new Client that
// got to it before any other would not be covered, so none starts until one has left word.
func (r *run) restartForgetful(t *testing.T, shard rig.Shard) {
	r.starting.Lock()
	defer r.starting.Unlock()
	for _, w := range r.workers {
		rig.Eventually(t, "each worker knows the server", func() bool { return r.journal.hasAnswerFor(w.number) })
	}
	shard.Primary.Restart(t)
	r.probe.AwaitSuccess(t)
	r.probe.AwaitSuccess(t)
	time.Sleep(lease) // until runs and locks are granted again
}
