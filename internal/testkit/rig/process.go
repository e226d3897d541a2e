package rig

import (
	"os"
	"os/exec"
	"runtime"
	"sync"
	"testing"

	"github.com/onceward/onceward/internal/testkit/must"
)

// starting is held while a process is being started.
var starting sync.Mutex

// A process is a server or a child, which ends with the test process at the latest.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	err    error // set before exited is closed
}

func startProcess(t testing.TB, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{cmd: cmd, exited: make(chan struct{})}
	dieWithParent(cmd)
	started := make(chan error)
	go func() {
		// The kernel ties the process to the thread that started it, so keep the thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		starting.Lock()
		err := cmd.Start()
		starting.Unlock()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
		}
	}()
	must.OK(t, <-started)
	return p
}

// Kill ends the process with no chance to clean up, and waits until it is gone.
func (p *process) Kill() {
	_ = p.cmd.Process.Kill() // it may have exited already
	<-p.exited
}

// Running reports whether the process exists, paused or not.
func (p *process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Pause freezes the process with SIGSTOP.
func (p *process) Pause(t testing.TB) {
	t.Helper()
	p.signal(t, pauseSignal)
	Eventually(t, "the process has stopped", func() bool { return !p.Running() || isStopped(p.cmd.Process.Pid) })
}

// Resume undoes Pause.
func (p *process) Resume(t testing.TB) {
	t.Helper()
	p.signal(t, resumeSignal)
}

func (p *process) signal(t testing.TB, signal os.Signal) {
	t.Helper()
	if signal == nil {
		t.Skip("the rig pauses processes only on Linux")
	}
	must.OK(t, p.cmd.Process.Signal(signal))
}

// Pid is the ID of the process.
func (p *process) Pid() int { return p.cmd.Process.Pid }
