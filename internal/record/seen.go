package record

import (
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/attemptid"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/input"
)

// A State is a state of the record, by the letter that is stored for it.
type State byte

// The states.
const (
	Absent   State = 'f'
	Issued   State = 'i'
	Running  State = 'r'
	Done     State = 'd'
	Unknown  State = 'u'
	Consumed State = 'c'

	awaited State = 'w' // Running, with a waiter to wake
)

// The layout that lua/record.lua describes.
const (
	version  = "ow1"
	doneTag  = version + string(Done)
	inputLen = len(input.Hash{})
	inputAt  = len(doneTag) + attemptid.Len
	headLen  = inputAt + inputLen
	timeLen  = 13
)

// Seen is a record as a script reported it.
type Seen struct {
	State   State
	Input   input.Hash
	Attempt string        // Running, Unknown
	Outcome string        // Done
	Began   time.Time     // Running, Unknown, Consumed
	Lapsed  time.Duration // since the lease ended; negative while it lasts

	about string
}

// parseSeen reads a done record, a lone state, or the reply of describe.
func parseSeen(reply string) (seen Seen, _ error) {
	switch {
	case strings.HasPrefix(reply, doneTag) && len(reply) > headLen:
		copy(seen.Input[:], reply[inputAt:])
		seen.State, seen.Outcome = Done, reply[headLen:]
		return seen, nil
	case reply == string(Absent) || reply == string(Issued):
		return Seen{State: State(reply[0])}, nil
	case len(reply) <= 1+attemptid.Len+inputLen+timeLen:
		return seen, errs.ErrForeignValue
	}

	fields := reply[1+attemptid.Len:]
	seen.Attempt = attemptName(reply[1:][:attemptid.Len])
	times, about, _ := strings.Cut(fields[copy(seen.Input[:], fields):], " ")
	if seen.about = about; len(times) < timeLen {
		return Seen{}, errs.ErrForeignValue
	}
	began, beganErr := parseTime(times[:timeLen])
	lapsed, lapsedErr := strconv.ParseInt(times[timeLen:], 10, 64)
	seen.State, seen.Began, seen.Lapsed = State(reply[0]), began, time.Duration(lapsed)*time.Millisecond
	if seen.State == awaited {
		seen.State = Running
	}
	if beganErr != nil || lapsedErr != nil || (seen.State != Running && seen.State != Unknown && seen.State != Consumed) {
		return Seen{}, errs.ErrForeignValue
	}
	return seen, nil
}

// attemptName is what users call an attempt: the bytes that stay when lua/record.lua disowns it.
func attemptName(attempt string) string { return hex.EncodeToString([]byte(attempt[4:])) }

func parseTime(digits string) (time.Time, error) {
	ms, err := strconv.ParseInt(digits, 10, 64)
	return time.UnixMilli(ms), err
}
