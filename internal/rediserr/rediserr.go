// Package rediserr sorts the errors of Redis and of go-redis by what they call for.
package rediserr

import (
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"
)

// A Kind is what an error means.
type Kind int

// The kinds. With any but None, NoAnswer and NotPrimary, the command has not run.
const (
	None           Kind = iota
	NoAnswer            // the network failed, so the command may have run
	Unready             // the server is loading, busy, or cut off from its Cluster
	NotPrimary          // the server is a replica, or became one during the command
	NoScript            // the script's source must be sent
	CrossSlot           // a proxy cannot run a script on keys of several slots
	Moved               // the key's slot is on another node
	Ask                 // the key's slot is on its way to another node
	TryAgain            // only some of the keys have gone there yet
	Denied              // by the user's ACL
	UnknownCommand      // the server lacks the command, or hides it
	Foreign             // the key holds what Onceward did not write
	Refused             // any other error of the server's, such as OOM
)

var byPrefix = []struct {
	prefix string
	kind   Kind
}{
	{"LOADING", Unready}, {"BUSY ", Unready}, {"CLUSTERDOWN", Unready}, {"MASTERDOWN", Unready},
	{"READONLY", NotPrimary}, {"UNBLOCKED", NotPrimary}, {"WAIT cannot", NotPrimary},
	{"NOSCRIPT", NoScript}, {"CROSSSLOT", CrossSlot}, {"MOVED ", Moved}, {"ASK ", Ask}, {"TRYAGAIN", TryAgain},
	{"NOPERM", Denied}, {"unknown command", UnknownCommand},
}

// A script's errors have no fixed start, and their words differ between versions.
var byText = []struct {
	text string
	kind Kind
}{
	{"FOREIGN", Foreign}, {"WRONGTYPE", Foreign}, {"READONLY ", NotPrimary}, {"non local key", TryAgain},
	{"NOPERM", Denied}, {"ACL failure in script", Denied}, {"The user executing the script can't", Denied},
}

// Of returns the kind of err, which may be nil.
func Of(err error) Kind {
	if err == nil {
		return None
	}
	reply, answered := errors.AsType[redis.Error](err)
	if !answered {
		return NoAnswer
	}
	text := strings.TrimPrefix(reply.Error(), "ERR ")
	for _, known := range byPrefix {
		if strings.HasPrefix(text, known.prefix) {
			return known.kind
		}
	}
	for _, known := range byText {
		if strings.Contains(text, known.text) {
			return known.kind
		}
	}
	return Refused
}

// IsOutage reports whether errors of this kind may end by themselves, or with a failover.
func (k Kind) IsOutage() bool { return k == NoAnswer || k == Unready || k == NotPrimary }

// ScriptError is an error that one operation of a batch has raised.
type ScriptError string

func (e ScriptError) Error() string { return string(e) }

// RedisError makes it a [redis.Error].
func (ScriptError) RedisError() {}
