package lua

import (
	"strconv"
	"strings"
)

// A Plain says what a script does in its common cases, so that a plain command can do the same
// at a fraction of the cost. The script has the rules, and runs whenever that command declines.
type Plain struct {
	// IfAbsent returns what the script stores under an absent key, to reply "+". It returns no
	// value if it cannot tell. upFor is the ms that have surely passed since the server restarted.
	IfAbsent func(params []string, upFor int64) (value, ttl string)
	// IsReply reports whether the script's reply to a stored value is that value.
	IsReply func(value string) bool
}

func (s *Script) with(plain Plain) *Script {
	s.Plain = &plain
	return s
}

var plainGuard = Plain{
	IfAbsent: func(params []string, _ int64) (string, string) { return params[1], params[2] },
	IsReply:  func(string) bool { return false },
}

// These are UNDATED in record.lua, and FIRST_RUN in record_claim.lua.
const (
	undated  = 6_000_000_000_000
	noTime   = "0000000000000"
	firstRun = noTime + "000000000000" + noTime + "|extra|:0" + noTime + "|about|:"
)

// plainRecord follows record_claim.lua, for a claim that is not a token's.
var plainRecord = Plain{
	IfAbsent: func(params []string, upFor int64) (string, string) {
		head, ttl, about := params[1], params[3], params[6]
		lease, _ := strconv.ParseInt(params[2], 10, 64)
		if upFor <= lease { // the script may have to hold the claim off
			return "", ""
		}
		ends := strconv.AppendInt(make([]byte, 0, len(noTime)), undated+lease, 10)
		return head + noTime[len(ttl):] + ttl + string(ends) + firstRun + about, ttl
	},
	IsReply: func(value string) bool {
		const doneHead = 32
		return strings.HasPrefix(value, "ow1d") && len(value) > doneHead
	},
}
