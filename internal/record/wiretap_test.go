package record_test

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"
)

// A wiretap is a go-redis hook that copies the last script call of a lone caller.
type wiretap struct{ last []any }

func (*wiretap) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (*wiretap) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (w *wiretap) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		if name := commands[0].Name(); name == "evalsha" || name == "eval" {
			w.last = slices.Clone(commands[0].Args())
			for i, arg := range w.last {
				if text, ok := arg.(*string); ok {
					w.last[i] = *text
				}
			}
		}
		return next(ctx, commands)
	}
}
