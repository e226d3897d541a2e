package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/oncehttp"
	"github.com/onceward/onceward/token"
	"github.com/onceward/onceward/window"
)

const instanceHeader = "Shop-Instance"

// An instance has one way to charge for an order, and six ways to reach it.
type instance struct {
	name  string
	once  *onceward.Client
	locks *lock.Locker
	bank  *bank
}

func newInstance(name string, c *onceward.Client, bank *bank) (http.Handler, error) {
	byVisitor := oncehttp.Config{Scope: visitor, Required: true}
	idempotent, keyErr := oncehttp.Idempotency(c, byVisitor)
	store, storeErr := token.New(c, token.Config{})
	tokens, tokenErr := oncehttp.NewTokens(store, "checkout", byVisitor)
	attempts, windowErr := window.New(c, window.Config{Name: "pay", Limit: 1, Per: time.Minute})
	throttled, throttleErr := oncehttp.Window(attempts, oncehttp.WindowConfig{Subject: visitor})
	locks, lockErr := lock.New(c, lock.Config{Label: name})
	if err := errors.Join(keyErr, storeErr, tokenErr, windowErr, throttleErr, lockErr); err != nil {
		return nil, err
	}

	in := instance{name: name, once: c, locks: locks, bank: bank}
	pay := http.HandlerFunc(in.pay)
	mux := http.NewServeMux()
	mux.Handle("POST /orders/{order}/pay/unprotected", pay)
	mux.HandleFunc("POST /orders/{order}/pay/first", in.payIfFirst)
	mux.Handle("POST /orders/{order}/pay/key", idempotent(pay))
	mux.Handle("POST /orders/{order}/pay/token", tokens.Protect(pay))
	mux.Handle("POST /orders/{order}/pay/window", throttled(pay))
	mux.HandleFunc("POST /orders/{order}/pay/lock", in.payIfUnpaid)
	mux.HandleFunc("POST /tokens", tokens.Issue)
	mux.HandleFunc("GET /orders/{order}/charges", func(w http.ResponseWriter, r *http.Request) {
		writeJSON(w, http.StatusOK, bank.chargesFor(orderOf(r)))
	})
	mux.Handle("GET /onceward.js", oncehttp.Script())
	mux.Handle("GET /", page())

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(instanceHeader, name)
		mux.ServeHTTP(w, r)
	}), nil
}

func orderOf(r *http.Request) order { return order{visitor(r), r.PathValue("order")} }

// pay knows nothing of duplicates.
func (in instance) pay(w http.ResponseWriter, r *http.Request) {
	writeJSON(w, http.StatusCreated, in.bank.charge(orderOf(r), in.name))
}

// payIfFirst takes the order for a serial number. A repeat is refused, and does
// not learn what became of the first.
func (in instance) payIfFirst(w http.ResponseWriter, r *http.Request) {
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
func (in instance) payIfUnpaid(w http.ResponseWriter, r *http.Request) {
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
