package main

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
)

// A row is one piece of work, done by Onceward and by its peers.
type row struct {
	name    string
	callers []int // 64 alone, if nil

	// stored makes it a row of repeats: each side first does this many jobs, and
	// is then measured on doing them again. Nothing is flushed between its rounds.
	stored uint64
	fresh  uint64 // how many jobs in a hundred are new all the same

	// sides starts the servers and returns Onceward's side, then the peers'.
	sides func(*lab) []side
}

// allCallers are the loads of the rows that have a target at each.
var allCallers = []int{1, 64, 512}

// A side is one library's way of doing a row's work.
type side struct {
	name   string
	call   call
	target targets // a peer's
	beside call    // if set, made every besideInterval during a round, and not counted
}

// A call does one job, and returns an error if its answer was wrong.
type call func(ctx context.Context, j job) error

// targets are the least ratios of Onceward's speed to a peer's, by number of callers.
type targets map[int]float64

func atLeast(one, some, many float64) targets { return targets{1: one, 64: some, 512: many} }

func ours(c call) side { return side{name: "Onceward", call: c} }

// against gives a peer the targets that Onceward has against it.
func (s side) against(t targets) side {
	s.target = t
	return s
}

// A job is what one call works on.
type job struct {
	n      uint64
	id     string // made from n, in the shape of a UUID
	repeat bool   // it has been done before
}

// scatter spreads counted numbers over keys and hash slots. It is odd, so no two collide.
const scatter = 0x9e3779b97f4a7c55

func newJob(n uint64, repeat bool) job {
	var raw [8]byte
	binary.BigEndian.PutUint64(raw[:], n*scatter)
	id := [36]byte([]byte("00000000-0000-4000-8000-000000000000"))
	hex.Encode(id[:8], raw[:4])
	hex.Encode(id[28:], raw[4:])
	return job{n, string(id[:]), repeat}
}

// lastJob numbers fresh jobs, so that none is made twice.
var lastJob atomic.Uint64

func freshJob() job { return newJob(lastJob.Add(1), false) }

func (r row) nextJob() job {
	if r.stored == 0 {
		return freshJob()
	}
	if r.fresh > 0 && rand.Uint64N(100) < r.fresh {
		return newJob(r.stored+lastJob.Add(1), false)
	}
	return newJob(lastJob.Add(1)*scatter%r.stored, true)
}

// setUp returns the sides to measure, ready for their first round.
func (s *session) setUp(l *lab, r row) []side {
	sides := r.sides(l)
	if s.withoutPeers() {
		sides = sides[:1]
	}
	if r.stored > 0 {
		l.resets = nil
		for _, side := range sides {
			side.fill(r.stored)
		}
	}
	return sides
}

// fill does the jobs numbered below count.
func (s side) fill(count uint64) {
	var next atomic.Uint64
	check(s.blame(together(64, func(ctx context.Context, _ int) error {
		for n := next.Add(1) - 1; n < count; n = next.Add(1) - 1 {
			if err := s.call(ctx, newJob(n, false)); err != nil {
				return err
			}
		}
		return nil
	})))
}

func (s side) blame(err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}

var errWrongAnswer = errors.New("wrong answer")

// expect returns a call's error, or else whether its answer was right.
func expect(right bool, err error) error {
	if err == nil && !right {
		return errWrongAnswer
	}
	return err
}
