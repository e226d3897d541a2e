package oncecron_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/jonboulle/clockwork"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/contrib/oncecron"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/lock"
)

type skewedClock struct {
	clockwork.Clock
	ahead time.Duration
}

func (c skewedClock) Now() time.Time                  { return time.Now().Add(c.ahead) }
func (c skewedClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }
func (c skewedClock) Until(t time.Time) time.Duration { return t.Sub(c.Now()) }

func TestThreeInstancesWithSkewedClocksRunAJobOnceATick(t *testing.T) {
	for name, coordinate := range map[string]func(*testing.T, *onceward.Client) gocron.SchedulerOption{
		"locker": func(_ *testing.T, c *onceward.Client) gocron.SchedulerOption {
			return gocron.WithDistributedLocker(must.Get(oncecron.NewLocker(c, lock.Config{})))
		},
		"elector": func(t *testing.T, c *onceward.Client) gocron.SchedulerOption {
			elector := oncecron.NewElector(must.Get(lock.New(c, lock.Config{})), "cron")
			go elector.Campaign(t.Context()) //nolint:errcheck // It ends with the test.
			return gocron.WithDistributedElector(elector)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			_, rdb := fixture.InBubble(t)
			var runs atomic.Int32
			for i := range 3 {
				clock := skewedClock{clockwork.NewRealClock(), time.Duration(i) * 200 * time.Millisecond}
				s := must.Get(gocron.NewScheduler(gocron.WithClock(clock), coordinate(t, fixture.On(t, rdb, onceward.Config{}).Client)))
				must.Get(s.NewJob(gocron.CronJob("* * * * *", false), gocron.NewTask(func() { runs.Add(1) }), gocron.WithName("report")))
				s.Start()
				t.Cleanup(func() { must.OK(t, s.Shutdown()) })
			}
			time.Sleep(10*time.Minute + 30*time.Second)
			fixture.Equal(t, "runs under the "+name, runs.Load(), 10)
		})
	}
}
