package flow_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/flow"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lua"
)

func TestMain(m *testing.M) { rig.Main(m) }

var key = onceward.Key{Scope: "ann", ID: "order/7"}

type body = func(ctx context.Context, cents int) (string, error)

func checkout(c *onceward.Client, fn body) *flow.Flow[int, string] {
	return must.Get(flow.New(c, flow.Config{Name: "checkout"}, fn))
}

// effects lists the steps that have acted.
type effects struct {
	mu   sync.Mutex
	done []string
}

// step acts, and ends with err.
func (e *effects) step(ctx context.Context, name string, err error, options ...onceward.Option) (string, error) {
	return flow.Step(ctx, name, func(context.Context) (string, error) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.done = append(e.done, name)
		return name + "d", err
	}, options...)
}

func (e *effects) want(t *testing.T, want string) {
	t.Helper()
	e.mu.Lock()
	defer e.mu.Unlock()
	fixture.Equal(t, "the effects", strings.Join(e.done, " "), want)
}

func awaitUnfinished(t *testing.T, c *onceward.Client, want int) {
	t.Helper()
	rig.Eventually(t, "the count of unfinished flows", func() bool {
		count, _, err := flow.Count(t.Context(), c)
		return err == nil && count == want
	})
}

func unknownRuns(t *testing.T, c *onceward.Client) (runs []onceward.UnknownRun) {
	t.Helper()
	for run, err := range c.UnknownRuns(t.Context(), nil) {
		must.OK(t, err)
		runs = append(runs, run)
	}
	return runs
}

func TestRetryGoesOnAfterTheLastFinishedStep(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		in, e := fixture.New(t, d), new(effects)
		stop := func() error { return io.EOF }
		f := checkout(in.Client, func(ctx context.Context, _ int) (string, error) {
			reserved, _ := e.step(ctx, "reserve", nil)
			if err := stop(); err != nil {
				return "", err
			}
			charged, err := e.step(ctx, "charge", nil)
			return reserved + " " + charged, err
		})
		err := fixture.Err(f.Run(t.Context(), key, 100))
		fixture.Is(t, err, flow.ErrUnfinished)
		fixture.Is(t, err, io.EOF)
		stop = func() error { return onceward.NotDone(io.EOF) } // too late to free the key
		fixture.Is(t, fixture.Err(f.Run(t.Context(), key, 100)), flow.ErrUnfinished)
		stop = func() error { panic("bug") }
		fixture.Is(t, fixture.Err(f.Run(t.Context(), key, 100)), flow.ErrUnfinished, "panic: bug")
		fixture.Is(t, fixture.Err(f.Run(t.Context(), key, 9900)), onceward.ErrMismatch)
		awaitUnfinished(t, in.Client, 1)
		fixture.Equal(t, "unknown runs", len(unknownRuns(t, in.Client)), 0)
		d.CheckExpiry(t)

		stop = func() error { return nil }
		for range 2 {
			fixture.Equal(t, "the answer", must.Get(f.Run(t.Context(), key, 100)), "reserved charged")
		}
		e.want(t, "reserve charge")
		awaitUnfinished(t, in.Client, 0)
	})
}

func TestNotDoneBeforeAnyStepFreesTheKey(t *testing.T) {
	in, e := fixture.New(t, rig.Shared(t, rig.Single)), new(effects)
	err := io.EOF
	f := checkout(in.Client, func(ctx context.Context, cents int) (string, error) {
		if cents < 0 {
			return "", err
		}
		return e.step(ctx, "charge", nil)
	})
	fixture.Is(t, fixture.Err(f.Run(t.Context(), key, -1)), flow.ErrUnfinished)
	err = onceward.NotDone(io.ErrClosedPipe)
	fixture.Equal(t, "the error", fixture.Err(f.Run(t.Context(), key, -1)), io.ErrClosedPipe)
	awaitUnfinished(t, in.Client, 0)
	fixture.Equal(t, "the corrected flow's answer", must.Get(f.Run(t.Context(), key, 100)), "charged")
}

func TestFinalIsStoredAndMayBeUndone(t *testing.T) {
	in, e := fixture.New(t, rig.Shared(t, rig.Single)), new(effects)
	f := checkout(in.Client, func(ctx context.Context, _ int) (string, error) {
		_, declined := e.step(ctx, "charge", onceward.Final("declined", nil))
		if _, err := e.step(ctx, "release", nil); err != nil {
			return "", err
		}
		return "", declined
	})
	for range 2 {
		fixture.Equal(t, "the code", onceward.AsFinal(fixture.Err(f.Run(t.Context(), key, 1))).Code, "declined")
	}
	e.want(t, "charge release")
}

