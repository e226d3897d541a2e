package lua

import (
	"strconv"
	"strings"
)

// A Plain says what a script does in its common cases, so that a plain command can do the same
// at a fraction of the cost. The script has the rules, and runs whenever that command declines.
type Plain struct {
	// IfAbsent returns what the script stores under an absent key, to reply "+". It returns no
	// value if it cannot tell.
	IfAbsent func(params []string, now Clock) (value, ttl string)
	// Timed says that the value holds Redis's time.
	Timed bool
	// IsReply reports whether the script's reply to a stored value is that value. It may be nil.
	IsReply func(value string) bool
}

// A Clock is what is known of a server's time without asking it, in Unix milliseconds.
// The zero Clock knows nothing.
type Clock struct {
	Earliest, Latest int64 // it is now between these
	Restarted        int64 // as in [Header]
}

func (s *Script) with(plain Plain) *Script {
	s.Plain = &plain
	return s
}

var plainGuard = Plain{IfAbsent: func(params []string, _ Clock) (string, string) { return params[1], params[2] }}

// plainRecord follows record_claim.lua, for a claim that is not a token's.
var plainRecord = Plain{
	Timed: true,
	IfAbsent: func(params []string, now Clock) (string, string) {
		const firstRun = "0000000000000" + "0000000000000000000000000" + "|extra|:0" + "0000000000000" + "|about|:"
		head, ttl, about := params[1], params[3], params[6]
		lease, _ := strconv.ParseInt(params[2], 10, 64)
		// A run must not seem to have begun later, or its lease to end sooner, than it does.
		times := strconv.AppendInt(strconv.AppendInt(make([]byte, 0, 32), now.Earliest, 10), now.Latest+lease, 10)
		if len(times) != 26 || now.Earliest <= now.Restarted+lease {
			return "", ""
		}
		return head + string(times) + firstRun + about, ttl
	},
	IsReply: func(value string) bool { return strings.HasPrefix(value, "ow1d") && len(value) > 32 },
}
