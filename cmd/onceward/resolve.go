package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward"
)

// A verdict is what the operator has found out about a run.
type verdict struct {
	happened, didNotHappen  bool
	result, failed, message string
}

func (a *app) resolveCommand() *cobra.Command {
	var ref keyRef
	var v verdict
	cmd := &cobra.Command{
		Use:   "resolve (--happened | --did-not-happen | --failed CODE) [--scope SCOPE] ID",
		Short: "Settle an unknown run, once you know what it did",
		Example: `  onceward resolve --happened --result '{"charge":"ch_1"}' --scope acme order-7
  onceward resolve --failed declined --message 'no funds' --scope acme order-7
  onceward resolve --did-not-happen --scope acme order-7`,
		Args: cobra.ExactArgs(1),
	}
	flags := cmd.Flags()
	ref.addFlags(cmd)
	flags.BoolVar(&v.happened, "happened", false, "the run had its effect; retries get --result, or else ErrResultLost")
	flags.StringVar(&v.result, "result", "", "the `JSON` that the run would have returned")
	flags.StringVar(&v.failed, "failed", "", "the run was refused for good; retries get a FinalError with this `code`")
	flags.StringVar(&v.message, "message", "", "the `text` of that FinalError")
	flags.BoolVar(&v.didNotHappen, "did-not-happen", false, "the run had no effect; the next retry runs again")

	cmd.RunE = a.connected(func(ctx context.Context, s session, args []string) error {
		resolution, consequence, err := v.resolution(flags.Changed("result"))
		if err != nil {
			return err
		}
		key, err := ref.find(args[0])
		if err != nil {
			return err
		}
		if err := s.client.Resolve(ctx, key, resolution.OfAttempt(ref.Attempt)); err != nil {
			return explainUnresolved(ctx, s.client, key, err)
		}

		resolved := refTo(key, "")
		if a.json {
			return printJSON(a.stdout, struct {
				keyRef
				Resolved bool `json:"resolved"`
			}{resolved, true})
		}
		_, err = fmt.Fprintf(a.stdout, "resolved %s: %s\n", resolved, consequence)
		return err
	})
	return cmd
}

// resolution goes by the flags' values, so that --happened=false decides nothing.
func (v verdict) resolution(hasResult bool) (_ onceward.Resolution, consequence string, err error) {
	switch {
	case v == verdict{didNotHappen: true} && !hasResult:
		return onceward.DidNotHappen(), "the next retry runs again", nil
	case v == verdict{happened: true} && !hasResult:
		return onceward.HappenedWithoutResult(), "retries are told that it was done, and get no result", nil
	case v == verdict{happened: true, result: v.result} && json.Valid([]byte(v.result)):
		return onceward.Happened(json.RawMessage(v.result)), "retries get the result", nil
	case v == verdict{happened: true, result: v.result}:
		err = errors.New("--result is not JSON; a string needs its double quotes")
	case v == verdict{failed: v.failed, message: v.message} && v.failed != "" && !hasResult:
		return onceward.Failed(v.failed, v.message), "retries get the error", nil
	default:
		err = errors.New("give one of --happened [--result JSON], --failed CODE [--message TEXT] and --did-not-happen")
	}
	return onceward.Resolution{}, "", err
}

func explainUnresolved(ctx context.Context, c *onceward.Client, key onceward.Key, err error) error {
	if errors.Is(err, onceward.ErrUnavailable) {
		return fmt.Errorf("%w; 'onceward status' tells whether the resolution was stored", err)
	}
	if errors.Is(err, onceward.ErrLaterAttempt) {
		return errors.New("nothing was changed: the key has been tried again, and the later attempt may have had its effect; " +
			"get the key with its --attempt from 'onceward status', look into it again, and resolve that")
	}
	if errors.Is(err, onceward.ErrNotUnknown) {
		if status, err := c.Status(ctx, key); err == nil {
			return fmt.Errorf("nothing was changed: the key is %s, and only an unknown run can be resolved", status.State)
		}
	}
	return err
}
