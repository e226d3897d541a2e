//go:build unix

package main

import (
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// supervise runs child in a process group of its own, so that its children are killed with it. The group gets
// our signals and the terminal. It returns the exit code as a shell would give it.
func supervise(child *exec.Cmd) (code int, _ error) {
	child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	child.Cancel = func() error { return syscall.Kill(-child.Process.Pid, syscall.SIGKILL) }
	dieWithParent(child.SysProcAttr)
	runtime.LockOSThread() // for the kernel, the parent is the thread
	defer runtime.UnlockOSThread()

	if terminal, err := os.Open("/dev/tty"); err == nil {
		defer terminal.Close()
		fd := int(terminal.Fd())
		ours, _ := unix.Getpgid(0)
		if foreground, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP); err == nil && foreground == ours {
			child.SysProcAttr.Foreground, child.SysProcAttr.Ctty = true, fd
			// Ctrl-Z would leave the terminal to a stopped child, and taking it back must not stop us.
			signal.Ignore(syscall.SIGTSTP, syscall.SIGTTOU)
			defer unix.IoctlSetPointerInt(fd, unix.TIOCSPGRP, ours) //nolint:errcheck // The shell takes it back in any case.
		}
	}

	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2)
	defer close(signals)
	defer signal.Stop(signals)
	if err := child.Start(); err != nil {
		return 0, err
	}
	go func() {
		for received := range signals {
			_ = syscall.Kill(-child.Process.Pid, received.(syscall.Signal)) // it may have just ended
		}
	}()
	err := child.Wait()
	if status, ok := child.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), err
	}
	return child.ProcessState.ExitCode(), err
}