func TestStepInDoubtHoldsItsFlowUpUntilItIsResolved(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		in, e := fixture.New(t, d), new(effects)
		careless := checkout(in.Client, func(ctx context.Context, _ int) (string, error) {
			_, _ = e.step(ctx, "charge", io.EOF)
			_, _ = e.step(ctx, "mail", nil)
			return "ok", nil
		})
		fixture.Is(t, fixture.Err(careless.Run(t.Context(), key, 1)), flow.ErrUnfinished, `step "charge"`)
		deployed := checkout(in.Client, func(context.Context, int) (string, error) { return "", onceward.Final("gone", nil) })
		fixture.Is(t, fixture.Err(deployed.Run(t.Context(), key, 1)), flow.ErrUnfinished, `"charge" is running or in doubt`)
		e.want(t, "charge")

		runs := unknownRuns(t, in.Client)
		fixture.Equal(t, "unknown runs", len(runs), 1)
		fixture.Equal(t, "the note and cause", runs[0].Note+": "+runs[0].Cause, "flow checkout, step charge: EOF")
		status := must.Get(flow.Inspect(t.Context(), in.Client, "checkout", key))
		fixture.Equal(t, "the step's key", status.Steps[0].Key, runs[0].Key)
		must.OK(t, in.Resolve(t.Context(), runs[0].Key, onceward.Happened("charged")))
		fixture.Equal(t, "the answer", must.Get(careless.Run(t.Context(), key, 1)), "ok")
		e.want(t, "charge mail")
	})
}

func TestStepThatWasResolvedWithAnUnreadableResultCanBeCorrected(t *testing.T) {
	in, e := fixture.New(t, rig.Shared(t, rig.Single)), new(effects)
	f := checkout(in.Client, func(ctx context.Context, _ int) (string, error) { return e.step(ctx, "charge", io.EOF) })
	fixture.Is(t, fixture.Err(f.Run(t.Context(), key, 1)), flow.ErrUnfinished)
	step := unknownRuns(t, in.Client)[0].Key
	for _, mistake := range []onceward.Resolution{onceward.HappenedWithoutResult(), onceward.Happened(7).Correcting()} {
		must.OK(t, in.Resolve(t.Context(), step, mistake))
		fixture.Is(t, fixture.Err(f.Run(t.Context(), key, 1)), flow.ErrUnfinished, "--correct")
	}
	fixture.Is(t, in.Resolve(t.Context(), step, onceward.Happened("charged")), onceward.ErrNotUnknown)
	fixture.Is(t, in.Resolve(t.Context(), step, onceward.DidNotHappen().Correcting()), onceward.ErrInvalidArgument, "never runs again")
	must.OK(t, in.Resolve(t.Context(), step, onceward.Happened("charged").Correcting()))
	fixture.Equal(t, "the answer", must.Get(f.Run(t.Context(), key, 1)), "charged")
	e.want(t, "charge")
}

func TestFlowDoesNotEndOverAStepThatWasNotStarted(t *testing.T) {
	in, e := fixture.New(t, rig.Shared(t, rig.Single)), new(effects)
	for second, cause := range map[string]string{"a": "two steps", "": "name is empty"} {
		f := checkout(in.Client, func(ctx context.Context, _ int) (string, error) {
			_, _ = e.step(ctx, "a", nil)
			_, _ = e.step(ctx, second, nil)
			return "ok", nil
		})
		fixture.Is(t, fixture.Err(f.Run(t.Context(), key, 1)), flow.ErrUnfinished, cause)
	}
	e.want(t, "a")
	fixture.Is(t, fixture.Err(e.step(t.Context(), "a", nil)), onceward.ErrInvalidArgument)
}

func TestFlowWaitsForStepsThatRunSideBySide(t *testing.T) {
	in, started, finish := fixture.New(t, rig.Shared(t, rig.Single)), make(chan bool), make(chan error)
	f := checkout(in.Client, func(ctx context.Context, _ int) (string, error) {
		go flow.Step(ctx, "slow", func(context.Context) (int, error) { //nolint:errcheck // The function's carelessness is the test.
			started <- true
			return 0, <-finish
		})
		<-started
		return flow.Step(ctx, "quick", fixture.Return("ok", nil))
	})
	run := fixture.Go(t, func() (string, error) { return f.Run(t.Context(), key, 1) })
	finish <- io.EOF
	fixture.Is(t, run.Err(), flow.ErrUnfinished)
}

