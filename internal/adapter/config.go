package adapter

import (
	"context"
	"time"

	"github.com/onceward/onceward/internal/call"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/input"
)

// CheckOptions refuses the options that an adapter sets itself. The errors name the struct that holds them, owner.
func CheckOptions[Option ~func(*call.Options)](owner string, options []Option, reconciles bool) error {
	o, err := call.Apply(context.Background(), options)
	switch {
	case err != nil:
		return err
	case o.Codec != nil || o.Reconcile != nil || o.Replayed != nil || o.Input != (input.Input{}):
		return errs.Invalid("%s.Options may hold only WithRetention, WithWait, WithLongestRun and WithRerun", owner)
	case o.Rerun && reconciles:
		return errs.Invalid("%s has both Reconcile and WithRerun, which exclude each other", owner)
	}
	return nil
}

// ReconcileAfter is when a client should come back to an unknown outcome, so that the reconcile hook is asked.
func ReconcileAfter(settings engine.Settings) time.Duration { return settings.SettleDelay }
