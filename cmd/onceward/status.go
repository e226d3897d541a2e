package main

import (
	"context"
	"errors"
	"io"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward"
)

func (a *app) statusCommand() *cobra.Command {
	var ref keyRef
	var showResult bool
	cmd := &cobra.Command{
		Use:     "status [--scope SCOPE] ID",
		Short:   "Say what became of a key",
		Example: "  onceward status --scope acme order-7",
		Args:    cobra.ExactArgs(1),
		RunE: a.connected(func(ctx context.Context, s session, args []string) error {
			key, err := ref.find(args[0])
			if err != nil {
				return err
			}
			status, err := s.client.Status(ctx, key)
			if err != nil {
				return err
			}
			report := reportOn(refTo(key, status.Attempt), status, showResult)
			if a.json {
				return printJSON(a.stdout, report)
			}
			return report.print(a.stdout)
		}),
	}
	ref.addFlags(cmd)
	cmd.Flags().BoolVar(&showResult, "show-result", false, "print the stored result, which may be private")
	return cmd
}

type statusReport struct {
	keyRef
	about
	State       onceward.State `json:"state"`
	Began       time.Time      `json:"began,omitzero"`
	TTLMillis   int64          `json:"ttl_ms,omitempty"`
	Guarded     bool           `json:"guarded"`
	FinalCode   string         `json:"final_code,omitempty"`
	Error       string         `json:"error,omitempty"`
	ResultBytes int            `json:"result_bytes,omitempty"`
	Result      string         `json:"result,omitempty"`
	ResultRaw   []byte         `json:"result_base64,omitempty"` // if it is not text
}

func reportOn(ref keyRef, status onceward.Status, showResult bool) statusReport {
	r := statusReport{
		keyRef: ref, State: status.State, Began: status.Began.UTC(), TTLMillis: status.TTL.Milliseconds(),
		about: about{status.Cause, status.Note, status.Instance}, Guarded: status.Guarded, ResultBytes: len(status.Result),
	}
	if status.Err != nil {
		r.Error = status.Err.Error()
	}
	if final, ok := errors.AsType[*onceward.FinalError](status.Err); ok {
		r.FinalCode = final.Code
	}
	if showResult && utf8.Valid(status.Result) {
		r.Result = string(status.Result)
	} else if showResult {
		r.ResultRaw = status.Result
	}
	return r
}

var meanings = map[onceward.State]string{
	onceward.Absent:   "never run, released, or past its retention",
	onceward.Running:  "an instance holds its lease",
	onceward.Done:     "retries get the stored answer",
	onceward.Unknown:  "it may or may not have had its effect; find out, then use 'onceward resolve'",
	onceward.Issued:   "the token can be used",
	onceward.Consumed: "the token is spent",
}

func (r statusReport) print(w io.Writer) error {
	t := newTable(w)
	t.row("key", r.String())
	t.row("state", string(r.State)+": "+meanings[r.State])
	if !r.Began.IsZero() {
		t.row("began", r.Began.Format(time.RFC3339))
	}
	if r.TTLMillis > 0 {
		t.row("kept for", (time.Duration(r.TTLMillis) * time.Millisecond).Round(time.Second).String())
	}
	for _, row := range [][]string{{"note", r.Note}, {"cause", r.Cause}, {"instance", r.Instance}, {"error", r.Error}} {
		if row[1] != "" {
			t.row(row...)
		}
	}
	if shown := r.Result + string(r.ResultRaw); shown != "" {
		t.row("result", shown)
	} else if r.ResultBytes > 0 {
		t.row("result", count(r.ResultBytes, "byte")+"; --show-result prints it")
	}
	if r.Guarded {
		t.row("guard", "First has seen this key")
	}
	return t.Flush()
}
