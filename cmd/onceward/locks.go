package main

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/lock"
)

func (a *app) locksCommand() *cobra.Command {
	var config lock.Config
	cmd := &cobra.Command{
		Use:   "locks [NAME...]",
		Short: "Show who holds each lock and how many wait for it",
		Long:  "Show who holds each named lock and how many wait for it. With no name, list every held lock, longest queue first.",
		RunE: a.connected(func(ctx context.Context, s session, names []string) error {
			if config.BareNames && len(names) == 0 {
				return errors.New("with --bare, name the locks: they cannot be told from other keys")
			}
			locker, err := lock.New(s.client, config)
			if err != nil {
				return err
			}
			var reports []lockReport
			if len(names) > 0 {
				reports, err = namedLocks(ctx, locker, names)
			} else if reports, err = heldLocks(ctx, locker); err == nil {
				defer fmt.Fprintf(a.stderr, "%s held under the prefix %q\n", count(len(reports), "lock"), a.prefix)
			}
			if err != nil {
				return err
			}
			return printList(a, reports, "NAME", "HOLDER", "LEASE", "WAITING")
		}),
	}
	cmd.Flags().BoolVar(&config.BareNames, "bare", false, "the service sets lock.Config.BareNames")
	return cmd
}

func namedLocks(ctx context.Context, locker *lock.Locker, names []string) (reports []lockReport, _ error) {
	for _, name := range names {
		status, err := locker.Status(ctx, name)
		if err != nil {
			return nil, err
		}
		reports = append(reports, reportOnLock(status))
	}
	return reports, nil
}

func heldLocks(ctx context.Context, locker *lock.Locker) (reports []lockReport, _ error) {
	for status, err := range locker.All(ctx) {
		if err != nil {
			return nil, err
		}
		reports = append(reports, reportOnLock(status))
	}
	slices.SortFunc(reports, func(a, b lockReport) int {
		return cmp.Or(cmp.Compare(b.Waiting, a.Waiting), cmp.Compare(a.Name, b.Name))
	})
	return reports, nil
}

type lockReport struct {
	Name        string `json:"name"`
	NameHex     string `json:"name_hex,omitempty"` // if the name is not text
	Holder      string `json:"holder"`
	LeaseMillis int64  `json:"lease_ms"`
	Waiting     int    `json:"waiting"`
}

func reportOnLock(status lock.Status) lockReport {
	r := lockReport{Name: status.Name, Holder: status.Holder, LeaseMillis: status.Lease.Milliseconds(), Waiting: status.Waiting}
	if !utf8.ValidString(r.Name) {
		r.NameHex = hex.EncodeToString([]byte(r.Name))
	}
	return r
}

func (r lockReport) cells() []string {
	lease := time.Duration(r.LeaseMillis) * time.Millisecond
	return []string{shellWord(r.Name), cmp.Or(r.Holder, "nobody"), lease.String(), strconv.Itoa(r.Waiting)}
}
