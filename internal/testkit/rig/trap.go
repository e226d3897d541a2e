package rig

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

type action int

const (
	dropReply action = iota
	holdRequest
	holdReply
)

// A Trap acts once, on the next pipeline that holds a matching command.
type Trap struct {
	action   action
	match    Match
	sprung   chan struct{}
	released chan struct{}
	finished chan struct{}
	release  sync.Once
}

// DropReply lets the pipeline run, then cuts the connection instead of
// replying. It is not spent on a command that got NOSCRIPT or a redirect.
func (r *Relay) DropReply(match Match) *Trap { return r.arm(dropReply, match) }

// HoldReply lets the pipeline run, and keeps its replies until Release. It is
// not spent on a command that got NOSCRIPT or a redirect.
func (r *Relay) HoldReply(match Match) *Trap { return r.arm(holdReply, match) }

// HoldRequest keeps the pipeline on the wire until Release, when it lands even
// if its client has hung up. Make one call first, so that its script is loaded.
func (r *Relay) HoldRequest(match Match) *Trap { return r.arm(holdRequest, match) }

// Count returns a counter of the matching commands from now on. It misses those
// of a pipeline that springs an older trap.
func (r *Relay) Count(match Match) *atomic.Int32 {
	count := new(atomic.Int32)
	r.arm(holdRequest, func(command []byte) bool {
		if match(command) {
			count.Add(1)
		}
		return false
	})
	return count
}

func (r *Relay) arm(action action, match Match) *Trap {
	trap := &Trap{
		action: action, match: match,
		sprung: make(chan struct{}), released: make(chan struct{}), finished: make(chan struct{}),
	}
	r.trapsMu.Lock()
	defer r.trapsMu.Unlock()
	r.traps = append(r.traps, trap)
	return trap
}

// Sprung is closed once the trap has dropped, or begun to hold, something.
func (tr *Trap) Sprung() <-chan struct{} { return tr.sprung }

// Wait waits until the trap has sprung, and fails the test if it does not.
func (tr *Trap) Wait(t testing.TB) {
	t.Helper()
	await(t, tr.sprung, "no command sprang the trap")
}

// Release waits until the trap has sprung, and lets go of what it holds.
// A held request has been run by the server when Release returns.
func (tr *Trap) Release(t testing.TB) {
	t.Helper()
	tr.Wait(t)
	tr.release.Do(func() { close(tr.released) })
	await(t, tr.finished, "the server did not answer the held request")
}

func (tr *Trap) hold(l *link) bool {
	close(tr.sprung)
	return until(l, tr.released)
}

func await(t testing.TB, event <-chan struct{}, otherwise string) {
	t.Helper()
	select {
	case <-event:
	case <-time.After(Patience):
		t.Fatal("rig:", otherwise)
	}
}
