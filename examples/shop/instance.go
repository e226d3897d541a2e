package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/flow"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/oncehttp"
	"github.com/onceward/onceward/token"
	"github.com/onceward/onceward/window"
)

const (
	instanceHeader = "Shop-Instance"
	killHeader     = "Shop-Kill"
)

// An instance has a checkout for visitors, and for the drill one way to charge and six ways to reach it.
type instance struct {
	http.Handler
	checkouts *flow.Flow[purchase, charge]
	die       func()

	name  string
	once  *onceward.Client
	locks *lock.Locker
	bank  *bank
}

func newInstance(name string, c *onceward.Client, bank *bank) (*instance, error) {
	in := &instance{name: name, once: c, bank: bank}
	checkouts, flowErr := flow.New(c, flow.Config{Name: "checkout"}, in.checkout)
	byVisitor := oncehttp.Config{Scope: visitor, Required: true}
	idempotent, keyErr := oncehttp.Idempotency(c, byVisitor)
	store, storeErr := token.New(c, token.Config{})
	tokens, tokenErr := oncehttp.NewTokens(store, "checkout", byVisitor)
	// A request that was cut off may come again, since its flow goes on where it stopped.
	forms, formErr := oncehttp.NewTokens(store, "form", oncehttp.Config{Scope: visitor, Options: []onceward.Option{onceward.WithRerun()}})
	attempts, windowErr := window.New(c, window.Config{Name: "pay", Limit: 1, Per: time.Minute})
	throttled, throttleErr := oncehttp.Window(attempts, oncehttp.WindowConfig{Subject: visitor})
	locks, lockErr := lock.New(c, lock.Config{Label: name})
	if err := errors.Join(flowErr, formErr, keyErr, storeErr, tokenErr, windowErr, throttleErr, lockErr); err != nil {
		return nil, err
	}

	pay := http.HandlerFunc(in.pay)
	mux := http.NewServeMux()
	mux.Handle("POST /orders/{order}/checkout", forms.Protect(http.HandlerFunc(in.checkOut)))
	mux.HandleFunc("POST /form-tokens", forms.Issue)
	mux.Handle("POST /orders/{order}/pay/unprotected", pay)
	mux.HandleFunc("POST /orders/{order}/pay/first", in.payIfFirst)
	mux.Handle("POST /orders/{order}/pay/key", idempotent(pay))
	mux.Handle("POST /orders/{order}/pay/token", tokens.Protect(pay))
	mux.Handle("POST /orders/{order}/pay/window", throttled(pay))
	mux.HandleFunc("POST /orders/{order}/pay/lock", in.payIfUnpaid)
	mux.HandleFunc("POST /tokens", tokens.Issue)
	mux.HandleFunc("GET /activity", func(w http.ResponseWriter, r *http.Request) {
		writeJSON(w, http.StatusOK, bank.activityOf(visitor(r)))
	})
	mux.Handle("GET /{$}", page(forms))
	mux.Handle("GET /", assets())

	in.Handler, in.checkouts, in.locks = mux, checkouts, locks
	return in, nil
}

func orderOf(r *http.Request) order { return order{visitor(r), r.PathValue("order")} }

// pay knows nothing of duplicates.
func (in *instance) pay(w http.ResponseWriter, r *http.Request) {
	writeJSON(w, http.StatusCreated, in.bank.charge(orderOf(r), in.name))
}

// payIfFirst takes the order for a serial number. A repeat is refused, and does
// not learn what became of the first.
func (in *instance) payIfFirst(w http.ResponseWriter, r *http.Request) {
	o := orderOf(r)
	switch first, err := in.once.First(r.Context(), onceward.Key{Scope: o.visitor, ID: o.number}, 24*time.Hour); {
	case err != nil:
		http.Error(w, "the order could not be checked", http.StatusServiceUnavailable)
	case !first:
		http.Error(w, "this order has been seen before", http.StatusConflict)
	default:
		in.pay(w, r)
	}
}

// payIfUnpaid looks, then acts, which only the lock makes safe.
func (in *instance) payIfUnpaid(w http.ResponseWriter, r *http.Request) {
	var made *charge
	o := orderOf(r)
	err := in.locks.With(r.Context(), "order:"+o.visitor+":"+o.number, func(context.Context, int64) error {
		if len(in.bank.chargesFor(o)) == 0 {
			made = new(in.bank.charge(o, in.name))
		}
		return nil
	})
	switch {
	case made != nil: // even if the lock was lost since, the money has moved
		writeJSON(w, http.StatusCreated, made)
	case err != nil:
		http.Error(w, "the order could not be locked", http.StatusServiceUnavailable)
	default:
		http.Error(w, "this order is paid", http.StatusConflict)
	}
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // fails only if the client has gone
}
