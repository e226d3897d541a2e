package rig

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/onceward/onceward/internal/testkit/must"
)

const (
	roleVariable       = "ONCEWARD_TEST_ROLE"
	deploymentVariable = "ONCEWARD_TEST_DEPLOYMENT"
)

// A Role is a part of a test that runs in a process of its own.
type Role struct{ name string }

var roles = map[string]func(d *Deployment, args []string) error{}

// NewRole declares a role; call it to initialise a package-level variable. The
// function talks to its parent in lines, on standard input and output.
func NewRole(name string, run func(d *Deployment, args []string) error) Role {
	if roles[name] != nil {
		panic("rig: two roles are named " + name)
	}
	roles[name] = run
	return Role{name}
}

func play(name string) (exitCode int) {
	var d *Deployment
	err := json.Unmarshal([]byte(os.Getenv(deploymentVariable)), &d)
	if err == nil {
		err = roles[name](d, os.Args[1:])
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		return 1
	}
	return 0
}

// A Child is the test binary, run again to play a [Role].
type Child struct {
	*process

	stdin          io.Writer
	stdout, stderr output
}

// Start runs the role in a new process, which is killed when the test ends.
// The child gets d, which may be nil, with the same Prefix.
func (r Role) Start(t testing.TB, d *Deployment, args ...string) *Child {
	t.Helper()
	if shared.running == nil {
		t.Fatal("rig: a role needs a TestMain that calls rig.Main")
	}
	binary, err := os.Executable()
	must.OK(t, err)
	deployment, err := json.Marshal(d)
	must.OK(t, err)
	c := new(Child)
	cmd := exec.Command(binary, args...)
	cmd.Env = append(os.Environ(), roleVariable+"="+r.name, deploymentVariable+"="+string(deployment), "GORACE=atexit_sleep_ms=0")
	cmd.Stdout, cmd.Stderr = &c.stdout, &c.stderr
	c.stdin, err = cmd.StdinPipe()
	must.OK(t, err)
	c.process = startProcess(t, cmd)
	t.Cleanup(func() {
		c.Kill()
		// A killed child has no exit code to tell of a race or a panic.
		if stderr := c.stderr.String(); strings.Contains(stderr, "DATA RACE") || strings.Contains(stderr, "panic:") {
			t.Errorf("child %s:\n%s", r.name, stderr)
		}
	})
	return c
}

// Send writes a line to the child's standard input.
func (c *Child) Send(t testing.TB, line string) {
	t.Helper()
	if _, err := fmt.Fprintln(c.stdin, line); err != nil {
		t.Fatalf("rig: writing to a child: %v\n%s", err, &c.stderr)
	}
}

// Line waits for the next line that the child prints.
func (c *Child) Line(t testing.TB) (line string) {
	t.Helper()
	Eventually(t, "the child prints a line", func() (ok bool) {
		running := c.Running()
		if line, ok = c.stdout.nextLine(); !ok && !running {
			t.Fatalf("rig: the child ended (%v) instead of printing a line\n%s", c.err, &c.stderr)
		}
		return ok
	})
	return line
}

// Wait waits for the child to succeed, and returns [Child.Lines].
func (c *Child) Wait(t testing.TB) []string {
	t.Helper()
	<-c.exited
	if c.err != nil {
		t.Fatalf("rig: the child failed: %v\n%s", c.err, &c.stderr)
	}
	return c.Lines()
}

// Lines returns the lines that the child has printed and that were not yet read.
func (c *Child) Lines() (lines []string) {
	for line, ok := c.stdout.nextLine(); ok; line, ok = c.stdout.nextLine() {
		lines = append(lines, line)
	}
	return lines
}

// output takes all that a child writes, so that the child never blocks on a pipe.
type output struct {
	mu     sync.Mutex
	unread []byte
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.unread = append(o.unread, p...)
	return len(p), nil
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return string(o.unread)
}

func (o *output) nextLine() (string, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	line, rest, found := bytes.Cut(o.unread, []byte("\n"))
	if !found {
		return "", false
	}
	o.unread = rest
	return string(line), true
}
