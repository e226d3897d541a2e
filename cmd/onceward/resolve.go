package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/textproto"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/oncehttp"
)

// A verdict is what the operator has found out about a run.
type verdict struct {
	happened, didNotHappen  bool
	result, failed, message string
	httpStatus              int
}

func (a *app) resolveCommand() *cobra.Command {
	var ref keyRef
	var v verdict
	cmd := &cobra.Command{
		Use:   "resolve (--happened | --did-not-happen | --failed CODE) ([--scope SCOPE] ID | --stdin)",
		Short: "Settle an unknown run, once you know what it did",
		Example: `  onceward resolve --happened --result '{"charge":"ch_1"}' --scope acme order-7
  onceward resolve --failed declined --message 'no funds' --scope acme order-7
  onceward resolve --did-not-happen --scope acme order-7
  onceward resolve --happened --http-status 201 --header 'Location: /orders/7' --scope http:ann 4f1c
  onceward unknown --json --scope acme | onceward resolve --did-not-happen --stdin`,
		Args: cobra.MaximumNArgs(1),
	}
	flags := cmd.Flags()
	ref.addFlags(cmd)
	flags.BoolVar(&v.happened, "happened", false, "the run had its effect; retries get --result, or else ErrResultLost")
	flags.StringVar(&v.result, "result", "", "the `JSON` that the run would have returned")
	flags.StringVar(&v.failed, "failed", "", "the run was refused for good; retries get a FinalError with this `code`")
	flags.StringVar(&v.message, "message", "", "the `text` of that FinalError")
	flags.BoolVar(&v.didNotHappen, "did-not-happen", false, "the run had no effect; the next retry runs again")

	flags.IntVar(&v.httpStatus, "http-status", 0, "the run was a request under oncehttp; retries get this `status`, with --result as the body")
	headers := flags.StringArray("header", nil, "a `'Name: value'` of that response; may be repeated")
	correct := flags.Bool("correct", false, "replace the answer of a key that is done, as after a mistaken --result")
	fromStdin := flags.Bool("stdin", false, "resolve every key on standard input, as 'onceward unknown --json' prints them")

	cmd.RunE = a.connected(func(ctx context.Context, s session, args []string) error {
		resolution, consequence, err := v.resolution(flags.Changed("result"), *headers)
		if err != nil {
			return err
		}
		if *correct {
			resolution = resolution.Correcting()
		}
		resolve := func(ref keyRef) error { return a.resolve(ctx, s.client, ref, resolution, consequence) }
		switch {
		case *fromStdin && len(args) == 0 && ref == keyRef{}:
			return a.eachKeyOnStdin(resolve)
		case *fromStdin || len(args) == 0:
			return errors.New("give either one key or --stdin")
		}
		ref.ID = args[0]
		return resolve(ref)
	})
	return cmd
}

// eachKeyOnStdin reads all the keys before it acts on any, and goes on past one that fails.
func (a *app) eachKeyOnStdin(act func(keyRef) error) error {
	var refs []keyRef
	for decoder := json.NewDecoder(a.stdin); ; {
		var ref keyRef
		if err := decoder.Decode(&ref); errors.Is(err, io.EOF) {
			break
		} else if err != nil || ref.ID == "" {
			return fmt.Errorf("nothing was changed: key %d on standard input is not as 'onceward unknown --json' prints it", len(refs)+1)
		}
		refs = append(refs, ref)
	}
	failed := 0
	for _, ref := range refs {
		if err := act(ref); err != nil {
			failed++
			fmt.Fprintf(a.stderr, "%s: %s\n", visible(ref.String()), errorLine(err))
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %s failed", failed, count(len(refs), "key"))
	}
	return nil
}

func (a *app) resolve(ctx context.Context, c *onceward.Client, ref keyRef, resolution onceward.Resolution, consequence string) error {
	key, err := ref.find(ref.ID)
	if err != nil {
		return err
	}
	if err := c.Resolve(ctx, key, resolution.OfAttempt(ref.Attempt)); err != nil {
		return explainUnresolved(ctx, c, key, err)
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
}

func (v verdict) response(headers []string) (_ oncehttp.Response, err error) {
	header, err := textproto.NewReader(bufio.NewReader(strings.NewReader(strings.Join(append(headers, "\n"), "\n")))).ReadMIMEHeader()
	if err != nil {
		return oncehttp.Response{}, errors.New("a --header is not of the form 'Name: value'")
	}
	if header.Get("Content-Type") == "" && json.Valid([]byte(v.result)) {
		header.Set("Content-Type", "application/json")
	}
	return oncehttp.Response{Status: v.httpStatus, Header: http.Header(header), Body: []byte(v.result)}, nil
}

// resolution goes by the flags' values, so that --happened=false decides nothing.
func (v verdict) resolution(hasResult bool, headers []string) (_ onceward.Resolution, consequence string, err error) {
	switch {
	case v == verdict{happened: true, result: v.result, httpStatus: v.httpStatus} && v.httpStatus != 0:
		response, err := v.response(headers)
		return oncehttp.Happened(response), "retries get the response", err
	case v.httpStatus != 0 || len(headers) > 0:
		err = errors.New("--header needs --http-status, which needs --happened")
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
		if status, err := c.Status(ctx, key); err == nil && status.State == onceward.Done {
			return errors.New("nothing was changed: the key is done, and only an unknown run can be resolved; --correct replaces its answer")
		} else if err == nil {
			return fmt.Errorf("nothing was changed: the key is %s, and only an unknown run can be resolved", status.State)
		}
	}
	return err
}
