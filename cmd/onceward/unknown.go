package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward"
)

const progressEvery = time.Second

// A filter chooses among runs or flows.
type filter struct {
	cmd          *cobra.Command
	scope        string
	older, newer time.Duration
}

func filterOn(cmd *cobra.Command) *filter {
	f := &filter{cmd: cmd}
	cmd.Flags().StringVar(&f.scope, "scope", "", "only those of this scope")
	cmd.Flags().DurationVar(&f.older, "older-than", 0, "only those that began longer ago than this")
	cmd.Flags().DurationVar(&f.newer, "newer-than", 0, "only those that began more recently than this")
	return f
}

func (f *filter) admits(key onceward.Key, began time.Time) bool {
	age := time.Since(began)
	return (!f.cmd.Flags().Changed("scope") || key.Scope == f.scope) && (f.older == 0 || age > f.older) && (f.newer == 0 || age < f.newer)
}

func (a *app) unknownCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unknown",
		Short: "List the runs that may or may not have had their effect",
		Long: "List the runs that may or may not have had their effect, oldest first, those of tokens and flows included.\n" +
			"Each KEY can be pasted after 'onceward status' or 'onceward resolve'. Progress goes to standard error.",
		Args: cobra.NoArgs,
	}
	filter, search := filterOn(cmd), onceward.Search{}
	cmd.Flags().BoolVar(&search.Scan, "scan", false, "read every key, for runs that an earlier release left")
	cmd.RunE = a.connected(func(ctx context.Context, s session, _ []string) (searchErr error) {
		var found []unknownRun
		search.Progress = a.progress(&found)
		for run, err := range s.client.SearchUnknown(ctx, search) {
			if searchErr = err; err == nil && filter.admits(run.Key, run.Began) {
				found = append(found, unknownRun{refTo(run.Key, run.Attempt), run.Began.UTC(), about{run.Cause, run.Note, run.Instance}})
			}
		}

		// What was found is worth having even if the search was cut short.
		slices.SortFunc(found, func(a, b unknownRun) int {
			return cmp.Or(a.Began.Compare(b.Began), cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.ID, b.ID))
		})
		printErr := printList(a, found, "BEGAN", "NOTE", "CAUSE", "KEY")
		if searchErr != nil {
			return fmt.Errorf("the list is incomplete: %w", searchErr)
		}
		fmt.Fprintf(a.stderr, "%s under the prefix %q\n", count(len(found), "unknown run"), a.prefix)
		return printErr
	})
	return cmd
}

func (a *app) progress(found *[]unknownRun) func(records int) {
	told := time.Now()
	return func(records int) {
		if time.Since(told) >= progressEvery {
			told = time.Now()
			fmt.Fprintf(a.stderr, "scanning: %s among %s so far\n", count(len(*found), "unknown run"), count(records, "record"))
		}
	}
}

type about struct {
	Cause    string `json:"cause,omitempty"`
	Note     string `json:"note,omitempty"`
	Instance string `json:"instance,omitempty"`
}

type unknownRun struct {
	keyRef
	Began time.Time `json:"began"`
	about
}

func (r unknownRun) cells() []string {
	return []string{r.Began.Format(time.RFC3339), cell(r.Note), cell(r.Cause), r.String()}
}

// cell cuts text to the width of a column. 'onceward status' and --json show all of it.
func cell(text string) string {
	if runes := []rune(text); len(runes) > 64 {
		return string(runes[:63]) + "…"
	}
	return cmp.Or(text, "-")
}
