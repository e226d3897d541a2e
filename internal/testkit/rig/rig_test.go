package rig_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
)

func TestMain(m *testing.M) { rig.Main(m, func() error { return goleak.Find() }) }

// onEveryKind is rig.Each for all kinds, whatever the environment says.
func onEveryKind(t *testing.T, test func(t *testing.T, d *rig.Deployment)) {
	t.Helper()
	for _, kind := range []rig.Kind{rig.Miniredis, rig.Single, rig.Replicated, rig.Sentinel, rig.Cluster, rig.ClusterWithReplicas, rig.Secure} {
		t.Run(string(kind), func(t *testing.T) { test(t, rig.Shared(t, kind)) })
	}
}

// errorCounter stands in for a test that is expected to fail.
type errorCounter struct {
	testing.TB
	errors int
}

func (e *errorCounter) Errorf(string, ...any) { e.errors++ }

func TestCheckExpiryFindsAKeyOnAnyNode(t *testing.T) {
	onEveryKind(t, func(t *testing.T, d *rig.Deployment) {
		rdb := d.Admin(t)
		var keys []string
		for i := range 9 {
			key := d.Prefix + strconv.Itoa(i)
			keys = append(keys, key)
			must.OK(t, rdb.Set(t.Context(), key, 1, 0).Err())
			counter := &errorCounter{TB: t}
			if d.CheckExpiry(counter); counter.errors != 1 {
				t.Errorf("key %d has no expiry, and was not reported", i)
			}
			must.OK(t, rdb.Expire(t.Context(), key, time.Hour).Err())
		}
		if got := d.Keys(t); !slices.Equal(got, keys) {
			t.Errorf("Keys = %q, want %q", got, keys)
		}
	})
}

func TestSecureUserIsLimited(t *testing.T) {
	d := rig.Shared(t, rig.Secure)
	rdb := d.Client(t)
	for _, command := range [][]any{{"flushall"}, {"config", "get", "maxmemory"}, {"get", "another-service:key"}} {
		if err := rdb.Do(t.Context(), command...).Err(); !redis.IsPermissionError(err) {
			t.Errorf("%v: got %v, want NOPERM", command, err)
		}
	}
}

func TestManualGivesTheACLThatIsTested(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/operations.md")
	must.OK(t, err)
	words := strings.Fields(strings.ReplaceAll(string(manual), "\\\n", " "))
	if !strings.Contains(strings.ReplaceAll(strings.Join(words, " "), "'", ""), rig.ACL) {
		t.Errorf("docs/operations.md does not give %q", rig.ACL)
	}
}

var counter = rig.NewRole("counter", func(d *rig.Deployment, args []string) error {
	rdb := d.NewClient()
	defer rdb.Close()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan() && lines.Text() != "stop"; {
		n, err := rdb.Incr(context.Background(), d.Prefix+args[0]).Result()
		if err != nil {
			return err
		}
		fmt.Println(n)
	}
	return nil
})

func TestChildReachesTheDeployment(t *testing.T) {
	onEveryKind(t, func(t *testing.T, d *rig.Deployment) {
		must.OK(t, d.Admin(t).Set(t.Context(), d.Prefix+"n", 41, time.Hour).Err())
		child := counter.Start(t, d, "n")
		child.Send(t, "add\nstop")
		if got := child.Wait(t); !slices.Equal(got, []string{"42"}) {
			t.Errorf("the child printed %q", got)
		}
	})
}

func TestPausedChildWorksOnlyOnceResumed(t *testing.T) {
	d := rig.Start(t, rig.Miniredis)
	child := counter.Start(t, d, "n")
	child.Send(t, "add")
	child.Line(t)
	child.Pause(t)
	child.Send(t, "add")
	time.Sleep(100 * time.Millisecond)
	must.OK(t, d.Mini.Set(d.Prefix+"n", "10"))
	child.Resume(t)
	if got := child.Line(t); got != "11" {
		t.Errorf("the child counted %s, want 11", got)
	}
}

func TestServerRestartsFromItsFiles(t *testing.T) {
	s := rig.Start(t, rig.Single, rig.Args("--appendonly", "yes", "--appendfsync", "always")).Servers[0]
	s.Do(t, "set", "k", "v")
	before := s.Info("run_id")
	s.Restart(t)
	if s.Info("run_id") == before || s.Do(t, "get", "k").Val() != "v" {
		t.Error("want a new process with the old key")
	}
}
