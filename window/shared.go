package window

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"hash"
	"strconv"
	"sync"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/attemptid"
	"github.com/onceward/onceward/internal/check"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/lua"
	"github.com/onceward/onceward/observe"
)

// New returns a Window that every instance on c's Redis shares. It does no I/O.
func New(c *onceward.Client, config Config) (*Window, error) {
	e := engine.Of(c)
	if e == nil {
		return nil, engine.ErrNoClient
	}
	if err := cmp.Or(check.Name("window.Config.Name", config.Name), config.check()); err != nil {
		return nil, err
	}

	s := &shared{
		engine:   e,
		name:     config.Name,
		span:     config.Per,
		limit:    strconv.Itoa(config.Limit),
		per:      strconv.FormatInt((config.Per + time.Microsecond - 1).Microseconds(), 10),
		debounce: "0",
	}
	if config.Debounce {
		s.debounce = "1"
	}
	secret := bytes.Clone(config.Secret)
	s.hashers.New = func() any { return &hasher{mac: hmac.New(sha256.New, secret)} }
	return &Window{client: c, counter: s}, nil
}

// shared counts in Redis.
type shared struct {
	engine  *engine.Engine
	name    string
	span    time.Duration
	hashers sync.Pool

	limit, per, debounce string // as the scripts take them
}

type hasher struct {
	mac    hash.Hash
	buffer []byte
}

// key names a subject's window by the first 18 bytes of its HMAC-SHA-256.
func (s *shared) key(subject string) string {
	h := s.hashers.Get().(*hasher)
	defer s.hashers.Put(h)

	h.buffer = append(h.buffer[:0], subject...)
	h.mac.Reset()
	h.mac.Write(h.buffer)
	h.buffer = h.mac.Sum(h.buffer[:0])

	var id [24]byte
	base64.RawURLEncoding.Encode(id[:], h.buffer[:18])
	return s.engine.Keys.Key(keys.Window, s.name, string(id[:]))
}

func (s *shared) allow(ctx context.Context, subject string) (Decision, error) {
	ctx, current, err := s.engine.Begin(ctx, observe.WindowAllow)
	if err != nil {
		return Decision{}, err
	}
	defer current.End()

	id := attemptid.New()
	key, attempt := s.key(subject), string(id[:])
	op := runner.NewOp(lua.WindowAllow, key, attempt, s.limit, s.per, s.debounce)

	var decision Decision
	reply, err := s.engine.Runner.Do(ctx, op)
	if err == nil {
		decision, err = parseDecision(reply)
	}
	if op.MayHaveLanded() {
		if decision.Allowed {
			attempt += "+" // it stays counted, and only a late copy is stopped by the tombstone
		}
		s.undo(key, attempt)
	}
	return decision, current.Conclude(decision.Allowed, err)
}

func parseDecision(reply string) (Decision, error) {
	n, err := strconv.ParseInt(reply[1:], 10, 64)
	switch {
	case err != nil:
		return Decision{}, onceward.ErrForeignValue
	case reply[0] == '+':
		return Decision{Allowed: true, Remaining: int(n)}, nil
	}
	return Decision{RetryAfter: time.Duration(n) * time.Microsecond}, nil
}

func (s *shared) reset(ctx context.Context, subject string) error {
	ctx, current, err := s.engine.Begin(ctx, observe.WindowReset)
	if err != nil {
		return err
	}
	defer current.End()

	id := attemptid.New()
	key, attempt := s.key(subject), string(id[:])
	op := runner.NewOp(lua.WindowReset, key, attempt, s.per)
	if _, err = s.engine.Runner.Do(ctx, op); err != nil && op.MayHaveLanded() {
		s.undo(key, attempt) // or it could land later, and wipe what came since
	}
	return current.Conclude(true, err)
}

func (s *shared) undo(key, attempt string) {
	s.engine.Runner.FinishLater(runner.NewOp(lua.WindowUndo, key, attempt, s.per), s.span)
}
