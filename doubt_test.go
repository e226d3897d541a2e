package onceward_test

import (
	"context"
	"errors"
	"flag"
	"io"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
)

var finishedRecords = flag.Int("records", 5000, "among how many finished records the unknown runs are listed")

func search(t *testing.T, c *onceward.Client, search onceward.Search) (runs map[string]onceward.UnknownRun, read int) {
	t.Helper()
	runs, search.Progress = map[string]onceward.UnknownRun{}, func(records int) { read = records }
	for run, err := range c.SearchUnknown(t.Context(), search) {
		must.OK(t, err)
		runs[run.Key.ID] = run
	}
	return runs, read
}

func TestRunsInDoubtExplainThemselves(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		in := fixture.New(t, d, func(c *onceward.Config) { c.Instance, c.SettleDelay = "web-1", time.Millisecond })
		search(t, in.Client, onceward.Search{}) // today's scan is over, so only the journal can tell
		do := func(id string, fn func(context.Context) (string, error), options ...onceward.Option) {
			_, _ = onceward.Do(t.Context(), in.Client, onceward.Key{ID: id}, fn, append(options, onceward.WithNote("note of "+id))...)
		}
		do("error", fixture.Return("", errors.New("card secret timed out")))
		do("long", fixture.Return("", errors.New(strings.Repeat("é", 1<<20))))
		do("slow", func(ctx context.Context) (string, error) { <-ctx.Done(); return "", io.EOF }, onceward.WithLongestRun(100*time.Millisecond))
		func() {
			defer func() { fixture.Equal(t, "the panic", recover(), "bug") }()
			do("panic", func(context.Context) (string, error) { panic("bug") })
		}()
		dead := in.Begin(t.Context(), onceward.Key{ID: "dead"}, onceward.WithNote("note of dead"))
		defer dead.End("", nil)
		fixture.Lapse(t, d, onceward.Key{ID: "dead"})
		do("error", fixture.Never[string](t), onceward.WithReconcile(func(_ context.Context, run onceward.UnknownRun) (string, error) {
			fixture.Equal(t, "the hook's cause", run.Cause, "card secret timed out")
			return "", io.ErrNoProgress
		}))

		runs, _ := search(t, in.Client, onceward.Search{})
		for id, cause := range map[string]string{
			"error": "card secret timed out", "long": "é…", "slow": "longest run", "panic": "panic: bug", "dead": "the process died",
		} {
			if run := runs[id]; !strings.Contains(run.Cause, cause) || len(run.Cause) > 1100 || run.Note != "note of "+id || run.Instance != "web-1" {
				t.Errorf("%s: %+v", id, run)
			}
		}
		if log := in.Log(); strings.Count(log, "outcome is unknown") != 4 || strings.Contains(log, "secret") {
			t.Errorf("the log is:\n%s", log)
		}
	})
}

func TestListingReadsOnlyTheRunsInDoubt(t *testing.T) {
	for _, kind := range []rig.Kind{rig.Single, rig.Cluster} {
		d := rig.Shared(t, kind)
		in := fixture.On(t, d.Client(t), onceward.Config{Prefix: d.Prefix}, func(c *onceward.Config) { c.Observer = nil })
		search(t, in.Client, onceward.Search{})
		var calls errgroup.Group
		calls.SetLimit(256)
		for i := range *finishedRecords {
			calls.Go(func() error {
				var err error
				if i%(*finishedRecords/200) == 0 {
					err = io.EOF
				}
				_, _ = onceward.Do(t.Context(), in.Client, onceward.Key{ID: strconv.Itoa(i)}, fixture.Return(i, err))
				return nil
			})
		}
		_ = calls.Wait()
		must.OK(t, in.Shutdown(t.Context()))

		reader := fixture.New(t, d)
		must.OK(t, reader.Check(t.Context()))
		began := time.Now()
		runs, read := search(t, reader.Client, onceward.Search{})
		t.Logf("%s: %d runs among %d records in %v", kind, len(runs), *finishedRecords, time.Since(began))
		fixture.Equal(t, "runs found", len(runs), 200)
		if read > 2*200 { // a doubt that was sent again can have two entries
			t.Errorf("%d records were read", read)
		}
	}
}

func TestScanFindsARunOfFormat1AndSettledRunsLeaveTheJournal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, rdb := fixture.InBubble(t)
		in, names := fixture.On(t, rdb, onceward.Config{}), keys.Namer(keys.DefaultPrefix)
		search(t, in.Client, onceward.Search{})
		must.OK(t, m.Set(names.Key(keys.Run, "", "old"), "ow1u"+strings.Repeat("0", 92)))
		m.SetTTL(names.Key(keys.Run, "", "old"), 7*24*time.Hour)
		time.Sleep(25 * time.Hour)
		for range 2 { // by the daily scan, and then by the entry that it made
			runs, _ := search(t, in.Client, onceward.Search{})
			fixture.Equal(t, "the cause", runs["old"].Cause, "not recorded")
		}

		must.OK(t, in.Resolve(t.Context(), onceward.Key{ID: "old"}, onceward.HappenedWithoutResult()))
		in.WantRun(onceward.Key{ID: "new"}, "done")
		time.Sleep(2 * time.Minute)
		search(t, in.Client, onceward.Search{})
		fixture.Equal(t, "whether there is a journal", m.Exists(names.Journal(0)), false)
	})
}
