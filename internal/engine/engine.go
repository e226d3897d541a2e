// Package engine is the inside of a onceward.Client, which the tools share.
package engine

import (
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/lease"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/internal/wake"
	"github.com/onceward/onceward/observe"
)

// Settings is onceward.Config, checked and with defaults filled in.
type Settings struct {
	Lease, Retention, KeepUnknown time.Duration
	Wait, LongestRun, SettleDelay time.Duration
	Logger                        *slog.Logger
	Observer                      observe.Observer // may be nil
}

// An Engine does not change once it is made.
type Engine struct {
	Settings
	Keys    keys.Namer
	Records keys.Kind // what Do, Status and Resolve work on: runs, or tokens
	Runner  *runner.Runner
	Wake    *wake.Hub

	Leases  *lease.Group
	Waiters *record.Waiters

	calls, waits *gate
}

// New returns an Engine on rdb. It does no I/O.
func New(rdb redis.UniversalClient, names keys.Namer, settings Settings, config runner.Config) (*Engine, error) {
	config.Channel, config.Logger, config.Observer = names.Channel(), settings.Logger, settings.Observer
	r, err := runner.New(rdb, config)
	if err != nil {
		return nil, err
	}
	hub := wake.New(r.Life(), rdb, names.Channel())
	return &Engine{
		Settings: settings,
		Keys:     names,
		Records:  keys.Run,
		Runner:   r,
		Wake:     hub,
		Leases:   new(lease.Group),
		Waiters:  record.NewWaiters(r, hub),
		calls:    newGate(),
		waits:    newGate(),
	}, nil
}

// ForTokens returns the same Engine, with tokens for its records.
func (e Engine) ForTokens() *Engine {
	e.Records = keys.Token
	return &e
}

// Notify tells the Observer, if there is one.
func (e *Engine) Notify(kind observe.EventKind) {
	if e.Observer != nil {
		e.Observer.Event(observe.Event{Kind: kind})
	}
}

// Handle is the underlying type of onceward.Client. A conversion lets the other
// packages of this module reach the Engine, and users see nothing of it.
type Handle struct{ engine *Engine }

// Handle returns a Handle on e.
func (e *Engine) Handle() *Handle { return &Handle{e} }

// Engine returns the Engine, or nil for a Client that New did not make.
func (h *Handle) Engine() *Engine {
	if h == nil {
		return nil
	}
	return h.engine
}
