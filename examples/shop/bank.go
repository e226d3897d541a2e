package main

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	priceCents = 4200

	// Long enough for the second click of a double click to find the first still running.
	chargeTakes = 300 * time.Millisecond

	stepTakes = 200 * time.Millisecond

	ledgerLength = 10_000
)

// An order's number is unique among its visitor's.
type order struct{ visitor, number string }

type charge struct {
	ID       string    `json:"id"`
	Cents    int       `json:"cents"`
	Instance string    `json:"instance"`
	At       time.Time `json:"at"`

	Order string `json:"order"`

	Visitor   string `json:"visitor"`
	Reference string `json:"reference"`
}

// An event is a step of a checkout, for its visitor to watch.
type event struct {
	Order    string `json:"order"`
	Text     string `json:"text"`
	Instance string `json:"instance"`

	visitor string
}

// An activity is all that has happened to one visitor's orders.
type activity struct {
	Charges []charge `json:"charges"`
	Events  []event  `json:"events"`
}

// A bank stands for a card processor: it charges as often as it is asked to. It also keeps the events.
type bank struct {
	mu     sync.Mutex
	serial int
	ledger []charge
	events []event
}

func (b *bank) charge(o order, instance string) charge { return b.chargeWithReference(o, instance, "") }

func (b *bank) chargeWithReference(o order, instance, reference string) charge {
	time.Sleep(chargeTakes)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.serial++
	c := charge{ID: fmt.Sprintf("ch_%04d", b.serial), Cents: priceCents, Instance: instance, At: time.Now(), Order: o.number, Visitor: o.visitor, Reference: reference}
	b.ledger = append(b.ledger[max(0, len(b.ledger)+1-ledgerLength):], c)
	return c
}

func (b *bank) note(o order, text, instance string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.events = append(b.events[max(0, len(b.events)+1-ledgerLength):], event{o.number, text, instance, o.visitor})
}

func (b *bank) activityOf(visitor string) activity {
	b.mu.Lock()
	defer b.mu.Unlock()
	return activity{
		slices.DeleteFunc(append([]charge{}, b.ledger...), func(c charge) bool { return c.Visitor != visitor }),
		slices.DeleteFunc(append([]event{}, b.events...), func(e event) bool { return e.visitor != visitor }),
	}
}

func (b *bank) chargesFor(o order) []charge {
	return slices.DeleteFunc(b.activityOf(o.visitor).Charges, func(c charge) bool { return c.Order != o.number })
}
