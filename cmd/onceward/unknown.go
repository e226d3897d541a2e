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

func (a *app) unknownCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "unknown",
		Short: "List the runs that may or may not have had their effect",
		Long: "List the runs that may or may not have had their effect, oldest first, those of tokens included.\n" +
			"Each KEY can be pasted after 'onceward status' or 'onceward resolve'. Progress goes to standard error.",
		Args: cobra.NoArgs,
		RunE: a.connected(func(ctx context.Context, s session, _ []string) error {
			scan := scan{app: a, told: time.Now()}
			err := scan.through(ctx, s, "")
			if err == nil {
				err = scan.through(ctx, s, onceward.TokenKind)
			}

			// What was found is worth having even if the scan was cut short.
			slices.SortFunc(scan.found, func(a, b unknownRun) int {
				return cmp.Or(a.Began.Compare(b.Began), cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.ID, b.ID))
			})
			printErr := printList(a, scan.found, "BEGAN", "KEY")
			if err != nil {
				return fmt.Errorf("the list is incomplete: %w", err)
			}
			fmt.Fprintf(a.stderr, "%s under the prefix %q\n", &scan, a.prefix)
			return printErr
		}),
	}
}

type unknownRun struct {
	keyRef
	Began time.Time `json:"began"`
}

func (r unknownRun) cells() []string { return []string{r.Began.Format(time.RFC3339), r.String()} }

type scan struct {
	app     *app
	records int
	found   []unknownRun
	told    time.Time
}

func (s *scan) through(ctx context.Context, session session, kind onceward.Kind) error {
	before := s.records
	for run, err := range session.client.UnknownRunsOf(ctx, kind, func(records int) { s.advance(before + records) }) {
		if err != nil {
			return err
		}
		run.Key.Kind = kind
		s.found = append(s.found, unknownRun{refTo(run.Key, run.Attempt), run.Began.UTC()})
	}
	return nil
}

func (s *scan) advance(records int) {
	if s.records = records; time.Since(s.told) >= progressEvery {
		s.told = time.Now()
		fmt.Fprintf(s.app.stderr, "scanning: %s so far\n", s)
	}
}

func (s *scan) String() string {
	return count(len(s.found), "unknown run") + " among " + count(s.records, "record")
}
