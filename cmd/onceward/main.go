// Onceward is the operator's command: it checks that a Redis is safe to rely on,
// shows what became of a key, settles runs and flows, erases a scope, and takes, lists and revokes locks.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/keys"
)

const (
	exitUnsafe = 1 // doctor's verdict
	exitFailed = 2 // the command could not do its job
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	logging.Disable() // go-redis would print each failed dial
	code := run(ctx, os.Args[1:], os.Getenv, os.Stdin, os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

// An app is one run of the command.
type app struct {
	getenv         func(string) string
	stdin          io.Reader
	stdout, stderr io.Writer

	url, caFile, keysFile, prefix string
	timeout                       time.Duration
	refuseEviction                bool // as the command that takes locks and keys must
	json                          bool
}

func run(ctx context.Context, args []string, getenv func(string) string, stdin io.Reader, stdout, stderr io.Writer) (exitCode int) {
	a := &app{getenv: getenv, stdin: stdin, stdout: stdout, stderr: stderr}
	root := &cobra.Command{
		Use:           "onceward",
		Short:         "Look after the Redis behind a service that uses Onceward",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}

	// The environment is no flag's default, since --help would print its password.
	flags := root.PersistentFlags()
	flags.StringVar(&a.url, "url", "", "Redis `URL`; add ?master_name=NAME for Sentinel (default $REDIS_URL, or "+defaultURL+")")
	flags.StringVar(&a.caFile, "cacert", "", "PEM `file` of the authorities to trust for a rediss:// URL")
	flags.StringVar(&a.keysFile, "keys-file", "", "`file` of the service's Config.EncryptionKeys in base64, one a line (default: those in $ONCEWARD_KEYS)")
	flags.StringVar(&a.prefix, "prefix", keys.DefaultPrefix, "the service's Config.Prefix")
	flags.DurationVar(&a.timeout, "timeout", 5*time.Second, "how long to wait for a connection or a reply")
	flags.BoolVar(&a.json, "json", false, "print JSON, one object a line")

	root.AddCommand(a.doctorCommand(), a.statusCommand(), a.unknownCommand(), a.resolveCommand(), a.flowsCommand(), a.eraseCommand(),
		a.locksCommand(), a.revokeCommand(), a.runCommand())
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)

	err := root.ExecuteContext(ctx)
	switch exit, chosen := errors.AsType[exitError](err); {
	case chosen:
		if exit.cause != nil {
			fmt.Fprintln(stderr, "onceward:", errorLine(exit.cause))
		}
		return exit.code
	case err == nil:
		return 0
	case errors.Is(err, errUnsafe):
		return exitUnsafe
	default:
		fmt.Fprintln(stderr, "onceward:", errorLine(err))
		return exitFailed
	}
}
