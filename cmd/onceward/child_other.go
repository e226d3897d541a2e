//go:build !unix

package main

import "os/exec"

// supervise runs child, which shares our console and so its Ctrl-C.
func supervise(child *exec.Cmd) (code int, _ error) {
	err := child.Run()
	return child.ProcessState.ExitCode(), err
}
