// Package flow finishes work that has several effects, even after a crash, and lets each happen at most once.
//
// A flow is a function made of steps. Each [Step] is a call of [onceward.Do]. When the function is
// entered again, by a retry of [Flow.Run] or by [Flow.Recover], the steps that have finished give their
// stored answers, and it goes on from there. Each such entry is a pass.
//
// So a flow's effects belong in steps, and it may branch only on its input and on what steps have
// stored: a value or an [onceward.Final] error.
package flow

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/check"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/input"
	"github.com/onceward/onceward/internal/lease"
	"github.com/onceward/onceward/internal/option"
	"github.com/onceward/onceward/internal/result"
)

// ErrUnfinished means that a pass stopped short. The next [Flow.Run] or [Flow.Recover] goes on.
var ErrUnfinished = errors.New("onceward: the flow is unfinished; a retry or Recover will go on with it")

// The codes of the [onceward.FinalError] of a flow that did not end by itself.
const (
	CodeExpired   = "flow_expired"
	CodeAbandoned = "flow_abandoned"
)

const (
	// beyond is by how much a flow's deadline lies beyond those of the records around it.
	beyond = 24 * time.Hour

	// margin is how long records outlive the deadline, so that none expires under a pass that began in time.
	margin = time.Hour
)

// Config sets up a [Flow].
type Config struct {
	// Name keeps the flow's keys apart from those of other flows. It is required, and may hold no slash.
	Name string

	// Keep is how long after its first Run a flow may go on, and its answer is replayed. By default it is a day
	// more than an unknown outcome is kept, by the Client or by any run that the flow is called from.
	Keep time.Duration

	// Concurrency is how many flows Recover runs at once. As many again may be ones that have failed it before. Default 32.
	Concurrency int

	// Options apply to every pass: WithCodec, WithLongestRun or WithWait.
	Options []onceward.Option
}

// A Flow runs one function, once for each key. It is safe for concurrent use.
type Flow[In, Out any] struct {
	client *onceward.Client
	engine *engine.Engine
	config Config
	codec  result.Codec[In]
	fn     func(context.Context, In) (Out, error)
}

// New returns a Flow for fn. Its input is stored as JSON of up to 4 MiB. New does no I/O.
func New[In, Out any](c *onceward.Client, config Config, fn func(context.Context, In) (Out, error)) (*Flow[In, Out], error) {
	o, err := option.Apply(context.Background(), config.Options)
	switch {
	case err != nil:
		return nil, err
	case engine.Of(c) == nil:
		return nil, engine.ErrNoClient
	case fn == nil:
		return nil, errs.Invalid("the function is nil")
	case config.Concurrency < 0:
		return nil, errs.Invalid("flow.Config.Concurrency is negative")
	case o.Reconcile != nil || o.Replayed != nil || o.Retention != 0 || o.Input != (input.Input{}):
		return nil, errs.Invalid("flow.Config.Options may hold only WithCodec, WithLongestRun and WithWait")
	}
	config.Concurrency, config.Options = cmp.Or(config.Concurrency, 32), slices.Clone(config.Options)
	f := &Flow[In, Out]{client: c, engine: engine.Of(c), config: config, fn: fn}
	f.codec, err = result.CodecFor[In](nil)
	_, outErr := result.CodecFor[Out](o.Codec)
	if err := cmp.Or(checkName(config.Name), check.Duration("flow.Config.Keep", cmp.Or(config.Keep, beyond)), err, outErr); err != nil {
		return nil, err
	}
	return f, nil
}

func checkName(name string) error {
	if strings.Contains(name, "/") {
		return errs.Invalid("the flow's name holds a slash")
	}
	return check.Name("the flow's name", name)
}

// Run starts the flow for key, or goes on with it, or replays its answer. How the function ends decides which:
//
//	a value or a Final error     ends the flow, unless a step is running or in doubt
//	a NotDone error              frees the key, if no step has been reached
//	any other error, or a panic  ErrUnfinished
//
// Other input under the same key gets [onceward.ErrMismatch]. Its other errors are those of [onceward.Do],
// of whose options WithWait and WithReplayFlag apply.
//
// A run around it that has [onceward.WithRerun], as that of HTTP or gRPC middleware can, stores no answer
// while the flow has none. So a retry of the request comes back here.
func (f *Flow[In, Out]) Run(ctx context.Context, key onceward.Key, in In, options ...onceward.Option) (out Out, err error) {
	if err := check.Key(key.Scope, key.ID); err != nil {
		return out, err
	}
	p := f.newPass(ctx, key)
	if p.input, err = p.input.With(ctx, in); err != nil {
		return out, err
	}
	encoded, err := result.Value(f.codec, in)
	if err != nil {
		return out, errs.Invalid("the flow's input cannot be stored: %w", err)
	}
	p.storedInput = f.engine.Keyring.Seal(p.Ledger, encoded).String()

	out, err = f.run(ctx, p, in, options...)
	unfinished := errors.Is(err, ErrUnfinished) || errors.Is(err, onceward.ErrInProgress) || errors.Is(err, onceward.ErrUnavailable)
	if unfinished || err == nil || onceward.AsFinal(err) != nil {
		eachRunAround(ctx, func(run engine.RunHolder) { run.NoteFlow(p.Ledger, unfinished) })
	}
	return out, err
}

func (f *Flow[In, Out]) newPass(ctx context.Context, key onceward.Key) *pass {
	settings := f.client.Config()
	keep := max(settings.Retention, settings.KeepUnknown)
	eachRunAround(ctx, func(run engine.RunHolder) { keep = max(keep, run.Keep()) })
	return newPass(ledgerOf(f.client, f.config.Name, key), cmp.Or(f.config.Keep, keep+beyond))
}

// run makes a pass, if the flow's record can be claimed.
func (f *Flow[In, Out]) run(ctx context.Context, p *pass, in In, options ...onceward.Option) (Out, error) {
	out, err := onceward.Do(ctx, f.client, p.key, func(ctx context.Context) (out Out, _ error) {
		err := p.make(ctx, func(ctx context.Context) (err error) {
			out, err = f.fn(ctx, in)
			return err
		})
		return out, err
	}, slices.Concat(f.config.Options, options, []onceward.Option{p.claimOptions})...)
	if p.ended && !p.unsaved { // or else Recover will close it
		f.engine.Runner.FinishLater(p.closeOp(p.id), 0)
	}
	return out, cmp.Or(p.refusal, err)
}

func eachRunAround(ctx context.Context, visit func(engine.RunHolder)) {
	lease.Enclosing(ctx, func(run engine.RunHolder) bool {
		visit(run)
		return false
	})
}
