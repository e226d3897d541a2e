package faultrun

import (
	"slices"

	"github.com/anishathalye/porcupine"
)

// checkOnce checks a key of the guard, of Do or of a token.
func (h History) checkOnce(calls []*Call) Breach {
	effects := where(calls, (*Call).acted)
	if len(effects) > 1 {
		return SecondEffect
	}
	for _, c := range calls {
		if c.Answer == Replayed && (effects == nil || c.Value != effects[0].Value) {
			return WrongReplay
		}
	}
	if !porcupine.CheckOperations(onceModel, operations(calls)) {
		return FalseRepeat
	}
	return h.checkAudit(calls, effects)
}

// checkAudit holds the last word on a key to what the workers owed it. All but
// the killed ones have shut down, so their background writes are over.
func (h History) checkAudit(calls, effects []*Call) Breach {
	audit := calls[len(calls)-1]
	if audit.Worker != h.Auditor {
		return ""
	}
	if effects == nil {
		if !slices.ContainsFunc(calls, func(c *Call) bool { return h.Killed[c.Worker] && c.mayHaveClaimed() }) {
			return NeverGivenBack
		}
	} else if run := effects[0]; audit.Answer == Unfinished && run.Answer == Granted && !h.Killed[run.Worker] {
		return ResultNotSaved
	}
	return ""
}

// The steps of onceModel, and the states that they lead to.
type step int

const (
	free      step = iota
	claimed        // by a call that may have given it back since
	taken          // for good
	seenTaken      // only a step: a caller hears "repeat"
)

// onceModel is a key that one call takes. A refusal must come after that, or
// after a claim whose caller heard neither yes nor no.
var onceModel = porcupine.Model{
	Init: func() any { return free },
	Step: func(state, input, _ any) (bool, any) {
		switch was, next := state.(step), input.(step); next {
		case seenTaken:
			return was != free, was
		case taken:
			return was != taken, taken
		default:
			return true, max(was, next)
		}
	},
}

func operations(calls []*Call) (ops []porcupine.Operation) {
	add := func(s step, from, to Time) {
		ops = append(ops, porcupine.Operation{Input: s, Call: int64(from), Return: int64(to)})
	}
	for _, c := range calls {
		switch {
		case c.acted():
			add(taken, c.Began, c.Acted)
		case c.mayHaveClaimed():
			add(claimed, c.Began, c.Began) // the earliest moment excuses the most, and keeps the search short
		case outlastedARival(c, calls):
			add(claimed, c.Began, c.Began)
		default:
			add(seenTaken, c.Began, c.Ended)
		}
	}
	return ops
}

// outlastedARival holds for a refused call during which a possible winner began.
// Its first send may have won on a primary that then failed, and only its resend lost.
func outlastedARival(c *Call, calls []*Call) bool {
	return slices.ContainsFunc(calls, func(rival *Call) bool {
		return (rival.acted() || rival.mayHaveClaimed()) && c.Began <= rival.Began && rival.Began <= c.end()
	})
}
