package adapter

import (
	"context"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/input"
	"github.com/onceward/onceward/internal/option"
)

// CheckOptions refuses the options that an adapter sets itself. The errors name the struct that holds them, owner.
func CheckOptions(owner string, options []onceward.Option, reconciles bool) error {
	o, err := option.Apply(context.Background(), options)
	switch {
	case err != nil:
		return err
	case o.Codec != nil || o.Reconcile != nil || o.Replayed != nil || o.Input != (input.Input{}):
		return errs.Invalid("%s.Options may hold only WithRetention, WithWait, WithLongestRun, WithNote and WithRerun", owner)
	case o.Rerun && reconciles:
		return errs.Invalid("%s has both Reconcile and WithRerun, which exclude each other", owner)
	}
	return nil
}

// CheckClient refuses a Client that [onceward.New] did not make.
func CheckClient(c *onceward.Client) error {
	if engine.Of(c) == nil {
		return engine.ErrNoClient
	}
	return nil
}
