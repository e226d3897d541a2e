//go:build !linux

package sqlrig

import (
	"context"
	"os/exec"
)

// confined returns a command that works in dir.
func confined(dir, program string, args ...string) (*exec.Cmd, error) {
	cmd := exec.CommandContext(context.Background(), program, args...)
	cmd.Dir = dir
	return cmd, nil
}

func keepUser(*exec.Cmd) {}
