package onceward

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/check"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/observe"
)

// Config sets up a [Client]. The zero Config is the safe one.
type Config struct {
	// Prefix starts every Redis key and channel, and must be the same on all
	// instances of a service. It may not hold braces. Default "onceward:".
	Prefix string

	// Lease is how long a run may go without renewal before it counts as
	// abandoned. Default 10 s.
	Lease time.Duration

	// Retention is how long a result is replayed. Default 24 h.
	Retention time.Duration

	// KeepUnknown is how long an unknown outcome is kept, or the retention if
	// that is longer. Default 7 days.
	KeepUnknown time.Duration

	// Wait is how long a duplicate waits for the first run. Default 10 s.
	Wait time.Duration

	// LongestRun is when a run's context ends and its renewal stops. Default 5 min.
	LongestRun time.Duration

	// SettleDelay is how long an outcome must have been unknown before a
	// reconcile hook is asked, so that a request still on its way to the other
	// system has arrived. Default 10 s.
	SettleDelay time.Duration

	// MinReplicas is how many replicas must confirm each grant. By default one
	// must if any is online, and a primary with none carries on alone.
	MinReplicas int

	// ReplicaWait is how long replicas have to confirm. It is cut to half of the
	// Redis client's ReadTimeout. Default 1 s.
	ReplicaWait time.Duration

	// AllowEviction accepts a server that may evict keys, although an evicted
	// record lets its action happen again.
	AllowEviction bool

	// BehindProxy keeps each script to the keys of one operation, as a sharding
	// proxy needs. It turns itself on at the first CROSSSLOT error.
	BehindProxy bool

	// EncryptionKeys, of 16, 24 or 32 random bytes each, seal all that is stored of results, responses,
	// final errors, flows' inputs, causes and notes. The first writes, and all of them read.
	EncryptionKeys [][]byte

	// Instance names this process in an [UnknownRun]. Default: the host's name and the process's ID.
	Instance string

	// Logger hears of what no caller is told, such as a lost lease. It is never
	// given a key or a result. Default [slog.Default].
	Logger *slog.Logger

	// Observer, if set, is told of each call that is an [observe.Operation].
	Observer observe.Observer
}

// complete fills in the defaults and checks every field.
func (c *Config) complete() error {
	c.Prefix = cmp.Or(c.Prefix, keys.DefaultPrefix)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Instance == "" {
		host, _ := os.Hostname() // the ID alone will do
		c.Instance = host + ":" + strconv.Itoa(os.Getpid())
	}

	if strings.ContainsAny(c.Prefix, "{}") {
		return errs.Invalid("Config.Prefix holds a brace, which Redis Cluster would take for a hash tag")
	}
	if c.MinReplicas < 0 {
		return errs.Invalid("Config.MinReplicas is negative")
	}
	return errors.Join(
		check.Length("Config.Prefix", c.Prefix),
		check.Length("Config.Instance", c.Instance),
		check.Default("Config.Lease", &c.Lease, 10*time.Second),
		check.Default("Config.Retention", &c.Retention, 24*time.Hour),
		check.Default("Config.KeepUnknown", &c.KeepUnknown, 7*24*time.Hour),
		check.Default("Config.Wait", &c.Wait, 10*time.Second),
		check.Default("Config.LongestRun", &c.LongestRun, 5*time.Minute),
		check.Default("Config.SettleDelay", &c.SettleDelay, 10*time.Second),
		check.Default("Config.ReplicaWait", &c.ReplicaWait, time.Second),
	)
}
