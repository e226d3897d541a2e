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

// Number returns the value of a field, or 0 if it is none.
func (t Text) Number(name string) int64 {
	n, _ := strconv.ParseInt(t.Field(name), 10, 64)
	return n
}

// OnlineReplicas counts the replicas that have acknowledged a write. One that is still
// joining is connected too, but would only hold WAIT up.
func (t Text) OnlineReplicas() int {
	return strings.Count(string(t), ",state=online") - t.SilentReplicas()
}

// SilentReplicas counts those that are called online, but have acknowledged nothing. Such a
// replica is loading a full sync, or is a service's placeholder, or has had nothing to copy.
func (t Text) SilentReplicas() (n int) {
	for line := range strings.Lines(string(t)) {
		if strings.Contains(line, ",state=online") && strings.Contains(strings.TrimSpace(line)+",", ",offset=0,") {
			n++
		}
	}
	return n
}

// MayEvict reports whether the memory section describes a server that can drop
// keys to make room. A hidden limit counts as a limit.
func (t Text) MayEvict() bool {
	limit, err := strconv.ParseUint(t.Field("maxmemory"), 10, 64)
	return t.Field("maxmemory_policy") != "noeviction" && (err != nil || limit > 0)
}
