//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lock"
)

var wrapper = rig.NewRole("wrapper", func(d *rig.Deployment, args []string) error {
	args = append([]string{"--url", d.Addrs[0], "--prefix", d.Prefix}, args...)
	fmt.Println("exit", run(context.Background(), args, os.Getenv, os.Stdin, os.Stdout, os.Stderr))
	return nil
})

func awaitDeath(t *testing.T, pid string) {
	rig.Eventually(t, "the process has ended", func() bool {
		stat, err := os.ReadFile("/proc/" + pid + "/stat")
		return err != nil || strings.Contains(string(stat), ") Z ")
	})
}

func TestRunPassesOnTheFenceTheStreamsAndTheExitCode(t *testing.T) {
	o := operate(t, rig.Shared(t, rig.Single))
	o.stdin = "hello\n"
	if p := o.try("run", "--lock", "a", "--", "sh", "-c", `cat; test "$ONCEWARD_FENCE" -gt 0 && exit 7`); p != (printed{7, "hello\n", ""}) {
		t.Errorf("got %+v", p)
	}
	for _, step := range []struct {
		args string
		code int
	}{
		{"--once k -- /no/such/program", exitNotFound}, {"--once k false", 1}, {"--once k false", 0},
		{"--lock a --once= true", exitRunFailed}, {"true", exitRunFailed},
	} {
		if p := o.try(append([]string{"run"}, strings.Fields(step.args)...)...); p.code != step.code {
			t.Errorf("%s: got %+v", step.args, p)
		}
	}
}

func TestRunStopsItsChild(t *testing.T) {
	d := rig.Shared(t, rig.Single)
	o := operate(t, d)
	start := func(name, script string) (*rig.Child, string) {
		child := wrapper.Start(t, d, "run", "--lock", name, "--lease", "3s", "--", "sh", "-c", script)
		return child, child.Line(t)
	}

	signalled, _ := start("a", `trap 'exit 9' TERM; echo $$; sleep 100 & wait`)
	for _, wait := range []string{"0", "50ms"} {
		fixture.Equal(t, "the exit code of a rival", o.try("run", "--lock", "a", "--wait", wait, "true").code, exitBusy)
	}
	must.OK(t, syscall.Kill(signalled.Pid(), syscall.SIGTERM))
	fixture.Equal(t, "the end of a signalled child", signalled.Line(t), "exit 9")

	revoked, grandchild := start("b", `sleep 100 & echo $!; wait`)
	o.run("revoke", "b", decode[lockReport](o.run("locks", "b", "--json"))[0].Holder)
	fixture.Equal(t, "the end of a revoked child", revoked.Line(t), "exit 125")
	awaitDeath(t, grandchild)

	killed, child := start("c", `echo $$; exec sleep 100`)
	killed.Kill()
	awaitDeath(t, child)
}

func TestLocksShowsASemaphoresHolders(t *testing.T) {
	o := operate(t, rig.Shared(t, rig.Single))
	held := must.Get(must.Get(lock.NewSemaphore(o.service, 5, lock.Config{Label: "web-1"})).Acquire(t.Context(), "bank", 2))
	o.wantText(o.run("locks").stdout, "bank", "2 permits (3 free)", "web-1")
	o.run("revoke", "bank", held.ID())
	o.fails("not held", "revoke", "bank", "nobody")
	fixture.Is(t, held.Unlock(t.Context()), lock.ErrLost)
}
