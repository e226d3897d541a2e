package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
)

func (a *app) eraseCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "erase SCOPE",
		Short:   "Remove what is stored of one scope's results, and keep that its actions happened",
		Example: "  onceward erase http:customer-7",
		Args:    cobra.ExactArgs(1),
		RunE: a.connected(func(ctx context.Context, s session, args []string) error {
			erasure, err := s.client.Erase(ctx, args[0])
			if err != nil {
				return err
			}
			if a.json {
				err = printJSON(a.stdout, map[string]int{"erased": erasure.Erased, "skipped": erasure.Skipped})
			} else {
				_, err = fmt.Fprintln(a.stdout, "erased", count(erasure.Erased, "record"))
			}
			if erasure.Skipped > 0 {
				return fmt.Errorf("skipped %s of running or unfinished work; erase again when that has ended", count(erasure.Skipped, "record"))
			}
			return err
		}),
	}
}
