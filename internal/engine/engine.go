// Package engine is the inside of a onceward.Client, which the tools share.
package engine

import (
	"log/slog"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/lease"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/result"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/internal/wake"
	"github.com/onceward/onceward/observe"
)

// An Engine is the parts of a Client.
type Engine struct {
	Logger   *slog.Logger
	Observer observe.Observer // may be nil
	Keys     keys.Namer
	Keyring  *result.Keyring
	Runner   *runner.Runner
	Wake     *wake.Hub

	Leases  *lease.Group
	Waiters *record.Waiters

	// Abandon, which only package oncetest sets, says whether a run that has given its
	// answer is to be left as if its process had died.
	Abandon func() bool

	// Crashes, which only package oncetest sets, says whether a flow is to stop at a point of a step.
	Crashes func(point CrashPoint, step string) bool

	calls, waits *gate
}

// New returns an Engine on rdb. It does no I/O.
func New(rdb redis.UniversalClient, config runner.Config) (*Engine, error) {
	names := config.Keys
	r, err := runner.New(rdb, config)
	if err != nil {
		return nil, err
	}
	hub := wake.New(r.Life(), rdb, names.Channel())
	return &Engine{
		Logger:   config.Logger,
		Observer: config.Observer,
		Keys:     names,
		Runner:   r,
		Wake:     hub,
		Leases:   new(lease.Group),
		Waiters:  record.NewWaiters(r, hub),
		calls:    newGate(),
		waits:    newGate(),
	}, nil
}

// Notify tells the Observer, if there is one.
func (e *Engine) Notify(kind observe.EventKind) {
	e.Runner.Notify(observe.Event{Kind: kind})
}

// A Ref is embedded in onceward.Client, where users cannot see it.
type Ref struct{ engine *Engine }

// Ref returns the Ref for a Client on e.
func (e *Engine) Ref() Ref { return Ref{e} }

func (r *Ref) get() *Engine { return r.engine }

// Of returns the Engine of a *onceward.Client, or nil if onceward.New did not make it.
// It is how the other packages of this module get inside a Client.
func Of[C any, Client interface {
	*C
	get() *Engine
}](c Client) *Engine {
	if c == nil {
		return nil
	}
	return c.get()
}

// A CrashPoint is a moment in a flow's step.
type CrashPoint int

// The points.
const (
	BeforeStep CrashPoint = iota
	InStep
	AfterStep
)
