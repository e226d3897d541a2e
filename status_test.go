package onceward_test

import (
	"io"
	"maps"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
)

func (suite) StatusFollowsARun(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d).ByOdds() // after a plain claim, two readings of Began can differ by a millisecond
	a.WantState(order, onceward.Absent)
	fixture.Equal(t, "keys that Status wrote", len(d.Keys(t)), 0)

	before := time.Now().Truncate(time.Millisecond)
	run := a.Begin(t.Context(), order)
	running := a.StatusOf(order)
	if running.State != onceward.Running || running.Began.Before(before) || running.Began.After(time.Now()) {
		t.Errorf("a run that began after %v has the status %+v", before, running)
	}

	fixture.Is(t, run.End("", io.EOF).Err(), io.EOF)
	unknown := a.StatusOf(order)
	if unknown.State != onceward.Unknown || !unknown.Began.Equal(running.Began) || unknown.TTL.Round(time.Hour) != 7*24*time.Hour {
		t.Errorf("a failed run has the status %+v", unknown)
	}

	a.WantRun(order, "receipt", onceward.WithRerun())
	done := a.StatusOf(order)
	if done.State != onceward.Done || string(done.Result) != `"receipt"` || done.Err != nil || done.TTL.Round(time.Hour) != 24*time.Hour {
		t.Errorf("a finished run has the status %+v", done)
	}
}

func (suite) StatusTellsOfTheGuard(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	a.WantFirst(order, true)
	fixture.Equal(t, "guarded", a.StatusOf(order).Guarded, true)
	a.WantState(order, onceward.Absent)
	must.OK(t, a.Forget(t.Context(), order))
	fixture.Equal(t, "guarded", a.StatusOf(order).Guarded, false)
}

func (suite) UnknownRunsListsFailedAndAbandonedRuns(t *testing.T, d *rig.Deployment) {
	a, k, want := fixture.New(t, d), numbered(5), map[onceward.Key]time.Time{}
	for _, key := range lookalikes {
		a.Fail(key)
		want[key] = a.StatusOf(key).Began
	}
	a.Begin(t.Context(), k[0])
	fixture.Lapse(t, d, k[0])
	want[k[0]] = a.StatusOf(k[0]).Began

	a.Begin(t.Context(), k[1])
	a.WantRun(k[2], "receipt")
	must.OK(t, d.Admin(t).Set(t.Context(), fixture.Name(d, keys.Run, k[3]), "theirs", time.Hour).Err())
	fixture.New(t, d, func(c *onceward.Config) { c.Prefix += "other:" }).Fail(k[4])

	got, listed, read := map[onceward.Key]time.Time{}, 0, 0
	for run, err := range a.UnknownRuns(t.Context(), func(records int) { read = records }) {
		must.OK(t, err)
		got[run.Key] = run.Began
		listed++
	}
	if !maps.Equal(got, want) || listed != len(want) || read < len(want)+3 {
		t.Errorf("%d runs were listed, and %d read:\n%.20q\nwant\n%.20q", listed, read, got, want)
	}

	for _, err := range a.UnknownRuns(t.Context(), nil) {
		must.OK(t, err)
		break // it would panic if it went on
	}
}

func (suite) UnknownRunsTakesThePrefixAsText(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d, func(c *onceward.Config) { c.Prefix += `[a]\?*` })
	a.Fail(order)
	listed := 0
	for run, err := range a.UnknownRuns(t.Context(), nil) {
		must.OK(t, err)
		fixture.Equal(t, "the key", run.Key, order)
		listed++
	}
	fixture.Equal(t, "runs", listed, 1)
}
