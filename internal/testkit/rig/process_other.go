//go:build !linux

package rig

import (
	"os"
	"os/exec"
)

var pauseSignal, resumeSignal os.Signal

func dieWithParent(*exec.Cmd) {}

func isStopped(int) bool { return false }
