package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/flow"
)

func (a *app) flowsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "flows",
		Short: "List the unfinished flows, show one, or abandon one",
		Long:  "List the unfinished flows, oldest first. Each FLOW can be pasted after 'onceward flows show' or 'onceward flows abandon'.",
		Args:  cobra.NoArgs,
	}
	filter := filterOn(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, s session, _ []string) error {
		var found []flowRef
		for f, err := range flow.Unfinished(ctx, s.client) {
			if err != nil {
				return err
			}
			if filter.admits(f.Key, f.Began) {
				found = append(found, flowRef{f.Name, refTo(f.Key, ""), f.Began.UTC()})
			}
		}
		slices.SortFunc(found, func(a, b flowRef) int { return a.Began.Compare(b.Began) })
		defer fmt.Fprintf(a.stderr, "%s under the prefix %q\n", count(len(found), "unfinished flow"), a.prefix)
		return printList(a, found, "BEGAN", "FLOW")
	})
	cmd.AddCommand(
		a.flowCommand("show", "Show a flow and its steps", a.showFlow),
		a.flowCommand("abandon", "End a flow that can never end by itself; nothing is undone", a.abandonFlow))
	return cmd
}

type flowRef struct {
	Name string `json:"name"`
	keyRef
	Began time.Time `json:"began,omitzero"`
}

func (r flowRef) String() string  { return shellWord(r.Name) + " " + r.keyRef.String() }
func (r flowRef) cells() []string { return []string{r.Began.Format(time.RFC3339), r.String()} }

func (a *app) flowCommand(verb, short string, body func(context.Context, *onceward.Client, string, onceward.Key) error) *cobra.Command {
	var ref keyRef
	cmd := &cobra.Command{Use: verb + " NAME [--scope SCOPE] ID", Short: short, Args: cobra.ExactArgs(2)}
	ref.addScopeFlags(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, s session, args []string) error {
		key, err := ref.find(args[1])
		if err != nil {
			return err
		}
		return body(ctx, s.client, args[0], key)
	})
	return cmd
}

type flowReport struct {
	flowRef
	State    string       `json:"state"`
	Cause    string       `json:"cause,omitempty"`
	Deadline time.Time    `json:"deadline,omitzero"`
	Steps    []stepReport `json:"steps,omitempty"`
}

type stepReport struct {
	Name string `json:"name"`
	statusReport
}

func (a *app) showFlow(ctx context.Context, c *onceward.Client, name string, key onceward.Key) error {
	status, err := flow.Inspect(ctx, c, name, key)
	if err != nil {
		return err
	}
	r := flowReport{flowRef{name, refTo(key, ""), status.Began.UTC()}, string(status.State), status.Cause, status.Deadline.UTC(), nil}
	if status.State == onceward.Unknown {
		r.State = "unfinished"
	} else if status.Err != nil {
		r.Cause = status.Err.Error()
	}
	for _, step := range status.Steps {
		r.Steps = append(r.Steps, stepReport{step.Name, reportOn(refTo(step.Key, step.Attempt), step.Status, false)})
	}
	if a.json {
		return printJSON(a.stdout, r)
	}

	t := newTable(a.stdout)
	t.row("flow", r.String())
	t.row("state", r.State)
	if r.Cause != "" {
		t.row("cause", r.Cause)
	}
	if !status.Deadline.IsZero() {
		t.row("began", r.Began.Format(time.RFC3339))
		t.row("deadline", r.Deadline.Format(time.RFC3339))
	}
	for _, step := range r.Steps {
		t.row("step", step.Name+": "+string(step.State))
		if step.State == onceward.Unknown {
			t.row("", step.Cause)
			t.row("", "to settle it, add --happened --result JSON, --failed CODE or --did-not-happen to:")
			t.row("", "onceward resolve "+step.String())
		}
	}
	return t.Flush()
}

func (a *app) abandonFlow(ctx context.Context, c *onceward.Client, name string, key onceward.Key) error {
	if err := flow.Abandon(ctx, c, name, key); err != nil {
		return err
	}
	ref := flowRef{Name: name, keyRef: refTo(key, "")}
	if a.json {
		return printJSON(a.stdout, ref)
	}
	_, err := fmt.Fprintf(a.stdout, "abandoned %s: retries get the error %s\n", ref, flow.CodeAbandoned)
	return err
}
