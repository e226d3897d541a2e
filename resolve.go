package onceward

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/option"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/result"
	"github.com/onceward/onceward/observe"
)

// Why [Client.Resolve] changed nothing.
var (
	// ErrNotUnknown means that the key is absent, running or done.
	ErrNotUnknown = errs.ErrNotUnknown

	// ErrLaterAttempt means that the attempt in doubt is not the one that the
	// resolution names, or that [DidNotHappen] names none and there have been several.
	ErrLaterAttempt = errs.ErrLaterAttempt
)

// A Resolution is what an unknown run turned out to have done.
type Resolution struct {
	decided   bool
	corrects  bool
	kind      byte // of its outcome; zero if it did not happen
	body      string
	attempt   string
	retention time.Duration
	err       error
}

func (r Resolution) with(outcome result.Outcome) Resolution {
	r.kind, r.body = outcome.Kind, string(outcome.Body)
	return r
}

// Happened says that the run had its effect, and that retries are to get value.
// Of the options, [WithCodec] and [WithRetention] apply.
func Happened[T any](value T, options ...Option) Resolution {
	o, err := option.Apply(context.Background(), options)
	if err != nil {
		return Resolution{err: err}
	}
	codec, err := result.CodecFor[T](o.Codec)
	if err != nil {
		return Resolution{err: err}
	}
	outcome, err := result.Value(codec, value)
	if err != nil {
		return Resolution{err: errs.Invalid("%w", err)}
	}
	return Resolution{decided: true, retention: o.Retention}.with(outcome)
}

// HappenedWithoutResult says that the run had its effect, and that retries are
// to get [ErrResultLost].
func HappenedWithoutResult() Resolution {
	return Resolution{decided: true}.with(result.Lost("the run was resolved without one"))
}

// Failed says that the run was refused for good, and that retries are to get
// this [*FinalError].
func Failed(code, message string) Resolution {
	return Resolution{decided: true}.with((&result.Final{Code: code, Message: message}).Outcome())
}

// DidNotHappen says that the run had no effect, so that a retry runs again. If the
// key has been in doubt more than once, it needs [Resolution.OfAttempt].
func DidNotHappen() Resolution { return Resolution{decided: true} }

// OfAttempt names the attempt that was looked into, as [UnknownRun] or [Status] gave
// it. If the key has been tried again since, Resolve returns [ErrLaterAttempt].
func (r Resolution) OfAttempt(attempt string) Resolution {
	r.attempt = attempt
	return r
}

// Correcting lets r replace the answer of a key that is done: one that was resolved wrongly, or whose
// result is lost. The key stays done, so r may not be [DidNotHappen].
func (r Resolution) Correcting() Resolution {
	if r.corrects = true; r.kind == 0 && r.err == nil {
		r.err = errs.Invalid("only an answer can be a correction: a key that is done never runs again")
	}
	return r
}

// Resolve settles an unknown outcome. If the run is merely slow, it can no longer
// store its own result. After [ErrUnavailable], [Client.Status] tells whether
// the resolution was stored.
func (c *Client) Resolve(ctx context.Context, key Key, resolution Resolution) error {
	e := engine.Of(c)
	ctx, current, err := e.Begin(ctx, observe.Resolve)
	if err != nil {
		return err
	}
	defer current.End()
	if err := cmp.Or(key.check(), resolution.err); err != nil {
		return err
	}
	if !resolution.decided {
		return errs.Invalid("the Resolution is empty; use Happened, Failed or DidNotHappen")
	}

	name, outcome := key.record(e.Keys), ""
	if resolution.kind != 0 {
		outcome = e.Keyring.Seal(name, result.Outcome{Kind: resolution.kind, Body: []byte(resolution.body)}).String()
	}
	err = record.Resolve(ctx, e.Runner, name, record.Resolution{
		Outcome: outcome, Examined: resolution.attempt, Retention: cmp.Or(resolution.retention, c.config.Retention), Corrects: resolution.corrects,
	})
	if err = current.Conclude(true, err); errors.Is(err, ErrNotUnknown) || errors.Is(err, ErrLaterAttempt) {
		current.Outcome = observe.Refused
	}
	return err
}
