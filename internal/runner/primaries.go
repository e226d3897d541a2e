package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"iter"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/health"
	"github.com/onceward/onceward/internal/rediserr"
	"github.com/onceward/onceward/lua"
)

const scanPage = 1000

// A Report is what Check found of one primary.
type Report struct {
	Addr       string
	Err        error     // why it would be refused
	Alone      bool      // it grants with no replica to confirm
	DataLostAt time.Time // when it last may have lost writes, if that is known
}

// Check judges every primary as a call would, and then makes a real call on it.
func (r *Runner) Check(ctx context.Context) ([]Report, error) {
	nodes, err := r.primaries(ctx)
	reports := make([]Report, len(nodes))
	for i, n := range nodes {
		reports[i] = Report{Addr: n.options.Addr, Err: r.check(ctx, n)}
		v := n.view.Load()
		reports[i].Alone, reports[i].DataLostAt = v.Alone(), v.LostTime()
	}
	return reports, err
}

func (r *Runner) check(ctx context.Context, n *node) error {
	key, err := detach(ctx, r, func() (string, error) {
		if _, err := n.sharedProbe(); err != nil {
			return "", err
		}
		if err := n.view.Load().Refusal(lua.Grant); err != nil && !errors.Is(err, health.ErrChanging) {
			return "", err
		}
		// A primary that gains a replica is sent WAIT from then on.
		if err := n.command(redis.NewIntCmd(ctx, "wait", 0, 1)); rediserr.Of(err) == rediserr.Denied {
			return "", err
		}
		return n.markerKey(), nil
	})
	if err != nil || n.view.Load().Refusal(lua.Grant) != nil { // calls will wait for its replicas to settle
		return err
	}
	trial := NewOp(lua.ServerTrial, key+rand.Text())
	trial.redirect = n
	_, err = r.Do(ctx, trial)
	return err
}

// command sends plain commands.
func (n *node) command(commands ...redis.Cmder) error {
	now := time.Now()
	n.use(now)
	defer n.done()
	c, _, err := n.take(lua.Unreplicated)
	if err != nil {
		return err
	}
	if err = n.run(c, &now, commands...); rediserr.Of(err).IsOutage() {
		n.fail(c, err)
	} else {
		n.put(c, time.Now())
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
				page := redis.NewScanCmd(ctx, nil, "scan", cursor, "match", pattern, "count", scanPage)
				if _, err := detach(ctx, r, func() (bool, error) { return true, n.command(page) }); err != nil {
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
			nodes = append(nodes, r.cluster.nodeAt(client.Options()))
			return nil
		})
		return nodes, err
	})
}

// detach runs io, which may ignore contexts, on a goroutine that ctx can walk away from.
// It has a second try, since an idle connection may have died with a server that is back.
func detach[T any](ctx context.Context, r *Runner, io func() (T, error)) (zero T, _ error) {
	if r.life.Err() != nil {
		return zero, errs.ErrClosed
	}
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		if value, err = io(); isOutage(err) && ctx.Err() == nil {
			value, err = io()
		}
		done <- err
	}()

	select {
	case err := <-done:
		if err != nil {
			return zero, r.explain(err)
		}
		return value, nil
	case <-ctx.Done():
		return zero, r.explain(ctx.Err())
	}
}
