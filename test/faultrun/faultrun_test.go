//go:build linux

package faultrun

import (
	"cmp"
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/testkit/rig"
)

var (
	soak     = flag.Bool("soak", false, "make the long run")
	seedFlag = flag.Uint64("seed", 0, "the schedule's seed; 0 picks one")
)

var (
	short = size{callers: 24, think: 30 * time.Millisecond, rounds: 1}
	long  = size{callers: 192, think: 10 * time.Millisecond, rounds: 4, calls: 2_000_000}
)

func TestMain(m *testing.M) { rig.Main(m) }

var scenarios = []scenario{
	{
		name: "sentinel", kind: rig.Sentinel,
		faults: []serverFault{stallThenKill, freezePrimary, resync, pausePrimary, stallReplication, flushScripts, fillMemory},
	},
	{
		name: "cluster", kind: rig.ClusterWithReplicas,
		faults: []serverFault{stallThenKill, freezePrimary, moveSlots, pausePrimary, stallReplication, flushScripts, fillMemory},
	},
	{
		name: "sentinel-min-replicas", kind: rig.Sentinel, options: []rig.Option{rig.Replicas(2)}, minReplicas: 1,
		faults: []serverFault{closeThenKill, killPrimary, resync},
	},
	{
		name: "cluster-min-replicas", kind: rig.ClusterWithReplicas, options: []rig.Option{rig.Replicas(2)}, minReplicas: 1,
		faults: []serverFault{closeThenKill, killPrimary, moveSlots},
	},
	{
		name: "append-only-file", kind: rig.Single, options: []rig.Option{rig.Args("--appendonly", "yes", "--appendfsync", "always")},
		faults: []serverFault{restartFromDisk, pausePrimary, flushScripts, fillMemory},
	},
	{name: "no-persistence", kind: rig.Single, forgetful: true, faults: []serverFault{restartEmpty, restartFromSnapshot, pausePrimary}},
}

func pickSeed(t *testing.T) uint64 {
	t.Helper()
	seed := cmp.Or(*seedFlag, rand.Uint64N(1e9))
	t.Logf("seed %d", seed)
	return seed
}

func TestFaultRun(t *testing.T) {
	t.Parallel()
	seed, size := pickSeed(t), short
	if *soak {
		size = long
	}
	reports := make([]report, len(scenarios))
	t.Cleanup(func() { logTotals(t, reports) })
	for i, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			if !*soak {
				t.Parallel()
			}
			r := s.run(t, size, seed+uint64(i))
			reports[i] = r
			r.log(t)
			for _, v := range r.violations[:min(len(r.violations), 5)] {
				t.Error(v)
			}
			for _, answer := range []Answer{Granted, Refused, Replayed} {
				if r.answers[answer] == 0 {
					t.Errorf("no call was %v, so the run shows nothing", answer)
				}
			}
		})
	}
}

func TestFaultRunCatchesPlainSetNX(t *testing.T) {
	t.Parallel()
	wantFindings(t, plainSetNX, finding{Guard, SecondEffect}, finding{Guard, FalseRepeat})
}

func TestFaultRunCatchesOncewardWithoutItsReplicaWait(t *testing.T) {
	t.Parallel()
	wantFindings(t, noReplicaWait, finding{Guard, SecondEffect}, finding{Do, SecondEffect})
}

type finding struct {
	tool   Tool
	breach Breach
}

func wantFindings(t *testing.T, how sabotage, wanted ...finding) {
	t.Helper()
	s := scenario{kind: rig.Sentinel, sabotage: how, faults: []serverFault{stallThenKill}}
	found := map[finding]int{}
	for _, v := range s.run(t, short, pickSeed(t)).violations {
		found[finding{v.Calls[0].Tool, v.Breach}]++
	}
	for f, keys := range found {
		t.Logf("%v: %s, on %d keys", f.tool, f.breach, keys)
	}
	for _, want := range wanted {
		if found[want] == 0 {
			t.Errorf("%v: the run missed %s", want.tool, want.breach)
		}
	}
}

func (r report) log(t *testing.T) {
	t.Helper()
	for _, answer := range slices.Sorted(maps.Keys(r.answers)) {
		t.Logf("%9d calls %v", r.answers[answer], answer)
	}
	for _, fault := range slices.Sorted(maps.Keys(r.faults)) {
		t.Logf("%9d times: %s", r.faults[fault], fault)
	}
	for _, recovery := range r.recoveries {
		t.Logf("%9v from promotion to service: %s", recovery.took.Round(time.Millisecond), recovery.fault)
	}
}

func logTotals(t *testing.T, reports []report) {
	t.Helper()
	var calls, faults, violations int
	var recoveries []time.Duration
	for _, r := range reports {
		for _, n := range r.answers {
			calls += n
		}
		for _, n := range r.faults {
			faults += n
		}
		for _, recovery := range r.recoveries {
			recoveries = append(recoveries, recovery.took.Round(time.Millisecond))
		}
		violations += len(r.violations)
	}
	t.Logf("%d calls, %d faults, %d of them failovers; %d violations", calls, faults, len(recoveries), violations)
	if slices.Sort(recoveries); len(recoveries) > 0 {
		t.Logf("from promotion to service: median %v, longest %v", recoveries[len(recoveries)/2], slices.Max(recoveries))
		// The short run shares its machine with other tests.
		if *soak && slices.Max(recoveries) > 2*time.Second {
			t.Error("service did not always return within 2 s")
		}
	}
}
