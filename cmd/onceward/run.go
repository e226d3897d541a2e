package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/lock"
)

// The exit codes of 'run' that are not the child's. They are those of sysexits.h and of env(1).
const (
	exitBusy      = 75
	exitRunFailed = 125
	exitNotFound  = 127
)

// An exitError ends the command with a code of its own.
type exitError struct {
	code  int
	cause error // may be nil
}

func (e exitError) Error() string { return fmt.Sprint("exit code ", e.code, ": ", e.cause) }

// A job is what 'run' has been asked for.
type job struct {
	*app
	argv        []string
	lock        string
	config      lock.Config
	wait        time.Duration
	waitForEver bool
	key         onceward.Key
	keep        time.Duration
}

func (a *app) runCommand() *cobra.Command {
	j := job{app: a}
	cmd := &cobra.Command{
		Use:   "run (--lock NAME | --once KEY) -- COMMAND [ARG...]",
		Short: "Run a command under a lock, or once across all hosts",
		Long: "Run a command under a lock, or once across all hosts. It is killed if the lease is lost. The exit code is the command's, or:\n" +
			"0 if --once skipped it, 75 if the lock stayed held, 125 if onceward failed, 127 if the command could not be started.",
		Example: `  onceward run --lock backup -- ./backup.sh
  onceward run --once "report-$(date -u +%F)" -- ./report.sh`,
		Args: cobra.MinimumNArgs(1),
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&j.lock, "lock", "", "hold the lock of this `name`; the command finds its fence in $ONCEWARD_FENCE")
	flags.DurationVar(&j.wait, "wait", 0, "give up on the lock after this long; 0 tries once (default: never)")
	flags.DurationVar(&j.config.Lease, "lease", 0, "how long the lock outlives a host that dies (default 10s)")
	flags.BoolVar(&j.config.BareNames, "bare", false, "as lock.Config.BareNames")
	flags.StringVar(&j.key.ID, "once", "", "skip the command if any host has run it with this `key`")
	flags.StringVar(&j.key.Scope, "scope", "", "the key's scope")
	flags.DurationVar(&j.keep, "keep", 24*time.Hour, "how long the key is remembered after the command has ended")
	allowEviction := flags.Bool("allow-eviction", false, "accept a Redis that may evict keys")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		j.argv, j.waitForEver, a.refuseEviction = args, !flags.Changed("wait"), !*allowEviction
		err := a.connected(func(ctx context.Context, s session, _ []string) error {
			// An empty variable in a script must not run the command unprotected.
			if flags.Changed("lock") != (j.lock != "") || flags.Changed("once") != (j.key.ID != "") || j.lock+j.key.ID == "" {
				return errors.New("give --lock NAME or --once KEY, and neither empty")
			}
			return j.locked(ctx, s.client)
		})(cmd, args)
		if exit, ok := errors.AsType[exitError](err); ok || err == nil {
			return exit
		}
		return exitError{exitRunFailed, err}
	}
	return cmd
}

func (j job) locked(ctx context.Context, c *onceward.Client) error {
	if j.lock == "" {
		return j.once(ctx, c, nil)
	}
	j.config.Label = c.Config().Instance
	locker, err := lock.New(c, j.config)
	if err != nil {
		return err
	}
	with := locker.With
	if j.wait > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, j.wait)
		defer cancel()
	} else if !j.waitForEver {
		with = locker.TryWith
	}
	err = with(ctx, j.lock, func(ctx context.Context, fence int64) error {
		return j.once(ctx, c, []string{"ONCEWARD_FENCE=" + strconv.FormatInt(fence, 10)})
	})
	switch {
	case errors.Is(err, lock.ErrHeld):
		return exitError{exitBusy, lock.ErrHeld}
	case errors.Is(err, lock.ErrLost):
		return lock.ErrLost
	}
	return err
}

func (j job) once(ctx context.Context, c *onceward.Client, env []string) error {
	if j.key.ID == "" {
		code, err := j.execute(ctx, env)
		return cmp.Or(err, error(exitError{code: code}))
	}
	var ran bool
	code, err := onceward.Do(ctx, c, j.key, func(ctx context.Context) (int, error) {
		ran = true
		return j.execute(ctx, env)
	}, onceward.WithWait(0), onceward.WithRetention(j.keep), onceward.WithLongestRun(365*24*time.Hour), onceward.WithNote("onceward run "+j.argv[0]))
	if !ran && (err == nil || errors.Is(err, onceward.ErrInProgress) || errors.Is(err, onceward.ErrResultLost)) {
		return nil // in silence, since cron mails whatever is printed
	}
	return cmp.Or(err, error(exitError{code: code}))
}

// execute runs the child, and kills it when ctx ends: by then the lease is all but over.
func (j job) execute(ctx context.Context, env []string) (code int, _ error) {
	child := exec.CommandContext(ctx, j.argv[0], j.argv[1:]...)
	child.Stdin, child.Stdout, child.Stderr, child.Env = j.stdin, j.stdout, j.stderr, append(os.Environ(), env...)
	code, err := supervise(child)
	switch {
	case child.Process == nil:
		return 0, onceward.NotDone(exitError{exitNotFound, err})
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	}
	return code, nil
}
