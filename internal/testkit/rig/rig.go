// Package rig starts Redis deployments for tests, and breaks them on purpose.
//
// A package's TestMain calls [Main]. A test then uses [Each] to run on several
// deployments, [Shared] for one of them, or [Start] for servers that it may
// kill, flush or reconfigure. A [Relay] loses, holds and delays traffic, and a
// [Role] runs part of a test in another process.
//
// The environment chooses what is tested:
//
//	ONCEWARD_REDIS_SERVER      the server binary; redis-server on PATH by default
//	ONCEWARD_TEST_DEPLOYMENTS  the kinds that Each uses, with commas between, or "all"
//	ONCEWARD_TEST_RESP         2 for RESP2 clients; RESP3 by default
//	ONCEWARD_TEST_STRICT       1 makes a missing server a failure instead of a skip
//	ONCEWARD_TEST_LOGS         1 makes a failed test show the logs of the servers that it started
package rig

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
)

// Patience bounds every wait in the rig. It is long because it only ends a
// test that has already failed, and a busy machine must not look like one.
const Patience = time.Minute

var shared struct {
	sync.Mutex
	running  map[Kind]*Deployment
	cleanups []func()
}

// Main runs a package's tests, stops the servers that they shared, runs the
// checks (for leaked goroutines, say) and exits. In a child process it plays
// the child's [Role] instead.
func Main(m *testing.M, checks ...func() error) {
	logging.Disable() // go-redis reports every cut connection on stderr
	if name := os.Getenv(roleVariable); name != "" {
		os.Exit(play(name))
	}
	shared.running = map[Kind]*Deployment{}
	code := m.Run()
	for _, cleanup := range slices.Backward(shared.cleanups) {
		cleanup()
	}
	for _, check := range checks {
		// A go-redis pool that has failed to dial sleeps for up to a second after it is closed.
		err := check()
		for deadline := time.Now().Add(10 * time.Second); err != nil && time.Now().Before(deadline); err = check() {
			time.Sleep(100 * time.Millisecond)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

// Kinds lists the deployments that [Each] runs on.
func Kinds() []Kind {
	switch names := os.Getenv("ONCEWARD_TEST_DEPLOYMENTS"); names {
	case "":
		return []Kind{Miniredis, Single, Cluster}
	case "all":
		return []Kind{Miniredis, Single, Sentinel, Cluster, ClusterWithReplicas, Secure}
	default:
		var kinds []Kind
		for name := range strings.SplitSeq(names, ",") {
			kinds = append(kinds, Kind(strings.TrimSpace(name)))
		}
		return kinds
	}
}

// Each runs test as a subtest on the [Shared] deployment of each of [Kinds].
func Each(t *testing.T, test func(t *testing.T, d *Deployment)) {
	t.Helper()
	for _, kind := range Kinds() {
		t.Run(string(kind), func(t *testing.T) { test(t, Shared(t, kind)) })
	}
}

// Shared returns a deployment whose servers the package's other tests use too,
// with a Prefix of its own. When the test ends, it fails if it left a key under
// that prefix without an expiry.
func Shared(t testing.TB, kind Kind) *Deployment {
	t.Helper()
	d := *sharedServers(t, kind)
	d.Prefix = newPrefix()
	t.Cleanup(func() { d.CheckExpiry(t) })
	return &d
}

func sharedServers(t testing.TB, kind Kind) *Deployment {
	t.Helper()
	if kind == Miniredis {
		return Start(t, kind) // it starts at once, and slows down with every key it holds
	}
	shared.Lock()
	defer shared.Unlock()
	if shared.running == nil {
		t.Fatal("rig: shared servers need a TestMain that calls rig.Main")
	}
	if shared.running[kind] == nil {
		shared.running[kind] = Start(untilMainEnds{t}, kind)
	}
	return shared.running[kind]
}

// untilMainEnds puts off a test's cleanups until the package's tests are over.
type untilMainEnds struct{ testing.TB }

func (untilMainEnds) Failed() bool     { return false }
func (untilMainEnds) Cleanup(f func()) { shared.cleanups = append(shared.cleanups, f) }

// Slow skips a test under -short. It is for those that wait seconds for a lease, a timeout or a failover.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("it takes seconds")
	}
}

// Missing skips a test because the named program is not installed. Under
// ONCEWARD_TEST_STRICT it fails the test instead.
func Missing(t testing.TB, program string) {
	t.Helper()
	if os.Getenv("ONCEWARD_TEST_STRICT") == "1" {
		t.Fatalf("%s is not installed", program)
	}
	t.Skipf("%s is not installed", program)
}

// Eventually waits until holds returns true, and fails the test after [Patience].
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
