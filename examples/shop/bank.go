package main

import (
	"fmt"
	"sync"
	"time"
)

const (
	priceCents = 4200

	// Long enough for the second click of a double click to find the first still running.
	chargeTakes = 300 * time.Millisecond

	ledgerLength = 10_000
)

// An order's number is unique among its visitor's.
type order struct{ visitor, number string }

type charge struct {
	ID       string    `json:"id"`
	Cents    int       `json:"cents"`
	Instance string    `json:"instance"`
	At       time.Time `json:"at"`

	order order
}

// A bank stands for a card processor: it charges as often as it is asked to.
type bank struct {
	mu     sync.Mutex
	serial int
	ledger []charge
}

func (b *bank) charge(o order, instance string) charge {
	time.Sleep(chargeTakes)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.serial++
	c := charge{ID: fmt.Sprintf("ch_%04d", b.serial), Cents: priceCents, Instance: instance, At: time.Now(), order: o}
	b.ledger = append(b.ledger[max(0, len(b.ledger)+1-ledgerLength):], c)
	return c
}

func (b *bank) chargesFor(o order) []charge {
	b.mu.Lock()
	defer b.mu.Unlock()
	charges := []charge{}
	for _, c := range b.ledger {
		if c.order == o {
			charges = append(charges, c)
		}
	}
	return charges
}
