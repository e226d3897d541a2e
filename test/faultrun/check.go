package faultrun

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Breach is a kind of broken promise.
type Breach string

// The breaches that [Check] finds.
const (
	SecondEffect   Breach = "a second effect"
	FalseRepeat    Breach = "a refusal that no earlier call explains"
	NeverGivenBack Breach = "a claim that was never given back"
	WrongReplay    Breach = "a replay of a result that no run made"
	ResultNotSaved Breach = "a result that was never saved"
	TwoRunning     Breach = "a second run while the first was running"
	OverLimit      Breach = "a window over its limit"
	TwoHolders     Breach = "two holders of a lock"
	TooManyPermits Breach = "more permits than the limit, or a reader beside a writer"
	StepSkipped    Breach = "a flow that ended without one of its steps"
	FenceWentBack  Breach = "a fence no larger than an earlier one"
	StrayError     Breach = "an error that no fault excuses"
)

// A Violation is a breach on one key, with the calls that show it.
type Violation struct {
	Breach Breach
	Calls  []*Call
}

func (v Violation) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %v, key %d", v.Breach, v.Calls[0].Tool, v.Calls[0].Key)
	for _, c := range v.Calls {
		fmt.Fprintf(&text, "\n\t%+v", *c)
	}
	return text.String()
}

// Check returns the first violation on each key that has any.
func Check(h History) (violations []Violation) {
	calls := make([]*Call, 0, len(h.Calls))
	for i := range h.Calls {
		if h.Calls[i].Tool != 0 {
			calls = append(calls, &h.Calls[i])
		}
	}
	byKey := func(a, b *Call) int { return cmp.Or(cmp.Compare(a.Tool, b.Tool), cmp.Compare(a.Key, b.Key)) }
	slices.SortFunc(calls, func(a, b *Call) int { return cmp.Or(byKey(a, b), cmp.Compare(a.Began, b.Began)) })

	steps := make(map[int32]int) // that have acted, by flow
	for _, c := range where(calls, func(c *Call) bool { return c.Tool == Step }) {
		steps[c.Key/StepsAFlow]++
	}
	for _, c := range where(calls, func(c *Call) bool { return c.Tool == Flow && c.Answer == Granted && steps[c.Key] < StepsAFlow }) {
		violations = append(violations, Violation{StepSkipped, []*Call{c}})
	}

	for len(calls) > 0 {
		n := 1
		for n < len(calls) && byKey(calls[0], calls[n]) == 0 {
			n++
		}
		if breach, shownBy := h.checkKey(calls[:n]); breach != "" {
			violations = append(violations, Violation{breach, shownBy})
		}
		calls = calls[n:]
	}
	return violations
}

// checkKey takes one key's calls, in the order in which they began.
func (h History) checkKey(calls []*Call) (Breach, []*Call) {
	if stray := where(calls, func(c *Call) bool { return c.Answer == Unexpected || (c.Answer == Invalid && !h.Forgetful) }); stray != nil {
		return StrayError, stray
	}
	if calls[0].Tool == Permits {
		return checkPermits(calls)
	}
	if h.Forgetful && calls[0].Tool != Lock {
		return checkForgotten(calls), calls
	}
	switch calls[0].Tool {
	case Issue, Flow:
		return "", nil
	case Step:
		if len(calls) > 1 {
			return SecondEffect, calls
		}
		return "", nil
	case Window:
		return h.checkWindow(calls), calls
	case Lock:
		return checkLock(calls)
	default:
		return h.checkOnce(calls), calls
	}
}

// checkForgotten checks a key on a Redis that forgets. What had finished may happen
// again, except with a token. What is still running may not.
func checkForgotten(calls []*Call) Breach {
	effects := where(calls, (*Call).acted)
	if tool := calls[0].Tool; len(effects) > 1 && (tool == Consume || tool == TokenDo) {
		return SecondEffect
	}
	for _, first := range effects {
		if slices.ContainsFunc(effects, func(c *Call) bool { return c != first && first.Acted <= c.Acted && c.Acted < first.HeldUntil }) {
			return TwoRunning
		}
	}
	return ""
}

// checkWindow knows only that Redis counted a call somewhere between its start and its end.
func (h History) checkWindow(calls []*Call) Breach {
	per := Time(h.WindowPer.Microseconds())
	for _, c := range calls {
		surelyWithin := func(o *Call) bool { return o.acted() && o.Began >= c.Began && o.Acted < c.Began+per }
		if c.acted() && len(where(calls, surelyWithin)) > h.WindowLimit {
			return OverLimit
		}
		mayHaveCounted := func(o *Call) bool {
			// A send that was given up on may land at any later time.
			landed := o.mayHaveClaimed() || o.end() >= c.Began-per && (o.acted() || outlastedARival(o, calls))
			return o != c && o.Began <= c.Ended && landed
		}
		if c.Answer == Refused && len(where(calls, mayHaveCounted)) < h.WindowLimit {
			return FalseRepeat
		}
	}
	return ""
}

func checkLock(calls []*Call) (Breach, []*Call) {
	// Work that never saw a live context began after a pause that outlasted its lease.
	holds := where(calls, func(c *Call) bool { return c.HeldUntil != 0 })
	slices.SortStableFunc(holds, func(a, b *Call) int { return cmp.Compare(a.Acted, b.Acted) })
	for i := 1; i < len(holds); i++ {
		switch earlier, later := holds[i-1], holds[i]; {
		case later.Acted < earlier.HeldUntil:
			return TwoHolders, holds[i-1 : i+1]
		case later.Value <= earlier.Value:
			return FenceWentBack, holds[i-1 : i+1]
		}
	}
	return "", nil
}

// checkPermits counts a reader as zero permits.
func checkPermits(calls []*Call) (Breach, []*Call) {
	holds := where(calls, func(c *Call) bool { return c.HeldUntil != 0 })
	slices.SortStableFunc(holds, func(a, b *Call) int { return cmp.Compare(a.Acted, b.Acted) })
	var holding []*Call
	for _, c := range holds {
		holding = append(slices.DeleteFunc(holding, func(earlier *Call) bool { return earlier.HeldUntil <= c.Acted }), c)
		var permits int64
		for _, holder := range holding {
			permits += holder.Value
		}
		if permits > PermitLimit && len(holding) > 1 {
			return TooManyPermits, holding
		}
	}
	return "", nil
}

func where(calls []*Call, holds func(*Call) bool) (found []*Call) {
	for _, c := range calls {
		if holds(c) {
			found = append(found, c)
		}
	}
	return found
}
