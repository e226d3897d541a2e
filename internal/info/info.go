// Package info reads the reply to Redis's INFO command.
package info

import (
	"strconv"
	"strings"
)

// Text is one or more sections of INFO.
type Text string

// Field returns the value of a field, or "" if there is none.
func (t Text) Field(name string) string {
	_, rest, _ := strings.Cut(string(t), "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}

// OnlineReplicas counts the replicas that can confirm a write. One that is still
// joining is connected too, but would only hold WAIT up.
func (t Text) OnlineReplicas() int {
	return strings.Count(string(t), ",state=online")
}

// MayEvict reports whether the memory section describes a server that can drop
// keys to make room. A hidden limit counts as a limit.
func (t Text) MayEvict() bool {
	limit, err := strconv.ParseUint(t.Field("maxmemory"), 10, 64)
	return t.Field("maxmemory_policy") != "noeviction" && (err != nil || limit > 0)
}
