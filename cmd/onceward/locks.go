package main

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward"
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
			all, err := newLockers(s.client, config)
			if err != nil {
				return err
			}
			var reports []lockReport
			if len(names) > 0 {
				reports, err = all.named(ctx, names)
			} else if reports, err = all.held(ctx); err == nil {
				defer fmt.Fprintf(a.stderr, "%s held under the prefix %q\n", count(len(reports), "lock"), a.prefix)
			}
			if err != nil {
				return err
			}
			return printList(a, reports, "NAME", "KIND", "HOLDER", "LEASE", "WAITING")
		}),
	}
	cmd.Flags().BoolVar(&config.BareNames, "bare", false, "the service sets lock.Config.BareNames")
	return cmd
}

func (a *app) revokeCommand() *cobra.Command {
	var config lock.Config
	cmd := &cobra.Command{
		Use:   "revoke NAME HOLDER",
		Short: "Take a lock or permits from a holder that is stuck",
		Long:  "Take a lock or permits from a holder, as 'onceward locks' shows it. They are free once it has let go or its lease has ended.",
		Args:  cobra.ExactArgs(2),
		RunE: a.connected(func(ctx context.Context, s session, args []string) error {
			all, err := newLockers(s.client, config)
			if err != nil {
				return err
			}
			for _, revoke := range []func(context.Context, string, string) error{all.plain.Revoke, all.semaphore.Revoke, all.rw.Revoke} {
				if err = revoke(ctx, args[0], args[1]); !errors.Is(err, lock.ErrNotHeld) {
					break
				}
			}
			switch {
			case err != nil:
				return err
			case a.json:
				return printJSON(a.stdout, map[string]bool{"revoked": true})
			}
			_, err = fmt.Fprintln(a.stdout, "revoked: it is free once the holder has let go or its lease has ended")
			return err
		}),
	}
	cmd.Flags().BoolVar(&config.BareNames, "bare", false, "the service sets lock.Config.BareNames")
	return cmd
}

// lockers has one of each kind, since a name does not say which it belongs to.
type lockers struct {
	plain     *lock.Locker
	semaphore *lock.Semaphore
	rw        *lock.RW
}

func newLockers(c *onceward.Client, config lock.Config) (all lockers, _ error) {
	var errs [3]error
	all.plain, errs[0] = lock.New(c, config)
	all.semaphore, errs[1] = lock.NewSemaphore(c, 1, lock.Config{}) // Redis knows the limit of one that is held
	all.rw, errs[2] = lock.NewRW(c, lock.Config{})
	return all, errors.Join(errs[:]...)
}

func (all lockers) named(ctx context.Context, names []string) (reports []lockReport, _ error) {
	for _, name := range names {
		plain, plainErr := all.plain.Status(ctx, name)
		semaphore, semaphoreErr := all.semaphore.Status(ctx, name)
		rw, rwErr := all.rw.Status(ctx, name)
		if err := cmp.Or(plainErr, semaphoreErr, rwErr); err != nil {
			return nil, err
		}
		shared := append(reportsOnSemaphore(semaphore), reportsOnRW(rw)...)
		if plain.Holder != "" || len(shared) == 0 {
			reports = append(reports, reportsOnLock(plain)...)
		}
		reports = append(reports, shared...)
	}
	return reports, nil
}

func (all lockers) held(ctx context.Context) (reports []lockReport, _ error) {
	err := cmp.Or(
		gather(&reports, all.plain.All(ctx), reportsOnLock),
		gather(&reports, all.semaphore.All(ctx), reportsOnSemaphore),
		gather(&reports, all.rw.All(ctx), reportsOnRW))
	slices.SortStableFunc(reports, func(a, b lockReport) int {
		return cmp.Or(cmp.Compare(b.Waiting, a.Waiting), cmp.Compare(a.Name, b.Name))
	})
	return reports, err
}

func gather[S any](reports *[]lockReport, statuses iter.Seq2[S, error], report func(S) []lockReport) error {
	for status, err := range statuses {
		if err != nil {
			return err
		}
		*reports = append(*reports, report(status)...)
	}
	return nil
}

// A lockReport is about one holder.
type lockReport struct {
	Name        string `json:"name"`
	NameHex     string `json:"name_hex,omitempty"` // if the name is not text
	Kind        string `json:"kind"`
	Holder      string `json:"holder"`
	Label       string `json:"label,omitempty"`
	Permits     int    `json:"permits,omitempty"`
	Free        *int   `json:"free,omitempty"`
	LeaseMillis int64  `json:"lease_ms"`
	Waiting     int    `json:"waiting"`
}

func reportOnHolder(kind, name string, waiting int, holder lock.Holder) lockReport {
	r := lockReport{Name: name, Kind: kind, Holder: holder.ID, Label: holder.Label, LeaseMillis: holder.Lease.Milliseconds(), Waiting: waiting}
	if !utf8.ValidString(r.Name) {
		r.NameHex = hex.EncodeToString([]byte(r.Name))
	}
	return r
}

func reportsOnLock(s lock.Status) []lockReport {
	return []lockReport{reportOnHolder("lock", s.Name, s.Waiting, lock.Holder{ID: s.Holder, Label: s.Label, Lease: s.Lease})}
}

func reportsOnSemaphore(s lock.SharedStatus) (reports []lockReport) {
	for _, holder := range s.Holders {
		r := reportOnHolder("semaphore", s.Name, s.Waiting, holder)
		r.Permits, r.Free = holder.Permits, &s.Free
		reports = append(reports, r)
	}
	return reports
}

func reportsOnRW(s lock.SharedStatus) (reports []lockReport) {
	for _, holder := range s.Holders {
		kind := "read"
		if holder.Permits == lock.MaxPermits {
			kind = "write"
		}
		reports = append(reports, reportOnHolder(kind, s.Name, s.Waiting, holder))
	}
	return reports
}

func (r lockReport) cells() []string {
	kind, lease := r.Kind, time.Duration(r.LeaseMillis)*time.Millisecond
	if r.Free != nil {
		kind = fmt.Sprintf("%s (%d free)", count(r.Permits, "permit"), *r.Free)
	}
	return []string{shellWord(r.Name), kind, cmp.Or(r.Holder, "nobody"), lease.String(), strconv.Itoa(r.Waiting)}
}
