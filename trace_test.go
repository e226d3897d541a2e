package onceward_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/rig"
)

// printer is a go-redis hook that logs as go-redis's own example does, and prints arguments as redisotel does.
type printer struct{ log io.Writer }

func (printer) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (printer) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (p printer) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		err := next(ctx, commands)
		for _, command := range commands {
			_, _ = fmt.Fprintln(p.log, command, command.Args())
		}
		return err
	}
}

func TestHooksThatPrintCommandsSeeNoKeyOrResult(t *testing.T) {
	d, trace := rig.Shared(t, rig.Miniredis), new(fixture.Witness)
	rdb := d.Client(t)
	rdb.AddHook(printer{trace})
	a := fixture.On(t, rdb, onceward.Config{Prefix: d.Prefix})
	for id, result := range map[string]string{"order-1": "receipt", "order-2": largeResult} {
		a.WantRun(onceward.Key{ID: id}, result)
		a.WantReplay(onceward.Key{ID: id}, result)
	}
	for text, want := range map[string]bool{"evalsha": true, "set": true, "get": true, "order-": false, "receipt": false} {
		fixture.Equal(t, "the trace has "+text, strings.Contains(trace.Log(), text), want)
	}
}
