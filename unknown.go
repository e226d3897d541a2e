package onceward

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/record"
)

// An UnknownRun is a run that may or may not have had its effect.
type UnknownRun struct {
	Key   Key
	Began time.Time // of the first run with this key, on Redis's clock; zero if Redis may have forgotten it

	// Attempt names the try that is in doubt, for [Resolution.OfAttempt].
	Attempt string

	Cause    string // for people: the error's text or the panic, cut to 1 KiB, or that the process died
	Note     string // from [WithNote]
	Instance string // the Config.Instance that ran it
}

func unknownRun(e *engine.Engine, key Key, seen record.Seen) UnknownRun {
	about := seen.About(e.Keyring, key.record(e.Keys))
	return UnknownRun{Key: key, Began: seen.Began, Attempt: seen.Attempt, Cause: about.Cause, Note: about.Note, Instance: about.Instance}
}

// reported is run as a reconcile hook has it. A token's key is what token.Owner.Key returns, with no Kind.
func (run UnknownRun) reported() UnknownRun {
	if run.Key.Kind == TokenKind {
		run.Key.Kind = ""
	}
	return run
}

// UnknownRuns yields each run of [Do] and each step of a flow whose outcome is unknown, in no order.
// An error ends it.
//
// It reads a journal, and so takes time in proportion to the runs in doubt or under way. Once a day
// it also scans every key, for those that the journal lacks.
//
// If progress is not nil, it is told from time to time how many records have been read.
func (c *Client) UnknownRuns(ctx context.Context, progress func(records int)) iter.Seq2[UnknownRun, error] {
	return c.SearchUnknown(ctx, Search{Kinds: []Kind{"", StepKind}, Progress: progress})
}

// A Search says what [Client.SearchUnknown] looks for.
type Search struct {
	Kinds    []Kind // if empty, tokens' runs too
	Scan     bool   // scan every key, even if that has been done today
	Progress func(records int)
}

// SearchUnknown is [Client.UnknownRuns] with a choice of kinds and method.
func (c *Client) SearchUnknown(ctx context.Context, search Search) iter.Seq2[UnknownRun, error] {
	return func(yield func(UnknownRun, error) bool) {
		e := engine.Of(c)
		if e == nil {
			yield(UnknownRun{}, engine.ErrNoClient)
			return
		}
		s := record.Search{Runner: e.Runner, Names: e.Keys, Progress: search.Progress}
		s.Wanted = func(name string) bool {
			key, ok := keyOf(e.Keys, name)
			return ok && key.Kind != FlowKind
		}
		s.Found = func(name string, seen record.Seen) bool {
			key, _ := keyOf(e.Keys, name)
			return (len(search.Kinds) > 0 && !slices.Contains(search.Kinds, key.Kind)) || yield(unknownRun(e, key, seen), nil)
		}
		if err := s.Run(ctx, search.Scan); err != nil {
			yield(UnknownRun{}, err)
		}
	}
}
