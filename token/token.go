// Package token issues one-time tokens: a form gets one when it is shown, and
// can be submitted with it once.
//
// A token dedups a submit, not a cart. Two tabs on one cart hold two tokens, so
// where the order is what must not repeat, key [onceward.Do] by the order.
package token

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"iter"
	"strconv"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/check"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/lua"
	"github.com/onceward/onceward/observe"
)

var (
	// ErrInvalid means that the token is malformed, has expired, or is not this
	// owner's. Whoever presents another's token learns nothing, and does not spend it.
	ErrInvalid = errs.ErrTokenInvalid

	// ErrUsed means that the owner has spent the token.
	ErrUsed = errs.ErrTokenUsed

	// ErrTooMany means that the subject has had Config.MaxPerSubject tokens.
	ErrTooMany = errors.New("onceward: too many tokens have been issued to this subject; try again later")
)

// Config sets up a [Store]. The zero Config is the safe one.
type Config struct {
	// TTL is how long an unused token lives. Default 2 h. A used one is
	// remembered for the Client's retention.
	TTL time.Duration

	// MaxPerSubject is how many tokens one subject is issued in the TTL that
	// starts with its first. Default 10,000.
	MaxPerSubject int
}

// A Store issues and spends tokens.
type Store struct {
	client     *onceward.Client
	engine     *engine.Engine
	ttl, limit string
}

// New returns a Store on c. It does no I/O.
func New(c *onceward.Client, config Config) (*Store, error) {
	e := engine.Of(c)
	if e == nil {
		return nil, engine.ErrNoClient
	}
	if err := check.Default("token.Config.TTL", &config.TTL, 2*time.Hour); err != nil {
		return nil, err
	}
	if config.MaxPerSubject < 0 {
		return nil, errs.Invalid("token.Config.MaxPerSubject is negative")
	}
	return &Store{
		engine: e,
		client: c,
		ttl:    lua.Millis(config.TTL),
		limit:  strconv.Itoa(cmp.Or(config.MaxPerSubject, 10_000)),
	}, nil
}

// Client returns the Client that s was made on.
func (s *Store) Client() *onceward.Client { return s.client }

// Issue returns a new token for owner: 130 random bits, in capital letters and
// digits. Redis sees only its hash. An owner may hold several at once.
func (s *Store) Issue(ctx context.Context, owner Owner) (string, error) {
	ctx, current, err := s.engine.Begin(ctx, observe.TokenIssue)
	if err != nil {
		return "", err
	}
	defer current.End()

	token := rand.Text()[:tokenLen]
	key, err := owner.Key(token)
	if err != nil {
		return "", err
	}
	count := s.engine.Keys.Key(keys.TokenCount, key.Scope, "")
	op := runner.NewOp(lua.RecordIssue, count, s.name(key), s.ttl, s.limit)
	reply, err := s.engine.Runner.Do(ctx, op)
	if reply != "+" && op.MayHaveLanded() {
		s.engine.Runner.FinishLater(runner.NewOp(lua.RecordUnissue, count, s.name(key)), 0)
	}
	if current.Conclude(reply == "+", err) != nil {
		return "", err
	}
	if reply != "+" {
		return "", ErrTooMany
	}
	return token, nil
}

// Consume spends a token. It returns nil once, then [ErrUsed], and [ErrInvalid]
// for anything but owner's token. After any other error the token can be tried again.
func (s *Store) Consume(ctx context.Context, owner Owner, token string) error {
	ctx, current, err := s.engine.Begin(ctx, observe.TokenConsume)
	if err != nil {
		return err
	}
	defer current.End()

	var spent *record.Run
	key, err := owner.Key(token)
	if err == nil {
		request := record.Request{Key: s.name(key), Keep: s.client.Config().Retention, Existing: true, Consume: true}
		spent, _, err = record.Claim(ctx, s.engine.Runner, request)
	}
	if errors.Is(err, ErrInvalid) {
		current.Outcome = observe.Refused
	} else if current.Conclude(spent != nil, err) == nil && spent == nil {
		return ErrUsed
	}
	return err
}

// Do is [onceward.Do], keyed by a token: a double click gets the first answer.
// [onceward.NotDone] gives the token back, with the expiry that it had, for a
// corrected submit. A token spent by [Store.Consume] is [ErrUsed].
func Do[T any](ctx context.Context, s *Store, owner Owner, token string, fn func(context.Context) (T, error), options ...onceward.Option) (zero T, _ error) {
	if s == nil {
		return zero, errs.Invalid("the token Store is nil")
	}
	key, err := owner.Key(token)
	if err != nil {
		return zero, s.refuseDo(ctx, err)
	}
	return onceward.Do(ctx, s.client, ofToken(key), fn, options...)
}

// refuseDo tells the Observer of a Do that has no key to go on with.
func (s *Store) refuseDo(ctx context.Context, cause error) error {
	_, current, err := s.engine.Begin(ctx, observe.TokenDo)
	if err != nil {
		return err
	}
	defer current.End()
	if errors.Is(cause, ErrInvalid) {
		current.Outcome = observe.Refused
	}
	return cause
}

// Status is [onceward.Client.Status] for the [Owner.Key] of a token.
func (s *Store) Status(ctx context.Context, key onceward.Key) (onceward.Status, error) {
	return s.client.Status(ctx, ofToken(key))
}

// UnknownRuns is [onceward.Client.UnknownRuns] for the runs of [Do].
func (s *Store) UnknownRuns(ctx context.Context, progress func(records int)) iter.Seq2[onceward.UnknownRun, error] {
	return func(yield func(onceward.UnknownRun, error) bool) {
		for run, err := range s.client.SearchUnknown(ctx, onceward.Search{Kinds: []onceward.Kind{onceward.TokenKind}, Progress: progress}) {
			if run.Key.Kind = ""; !yield(run, err) {
				return
			}
		}
	}
}

// Resolve is [onceward.Client.Resolve] for the [Owner.Key] of a token. A run
// that did not happen gives the token back, unless it has expired.
func (s *Store) Resolve(ctx context.Context, key onceward.Key, resolution onceward.Resolution) error {
	return s.client.Resolve(ctx, ofToken(key), resolution)
}

func (s *Store) name(key onceward.Key) string {
	return s.engine.Keys.Key(keys.Token, key.Scope, key.ID)
}

func ofToken(key onceward.Key) onceward.Key {
	key.Kind = onceward.TokenKind
	return key
}