func TestStepIDIsFixed(t *testing.T) {
	in := fixture.New(t, rig.Shared(t, rig.Single))
	var ids []string
	f := checkout(in.Client, func(ctx context.Context, _ int) (string, error) {
		return flow.Step(ctx, "charge", func(ctx context.Context) (string, error) {
			ids = append(ids, flow.StepID(ctx))
			return "", io.EOF
		}, onceward.WithRerun())
	})
	for _, id := range []string{key.ID, key.ID, "other"} {
		fixture.Is(t, fixture.Err(f.Run(t.Context(), onceward.Key{Scope: key.Scope, ID: id}, 100)), flow.ErrUnfinished)
	}
	if ids[0] != "d19cdc3fa288446c0440a592ee23e597" || ids[1] != ids[0] || ids[2] == ids[0] {
		t.Fatalf("the IDs are %q", ids)
	}
}

func TestStepsLastBeyondTheRunAroundTheirFlow(t *testing.T) {
	in, e := fixture.New(t, rig.Shared(t, rig.Single)), new(effects)
	f := checkout(in.Client, func(ctx context.Context, _ int) (string, error) {
		_, _ = e.step(ctx, "charge", nil, onceward.WithRetention(time.Second))
		return "", io.EOF
	})
	const month = 30 * 24 * time.Hour
	_, _ = onceward.Do(t.Context(), in.Client, key, func(ctx context.Context) (string, error) { return f.Run(ctx, key, 1) }, onceward.WithRetention(month))
	if status := must.Get(flow.Inspect(t.Context(), in.Client, "checkout", key)); status.Steps[0].TTL < month+time.Hour {
		t.Fatalf("the step is kept for %v", status.Steps[0].TTL)
	}
}

func TestRunAroundAnUnfinishedFlowStoresNoAnswer(t *testing.T) {
	in, failure := fixture.New(t, rig.Shared(t, rig.Single)), io.EOF
	f := checkout(in.Client, func(context.Context, int) (string, error) { return "receipt", failure })
	request := func() string {
		return must.Get(onceward.Do(t.Context(), in.Client, key, func(ctx context.Context) (string, error) {
			if receipt, err := f.Run(ctx, key, 1); err == nil {
				return receipt, nil
			}
			return "try later", nil
		}, onceward.WithRerun()))
	}
	fixture.Equal(t, "the first answer", request(), "try later")
	failure = nil
	fixture.Equal(t, "the retry's answer", request(), "receipt")
	in.WantReplay(key, "receipt")
}

func TestRunStoresItsAnswerOnceItsOwnRetryHasFinishedTheFlow(t *testing.T) {
	in, key, passes := fixture.New(t, rig.Shared(t, rig.Single)), onceward.Key{ID: "order"}, 0
	f := must.Get(flow.New(in.Client, flow.Config{Name: "twice"}, func(context.Context, int) (int, error) {
		if passes++; passes == 1 {
			return 0, io.EOF
		}
		return passes, nil
	}))
	must.Get(onceward.Do(t.Context(), in.Client, key, func(ctx context.Context) (int, error) {
		_, err := f.Run(ctx, key, 0)
		fixture.Is(t, err, flow.ErrUnfinished)
		return f.Run(ctx, key, 0)
	}, onceward.WithRerun()))
	in.WantState(key, onceward.Done)
}

func TestLostRepliesChangeNothing(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		in, e := fixture.New(t, d), new(effects)
		f := checkout(in.Client, func(ctx context.Context, _ int) (string, error) { return e.step(ctx, "charge", nil) })
		var traps []*rig.Trap
		for _, script := range []*lua.Script{lua.FlowOpen, lua.FlowNote, lua.FlowClose} {
			traps = append(traps, in.Relay.DropReply(fixture.Script(t, d, script)))
		}
		fixture.Equal(t, "the answer", must.Get(f.Run(t.Context(), key, 1)), "charged")
		for _, trap := range traps {
			trap.Wait(t)
		}
		e.want(t, "charge")
		awaitUnfinished(t, in.Client, 0)
	})
}

