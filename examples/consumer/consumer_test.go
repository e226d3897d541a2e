package main

import (
	"bufio"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func Example() {
	if err := run(context.Background(), "", os.Stdout); err != nil {
		fmt.Println(err)
	}
	// Output: paid 100 of 100 payable, 0 of them twice; parked 6 entries
}

func TestDemoOnRealRedisLeavesNothingForGood(t *testing.T) {
	d := rig.Start(t, rig.Single)
	var out strings.Builder
	if err := run(t.Context(), "redis://"+d.Addrs[0], &out); err != nil {
		t.Fatal(err, out.String())
	}
	d.Prefix = "" // every key
	d.CheckExpiry(t)
}

// A stallingBank stops at one point of each payment, says so, and goes on when told.
type stallingBank struct {
	ledger
	at   string
	goOn <-chan struct{}
}

func (b stallingBank) pay(ctx context.Context, p payment) error {
	b.stall("before")
	defer b.stall("after")
	return b.ledger.pay(ctx, p)
}

func (b stallingBank) stall(point string) {
	if point == b.at {
		fmt.Println("stalled")
		<-b.goOn
	}
}

// The arguments are where the bank stalls and the lease. A line of input is a SIGTERM.
var workerRole = rig.NewRole("worker", func(d *rig.Deployment, args []string) error {
	lease, _ := time.ParseDuration(args[1])
	rdb := d.NewClient()
	once, err := onceward.New(rdb, onceward.Config{Prefix: d.Prefix, Lease: lease, SettleDelay: 100 * time.Millisecond})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		bufio.NewScanner(os.Stdin).Scan()
		stop()
	}()

	q := queue{rdb, "test"}
	worker{
		name: strconv.Itoa(os.Getpid()), queue: q, once: once, log: slog.Default(),
		bank:           stallingBank{ledger{q}, args[0], ctx.Done()},
		redeliverAfter: 200 * time.Millisecond, maxFailures: 5,
	}.run(ctx)
	return once.Shutdown(context.Background())
})

// A patient lease never ends during a test, so no run can be settled by reconciling.
const shortLease, patientLease = "2s", "10m"

func newQueue(t *testing.T, kind rig.Kind) (*rig.Deployment, queue) {
	t.Parallel()
	d := rig.Start(t, kind)
	return d, queue{d.Client(t), "test"}
}

func wantSettled(t *testing.T, q queue, want tally) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	if got, err := awaitSettled(ctx, ledger{q}); err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestKilledWorkersPaymentsAreMadeOnce(t *testing.T) {
	for _, kind := range []rig.Kind{rig.Single, rig.Cluster} {
		t.Run(string(kind), func(t *testing.T) {
			d, q := newQueue(t, kind)
			want, err := publishSamples(t.Context(), q)
			must.OK(t, err)

			// Each dies in a plain payment, since those are published first.
			for _, point := range []string{"before", "after"} {
				doomed := workerRole.Start(t, d, point, shortLease)
				doomed.Line(t)
				doomed.Kill()
			}
			if paid := q.rdb.HLen(t.Context(), ledger{q}.payments()).Val(); paid != 1 {
				t.Fatalf("the killed workers made %d payments, want 1", paid)
			}

			workerRole.Start(t, d, "nowhere", patientLease)
			workerRole.Start(t, d, "nowhere", patientLease)
			wantSettled(t, q, want)
		})
	}
}

func TestRollingRestartLeavesNoPaymentInDoubt(t *testing.T) {
	d, q := newQueue(t, rig.Single)
	want, err := publishSamples(t.Context(), q)
	must.OK(t, err)

	old := []*rig.Child{workerRole.Start(t, d, "before", patientLease), workerRole.Start(t, d, "after", patientLease)}
	for _, w := range old {
		w.Line(t)
	}
	for _, w := range old {
		workerRole.Start(t, d, "nowhere", patientLease)
		w.Send(t, "stop")
		w.Wait(t)
	}
	wantSettled(t, q, want)
}

func TestEntriesThatCanNeverBePaidAreParkedWithTheirCause(t *testing.T) {
	d, q := newQueue(t, rig.Single)
	must.OK(t, q.create(t.Context()))
	causes := map[string]string{}
	for _, entry := range []struct{ id, cents, cause string }{
		{"plain-1", "1", ""}, {"plain-1", "2", "different input"}, {"plain-2", "lots", "malformed"}, {"", "1", "ID is empty"},
	} {
		added := q.rdb.XAdd(t.Context(), &redis.XAddArgs{Stream: q.stream(), Values: []string{"id", entry.id, "cents", entry.cents}})
		causes[added.Val()] = entry.cause
	}

	workerRole.Start(t, d, "nowhere", patientLease)
	wantSettled(t, q, tally{paid: 1, parked: 3})
	for id, cause := range causes {
		if got := q.rdb.HGet(t.Context(), q.parked(), id).Val(); !strings.Contains(got, cause) {
			t.Errorf("an entry was parked for %q, want %q", got, cause)
		}
	}
}
