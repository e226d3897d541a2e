package onceward

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/health"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/result"
	"github.com/onceward/onceward/internal/runner"
)

// A Client is a connection to the Redis that a service's instances share. Make
// one and use it everywhere: concurrent calls share round trips.
type Client struct {
	ref
	config Config
}

type ref = engine.Ref

// New returns a Client on one server, Sentinel or a Cluster. It does no I/O.
// The Client opens a few connections of its own with the options of rdb, so close it when you close rdb.
func New(rdb redis.UniversalClient, config Config) (*Client, error) {
	if v := reflect.ValueOf(rdb); !v.IsValid() || (v.Kind() == reflect.Pointer && v.IsNil()) {
		return nil, errs.Invalid("the Redis client is nil")
	}
	if err := config.complete(); err != nil {
		return nil, err
	}

	keyring, err := result.NewKeyring(config.EncryptionKeys)
	if err != nil {
		return nil, err
	}
	config.EncryptionKeys = nil

	e, err := engine.New(rdb, runner.Config{
		Config:      health.Config{MinReplicas: config.MinReplicas, AllowEviction: config.AllowEviction},
		Keys:        keys.Namer(config.Prefix),
		ReplicaWait: config.ReplicaWait,
		MarkerLife:  max(config.Retention, config.KeepUnknown),
		BehindProxy: config.BehindProxy,
		Logger:      config.Logger,
		Observer:    config.Observer,
	})
	if err != nil {
		return nil, errs.Invalid("%w", err)
	}
	e.Keyring = keyring
	return &Client{e.Ref(), config}, nil
}

// Config returns the Client's settings, with the defaults filled in and without the EncryptionKeys.
func (c *Client) Config() Config { return c.config }

// Check reports whether every primary answers and is safe to rely on, and makes a trial
// call on each. Calls make the same checks themselves; this one finds a problem at start-up.
func (c *Client) Check(ctx context.Context) error {
	e := engine.Of(c)
	if e == nil {
		return engine.ErrNoClient
	}
	reports, err := e.Runner.Check(ctx)
	for _, report := range reports {
		if report.Err != nil {
			err = errors.Join(err, fmt.Errorf("%w (server %s)", report.Err, report.Addr))
		}
	}
	return err
}

// Shutdown closes the Client without cutting work off. New calls, and calls that
// are waiting for a lock or for another's run, get [ErrClosed], unless they are made
// with the context of a run or a lock. It waits until runs have ended, their results
// are saved, and locks are released. If ctx ends first, it closes at once
// and returns ctx's error.
func (c *Client) Shutdown(ctx context.Context) error {
	if e := engine.Of(c); e != nil {
		return e.Shutdown(ctx)
	}
	return nil
}

// Close closes the Client, and leaves the Redis client open. Waiting calls get
// [ErrClosed], and the contexts of runs and locks end. Results that are being saved
// in the background get a quarter of a second; runs that have not ended become
// unknown. It always returns nil.
func (c *Client) Close() error {
	if e := engine.Of(c); e != nil {
		e.Close(context.Background())
	}
	return nil
}
