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
	"strings"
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
	rates, err := config.rates()
	if err := cmp.Or(check.Name("window.Config.Name", config.Name), err); err != nil {
		return nil, err
	}

	s := &shared{engine: e, name: config.Name, rates: rates, pause: micros(config.pause())}
	for _, rate := range rates {
		s.per = micros(rate.Per)
		s.limits += strconv.Itoa(rate.Limit) + " " + s.per + " "
	}
	secret := bytes.Clone(config.Secret)
	s.hashers.New = func() any { return &hasher{mac: hmac.New(sha256.New, secret)} }
	return &Window{client: c, rates: rates, counter: s}, nil
}

func micros(d time.Duration) string {
	return strconv.FormatInt((d + time.Microsecond - 1).Microseconds(), 10)
}

// shared counts in Redis.
type shared struct {
	engine  *engine.Engine
	name    string
	rates   []Rate
	hashers sync.Pool

	limits, per, pause string // as the scripts take them; per is the longest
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

func (s *shared) decide(ctx context.Context, subject string, weight int, peek bool) (Decision, error) {
	id := attemptid.New()
	operation, script, attempt := observe.WindowAllow, lua.WindowAllow, string(id[:])
	if peek {
		operation, script, attempt = observe.WindowPeek, lua.WindowPeek, ""
	}
	ctx, current, err := s.engine.Begin(ctx, operation)
	if err != nil {
		return Decision{}, err
	}
	defer current.End()

	key := s.key(subject)
	op := runner.NewOp(script, key, attempt, s.limits, s.pause, strconv.Itoa(weight))
	var decision Decision
	reply, err := s.engine.Runner.Do(ctx, op)
	if err == nil {
		decision, err = s.parseDecision(reply)
	}
	if op.MayHaveLanded() && !peek {
		if decision.Allowed {
			attempt, weight = attempt+"+", 1 // it stays counted, and only a late copy is stopped by the tombstone
		}
		s.undo(key, attempt, weight)
	}
	return decision, current.Conclude(decision.Allowed, err)
}

func (s *shared) parseDecision(reply string) (Decision, error) {
	numbers := [4]int64{0, 1, 0, -1} // for those that lua/window_allow.lua leaves off
	for i, rest := 0, reply[1:]; i < len(numbers) && rest != ""; i++ {
		var digits string
		digits, rest, _ = strings.Cut(rest, " ")
		numbers[i], _ = strconv.ParseInt(digits, 10, 64) // the script has written them
	}
	if numbers[1] < 1 || int(numbers[1]) > len(s.rates) {
		return Decision{}, onceward.ErrForeignValue
	}
	d := Decision{
		Allowed: reply[0] == '+', Remaining: int(numbers[0]), Rate: s.rates[numbers[1]-1],
		RetryAfter: time.Duration(numbers[2]) * time.Microsecond, ResetAfter: time.Duration(numbers[3]) * time.Microsecond,
	}
	if d.ResetAfter < 0 { // the attempt has just been counted
		d.ResetAfter = d.Rate.Per
	}
	return d, nil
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
		s.undo(key, attempt, 1) // or it could land later, and wipe what came since
	}
	return current.Conclude(true, err)
}

func (s *shared) undo(key, attempt string, weight int) {
	s.engine.Runner.FinishLater(runner.NewOp(lua.WindowUndo, key, attempt, s.per, strconv.Itoa(weight)), s.rates[len(s.rates)-1].Per)
}
