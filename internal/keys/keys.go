// Package keys names everything that Onceward keeps in Redis.
package keys

import (
	"encoding/hex"
	"strconv"
	"strings"
)

// A Kind keeps one tool's keys apart from the others'.
type Kind string

// The kinds. None is a prefix of another.
const (
	Guard      Kind = "guard:"
	Run        Kind = "run:"
	Token      Kind = "token:"
	Flow       Kind = "flow:"
	Step       Kind = "step:"
	TokenCount Kind = "issued:"
	Window     Kind = "window:"
	Lock       Kind = "lock:"
	Semaphore  Kind = "semaphore:"
	RW         Kind = "rw:"
	queue      Kind = "queue:"
	fence      Kind = "fence:"
	marker     Kind = "server:"
	staging    Kind = "staging:"
	ledger     Kind = "ledger:"
)

// DefaultPrefix is the prefix of a Client whose Config gives none.
const DefaultPrefix = "onceward:"

// ACLCommands are the rules for all the commands that Onceward needs. Where a user may also run MSETEX
// and MGET, batches are faster; an older server would refuse a rule for a command that it does not have.
const ACLCommands = "+eval +evalsha +wait +info +time +ping +scan +publish +subscribe +asking +cluster|slots +cluster|shards " +
	"+get +getrange +set +rename +incr +del +exists +type +pexpire +pttl " +
	"+zadd +zcount +zrangebyscore +zrem +zremrangebyscore +zscore"

// A Namer is the prefix of every name.
type Namer string

// Key names (scope, id). The scope's length comes first, so no two pairs collide.
func (n Namer) Key(kind Kind, scope, id string) string {
	return string(n) + string(kind) + strconv.Itoa(len(scope)) + ":" + scope + ":" + id
}

// Staging names the key, in the slot of key, where attempt's large result is put
// on its way there.
func (n Namer) Staging(key, attempt string) string {
	return string(n) + string(staging) + string(hex.AppendEncode(appendSlotTag(nil, []byte(key)), []byte(attempt)))
}

// Marker names a key in which Clients leave word about a server. Each number gives
// another slot, so that every primary of a Cluster can have one.
func (n Namer) Marker(number int) string {
	return string(n) + string(marker) + "{" + strconv.Itoa(number) + "}"
}

// Journal names the journal of runs under way and in doubt, on the server that has Marker(number).
func (n Namer) Journal(number int) string { return n.Marker(number) + "journal" }

// Scanned names the key that exists while the last scan for runs in doubt is recent.
func (n Namer) Scanned() string { return n.Marker(0) + "scanned" }

// Parse is the inverse of Key.
func (n Namer) Parse(kind Kind, key string) (scope, id string, ok bool) {
	length, rest, _ := strings.Cut(strings.TrimPrefix(key, string(n)+string(kind)), ":")
	size, err := strconv.Atoi(length)
	if err != nil || size < 0 || size >= len(rest) {
		return "", "", false
	}
	scope, id = rest[:size], rest[size+1:]
	return scope, id, n.Key(kind, scope, id) == key
}

// Pattern is the glob that matches every key of a kind.
func (n Namer) Pattern(kind Kind) string {
	return globEscaper.Replace(string(n)+string(kind)) + "*"
}

// ScopePattern is the glob that matches a scope's keys, of any kind. It can match others too.
func (n Namer) ScopePattern(scope string) string {
	return n.Pattern("") + globEscaper.Replace(Namer("").Key(":", scope, "")) + "*"
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// Channel is where waiters are woken. A Client's inbox is appended to it.
func (n Namer) Channel() string { return string(n) + "wake:" }
