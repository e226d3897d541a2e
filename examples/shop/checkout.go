package main

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/flow"
	"github.com/onceward/onceward/oncehttp"
)

// A purchase is the flow's input.
type purchase struct{ Visitor, Order string }

// killKey marks the context of a request whose visitor wants to see its instance die.
type killKey struct{}

// checkout may be entered again, by any instance. The steps that have finished then only give their answers.
func (in *instance) checkout(ctx context.Context, p purchase) (charge, error) {
	o := order{p.Visitor, p.Order}
	// The warehouse and the order book take the same entry twice without harm. The mail server does not.
	work := func(step string, options ...onceward.Option) error {
		_, err := flow.Step(ctx, step, func(context.Context) (bool, error) {
			time.Sleep(stepTakes)
			in.bank.note(o, step, in.name)
			return true, nil
		}, options...)
		return err
	}
	if err := work("Reserved the kettle", onceward.WithRerun()); err != nil {
		return charge{}, err
	}

	paid, err := flow.Step(ctx, "charge", func(ctx context.Context) (charge, error) {
		made := in.bank.chargeWithReference(o, in.name, flow.StepID(ctx))
		in.bank.note(o, "Charged the card", in.name)
		if ctx.Value(killKey{}) != nil {
			in.bank.note(o, "Was killed before it could record the charge", in.name)
			in.die()
		}
		return made, nil
	}, onceward.WithReconcile(func(ctx context.Context, _ onceward.UnknownRun) (charge, error) {
		for _, made := range in.bank.chargesFor(o) {
			if made.Reference == flow.StepID(ctx) {
				in.bank.note(o, "Found the charge at the bank, and made no other", in.name)
				return made, nil
			}
		}
		return charge{}, onceward.NotDone(errors.New("the bank has no such charge"))
	}))
	if err == nil {
		err = work("Wrote the order", onceward.WithRerun())
	}
	if err == nil {
		err = work("Sent the e-mail")
	}
	return paid, err
}

// checkOut is keyed by the order, and not by the form's token, because a second tab has a token of its own.
func (in *instance) checkOut(w http.ResponseWriter, r *http.Request) {
	ctx, o := r.Context(), orderOf(r)
	if r.Header.Get(killHeader) != "" {
		ctx = context.WithValue(ctx, killKey{}, true)
	}
	var replayed bool
	paid, err := in.checkouts.Run(ctx, onceward.Key{Scope: o.visitor, ID: o.number}, purchase{o.visitor, o.number}, onceward.WithReplayFlag(&replayed))
	if err != nil {
		http.Error(w, "the checkout is not finished yet", http.StatusServiceUnavailable)
		return
	}
	if replayed {
		w.Header().Set(oncehttp.ReplayedHeader, "true")
	}
	writeJSON(w, http.StatusCreated, paid)
}
