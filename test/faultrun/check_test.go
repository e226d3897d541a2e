package faultrun

import (
	"testing"
	"time"
)

const (
	victim  = 1
	auditor = 2
)

// call makes a call whose effect, if its answer implies one, comes at its end.
func call(tool Tool, answer Answer, began, ended Time) Call {
	c := Call{Tool: tool, Answer: answer, Began: began, Ended: ended}
	if answer == Granted || answer == Failed {
		c.Acted = ended
	}
	return c
}

func (c Call) by(worker uint16) Call { c.Worker = worker; return c }
func (c Call) with(value int64) Call { c.Value = value; return c }

func hold(from, until Time, fence int64) Call {
	return Call{Tool: Lock, Answer: Granted, Began: 1, Acted: from, HeldUntil: until, Ended: 99, Value: fence}
}

func TestCheck(t *testing.T) {
	for name, c := range map[string]struct {
		want  Breach
		calls []Call
	}{
		"a winner and a repeat":             {"", []Call{call(Guard, Granted, 1, 2), call(Guard, Refused, 3, 4)}},
		"a repeat during the winner's call": {"", []Call{call(Guard, Granted, 1, 9), call(Guard, Refused, 3, 4)}},
		"two winners":                       {SecondEffect, []Call{call(Guard, Granted, 1, 2), call(Guard, Granted, 3, 4)}},
		"a rerun after a failure":           {SecondEffect, []Call{call(Do, Failed, 1, 2), call(Do, Granted, 3, 4)}},
		"a rerun after a kill":              {SecondEffect, []Call{{Tool: Do, Began: 1, Acted: 2}, call(Do, Granted, 3, 4)}},
		"a repeat of nothing":               {FalseRepeat, []Call{call(Consume, Refused, 1, 2)}},
		"two repeats of nothing":            {FalseRepeat, []Call{call(Guard, Refused, 1, 3), call(Guard, Refused, 2, 4)}},
		"a repeat before the winner began":  {FalseRepeat, []Call{call(Guard, Refused, 1, 2), call(Guard, Granted, 3, 4)}},
		"a repeat of a claim given back":    {"", []Call{call(Guard, Unavailable, 1, 2), call(Guard, Refused, 3, 4), call(Guard, Granted, 5, 6)}},
		"a repeat of a claim failed over":   {"", []Call{call(Guard, Refused, 1, 9), call(Guard, Refused, 3, 4), call(Guard, Granted, 5, 6)}},
		"a claim kept by a living worker":   {NeverGivenBack, []Call{call(Guard, Unavailable, 1, 2), call(Guard, Refused, 3, 4).by(auditor)}},
		"a claim kept by a killed worker":   {"", []Call{call(Guard, Unavailable, 1, 2).by(victim), call(Guard, Refused, 3, 4).by(auditor)}},
		"a replay":                          {"", []Call{call(Do, Granted, 1, 2).with(7), call(Do, Replayed, 3, 4).with(7)}},
		"a replay of something else":        {WrongReplay, []Call{call(Do, Granted, 1, 2).with(7), call(Do, Replayed, 3, 4).with(8)}},
		"a living worker's result unsaved":  {ResultNotSaved, []Call{call(Do, Granted, 1, 2), call(Do, Unfinished, 3, 4).by(auditor)}},
		"a killed worker's result unsaved":  {"", []Call{call(Do, Granted, 1, 2).by(victim), call(Do, Unfinished, 3, 4).by(auditor)}},
		"an issued token that is invalid":   {StrayError, []Call{call(TokenDo, Unexpected, 1, 2)}},
		"a window that slides":              {"", []Call{call(Window, Granted, 1, 2), call(Window, Refused, 5, 6), call(Window, Granted, 11, 12)}},
		"a window over its limit":           {OverLimit, []Call{call(Window, Granted, 1, 2), call(Window, Granted, 8, 9)}},
		"a window that stays shut":          {FalseRepeat, []Call{call(Window, Granted, 1, 2), call(Window, Refused, 20, 21)}},
		"holders in turn":                   {"", []Call{hold(4, 5, 2), hold(2, 3, 1)}},
		"holders at once":                   {TwoHolders, []Call{hold(2, 5, 1), hold(4, 6, 2)}},
		"a fence used twice":                {FenceWentBack, []Call{hold(2, 3, 1), hold(4, 5, 1)}},
	} {
		var got Breach
		history := History{Calls: c.calls, Killed: map[uint16]bool{victim: true}, Auditor: auditor, WindowLimit: 1, WindowPer: 10 * time.Microsecond}
		if violations := Check(history); violations != nil {
			got = violations[0].Breach
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
