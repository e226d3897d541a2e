package runner

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/lua"
)

const scanPage = 1000

// Check looks at every primary, and returns why any would be refused.
func (r *Runner) Check(ctx context.Context) error {
	nodes, err := r.primaries(ctx)
	for _, n := range nodes {
		_, nodeErr := detach(ctx, r, func() (*health, error) {
			h, err := n.probe()
			if err != nil {
				return nil, err
			}
			if err := h.refusal(lua.Grant); !errors.Is(err, errReplicasChange) {
				return h, err
			}
			return h, nil
		})
		if nodeErr != nil {
			err = errors.Join(err, fmt.Errorf("%w (server %s)", nodeErr, n.client.Options().Addr))
		}
	}
	return err
}

// Scan yields the keys on every primary that match a glob pattern, a page at a
// time. Pages may be empty, and a key may come twice.
func (r *Runner) Scan(ctx context.Context, pattern string) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		nodes, err := r.primaries(ctx)
		if err != nil {
			yield(nil, err)
		}
		for _, n := range nodes {
			for cursor, more := uint64(0), true; more; more = cursor != 0 {
				page, err := detach(ctx, r, func() (*redis.ScanCmd, error) {
					page := n.client.Scan(ctx, cursor, pattern, scanPage)
					return page, page.Err()
				})
				if err != nil {
					yield(nil, err)
					return
				}
				var keys []string
				if keys, cursor = page.Val(); !yield(keys, nil) {
					return
				}
			}
		}
	}
}

func (r *Runner) primaries(ctx context.Context) ([]*node, error) {
	return detach(ctx, r, func() (nodes []*node, err error) {
		if r.single != nil {
			return []*node{r.single}, nil
		}
		var mu sync.Mutex
		err = r.cluster.client.ForEachMaster(ctx, func(_ context.Context, client *redis.Client) error {
			mu.Lock()
			defer mu.Unlock()
			nodes = append(nodes, r.cluster.nodeOf(client))
			return nil
		})
		return nodes, err
	})
}

// detach runs io, which may ignore contexts, on a goroutine that ctx can walk away from.
func detach[T any](ctx context.Context, r *Runner, io func() (T, error)) (zero T, _ error) {
	if r.life.Err() != nil {
		return zero, errs.Closed
	}
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = io()
		done <- err
	}()

	select {
	case err := <-done:
		if err != nil {
			return zero, unavailable(err)
		}
		return value, nil
	case <-ctx.Done():
		return zero, unavailable(ctx.Err())
	}
}
