// Package lua holds every script that Onceward runs in Redis. It is public so
// that the scripts can be read and preloaded; its API may change in any release.
//
// An operation's file defines one function, op, which takes its keys and then
// its arguments, and returns a string. A reply that starts with "+" reports a
// change that counts only once a replica has it, and one that starts with "~" asks
// to be sent again after so many milliseconds. batch.lua calls op for each
// operation of a batch, so one text serves a batch of one and of hundreds.
package lua

import (
	"crypto/sha1" // Redis names scripts by their SHA-1
	"embed"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

//go:embed *.lua
var files embed.FS

// A Class says what a script's operations may wait for. Each class has its own
// queue, so that none waits behind another's stalled batch.
type Class int

const (
	// Grant hands something out. It waits for a replica, and an unsafe server
	// is never asked.
	Grant Class = iota
	// Update changes what was granted. It waits for a replica, and works on a full server.
	Update
	// Unreplicated reads, or makes a change that a failover may safely forget. It works on a full server.
	Unreplicated

	// Classes is the number of classes.
	Classes = iota
)

// A Shape counts one operation's parameters, in their order.
type Shape struct {
	Keys, Args int
	// Settings are the last arguments, such as a TTL. The operations of a batch
	// usually agree on them, and then they are sent once.
	Settings int
}

// A Script is one operation, wrapped in the loop that runs a batch of them.
type Script struct {
	Shape
	Name   string
	Class  Class
	Source string
	SHA    string
	Plain  *Plain // may be nil
}

// load joins the prelude, the named libraries, the operation and the loop.
func load(name string, class Class, shape Shape, libraries ...string) *Script {
	source := read("prelude")
	for _, library := range libraries {
		source += read(library)
	}

	// Spelling the parameters out is faster than unpack, which could not join
	// KEYS and ARGV in any case.
	var params []string
	spell := func(format string, count int) string {
		for i := range count {
			params = append(params, fmt.Sprintf(format, i))
		}
		return fmt.Sprint(count)
	}
	source = strings.NewReplacer(
		"KEY_COUNT", spell("keys[k + %d]", shape.Keys),
		"ARG_COUNT", spell("args[a + %d]", shape.Args),
		"SETTING_COUNT", spell("args[s + %d]", shape.Settings),
		"IS_GRANT", strconv.FormatBool(class == Grant),
		"PARAMS", strings.Join(params, ", "),
	).Replace(source + read(name) + read("batch"))

	sum := sha1.Sum([]byte(source))
	return &Script{Shape: shape, Name: name, Class: class, Source: source, SHA: hex.EncodeToString(sum[:])}
}

func read(name string) string {
	text, err := files.ReadFile(name + ".lua")
	if err != nil {
		panic(err)
	}
	return string(text)
}

// Millis is d as a script's argument, rounded up so that nothing expires early.
func Millis(d time.Duration) string {
	slot := &recentMillis[uint64(d)*0x9e3779b97f4a7c15>>58]
	recent := slot.Load()
	if recent == nil || recent.d != d {
		recent = &millis{d, strconv.FormatInt((d + time.Millisecond - 1).Milliseconds(), 10)}
		slot.Store(recent)
	}
	return recent.text
}

type millis struct {
	d    time.Duration
	text string
}

// recentMillis is by the top six bits of a hash. Each call needs the same few durations.
var recentMillis [64]atomic.Pointer[millis]

// Header is every script's first argument, as prelude.lua reads it.
func Header(since, lostAt int64, channel string) string {
	return fmt.Sprintf("%013d%013d%s", since, lostAt, channel)
}
