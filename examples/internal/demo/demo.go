// Package demo gives the examples a Redis, so that they run with nothing installed.
package demo

import (
	"context"
	"errors"
	"fmt"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
)

// A Redis is one server that has answered.
type Redis struct {
	options  redis.Options
	embedded *miniredis.Miniredis
}

// Open connects to url, or starts an embedded server on loopback if that is empty.
func Open(ctx context.Context, url string) (*Redis, error) {
	if url == "" {
		embedded, err := miniredis.Run()
		if err != nil {
			return nil, err
		}
		embedded.ClockTTL(true) // or nothing would expire
		return &Redis{options: redis.Options{Addr: embedded.Addr()}, embedded: embedded}, nil
	}

	options, err := redis.ParseURL(url)
	if err != nil {
		// The parser's own error can quote the password.
		return nil, errors.New("REDIS_URL is not of the form redis://[user:password@]host:port")
	}
	r := &Redis{options: *options}
	rdb := r.NewClient()
	defer rdb.Close()
	if err := rdb.Ping(ctx).Err(); err != nil {
		return nil, fmt.Errorf("the Redis at %s: %w", options.Addr, err)
	}
	return r, nil
}

// NewClient returns a client with connections of its own, as each instance has.
func (r *Redis) NewClient() *redis.Client {
	options := r.options
	return redis.NewClient(&options)
}

// String says which server it is.
func (r *Redis) String() string {
	if r.embedded != nil {
		return "an embedded Redis"
	}
	return "the Redis at " + r.options.Addr
}

// Close stops the server if it is embedded.
func (r *Redis) Close() {
	if r.embedded != nil {
		r.embedded.Close()
	}
}