func TestAbandon(t *testing.T) {
	in := fixture.New(t, rig.Shared(t, rig.Single))
	abandon := func() error { return flow.Abandon(t.Context(), in.Client, "checkout", key) }
	f := checkout(in.Client, func(context.Context, int) (string, error) { return "", errors.New(abandon().Error()) })
	fixture.Is(t, abandon(), flow.ErrNotUnfinished)
	fixture.Is(t, fixture.Err(f.Run(t.Context(), key, 1)), flow.ErrUnfinished, "still running")
	for ref, err := range flow.Unfinished(t.Context(), in.Client) {
		must.OK(t, err)
		fixture.Equal(t, "the listed flow", ref.Name+ref.Key.String(), "checkout"+key.String())
	}
	must.OK(t, abandon())
	awaitUnfinished(t, in.Client, 0)
	fixture.Equal(t, "a retry's code", onceward.AsFinal(fixture.Err(f.Run(t.Context(), key, 1))).Code, flow.CodeAbandoned)
}

func TestBadSettingsAreNamed(t *testing.T) {
	c := fixture.New(t, rig.Shared(t, rig.Miniredis)).Client
	for cause, config := range map[string]flow.Config{
		"empty": {}, "slash": {Name: "a/b"}, "Keep": {Name: "a", Keep: -1}, "Concurrency": {Name: "a", Concurrency: -1},
		"Options": {Name: "a", Options: []onceward.Option{onceward.WithInput(1)}},
	} {
		fixture.Is(t, fixture.Err(flow.New(c, config, func(context.Context, int) (int, error) { return 0, nil })), onceward.ErrInvalidArgument, cause)
	}
	fixture.Is(t, fixture.Err(flow.New(c, flow.Config{Name: "a"}, func(context.Context, chan int) (int, error) { return 0, nil })), onceward.ErrInvalidArgument)
}

func TestPassDoesNotBranchOnAnAnswerThatIsNotStored(t *testing.T) {
	d := rig.Shared(t, rig.Single)
	in, e := fixture.New(t, d), new(effects)
	f := checkout(in.Client, func(ctx context.Context, _ int) (string, error) {
		step, hangUp := context.WithCancel(ctx)
		defer hangUp()
		trap := in.Relay.HoldRequest(fixture.Script(t, d, lua.RecordFinish))
		go func() { <-trap.Sprung(); hangUp() }()
		_, _ = e.step(step, "charge", onceward.Final("declined", nil), onceward.WithRerun())
		_, _ = e.step(ctx, "release", nil)
		return "declined", nil
	})
	fixture.Is(t, fixture.Err(f.Run(t.Context(), key, 1)), flow.ErrUnfinished, "not confirmed")
	e.want(t, "charge")
}

func TestPassThatHasLostItsLeaseStartsNoStep(t *testing.T) {
	in, e := fixture.New(t, rig.Shared(t, rig.Single)), new(effects)
	f := checkout(in.Client, func(ctx context.Context, _ int) (string, error) {
		<-ctx.Done()
		return e.step(context.WithoutCancel(ctx), "refund", nil)
	})
	fixture.Is(t, fixture.Err(f.Run(t.Context(), key, 1, onceward.WithLongestRun(100*time.Millisecond))), flow.ErrUnfinished)
	e.want(t, "")
}

func TestFlowEndsThoughOneThatItStartedIsUnfinished(t *testing.T) {
	in := fixture.New(t, rig.Shared(t, rig.Single))
	mail := must.Get(flow.New(in.Client, flow.Config{Name: "mail"}, func(context.Context, int) (int, error) { return 0, io.EOF }))
	f := checkout(in.Client, func(ctx context.Context, _ int) (string, error) {
		return flow.Step(ctx, "mail", func(ctx context.Context) (string, error) { return fixture.Err(mail.Run(ctx, key, 1)).Error(), nil })
	})
	must.Get(f.Run(t.Context(), key, 1))
	fixture.Is(t, fixture.Err(f.Run(t.Context(), key, 2)), onceward.ErrMismatch)
}

func TestFlowWhoseRecordIsLostCanBeAbandoned(t *testing.T) {
	d := rig.Shared(t, rig.Single)
	in := fixture.New(t, d)
	f := checkout(in.Client, func(context.Context, int) (string, error) { return "", io.EOF })
	fixture.Is(t, fixture.Err(f.Run(t.Context(), key, 1)), flow.ErrUnfinished)
	fixture.Equal(t, "records deleted", d.Client(t).Del(t.Context(), d.Prefix+"flow:3:ann:checkout/order/7").Val(), 1)
	must.OK(t, flow.Abandon(t.Context(), in.Client, "checkout", key))
	fixture.Equal(t, "a retry's code", onceward.AsFinal(fixture.Err(f.Run(t.Context(), key, 1))).Code, flow.CodeAbandoned)
}
