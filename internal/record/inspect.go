package record

import (
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/lua"
)

// StatusOp reads a record, with or without all of its outcome. Give its reply to ParseStatus.
func StatusOp(key string, whole bool) *runner.Op {
	if whole {
		return runner.NewOp(lua.RecordStatus, key, "-1")
	}
	return runner.NewOp(lua.RecordStatus, key, "95") // enough to tell its state
}

// ParseStatus returns the record, and how long its key has left.
func ParseStatus(reply string) (Seen, time.Duration, error) {
	digits, rest, _ := strings.Cut(reply, " ")
	ms, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return Seen{}, 0, errs.ErrForeignValue
	}
	seen, err := parseSeen(rest)
	if seen.State == Absent {
		ms = 0 // it lives for its tombstones alone
	}
	return seen, time.Duration(ms) * time.Millisecond, err
}
