package sqlrig

import (
	"context"
	"os"
	"os/exec"
	"syscall"
)

// nobody is the conventional ID of the user and the group that own nothing.
const nobody = 65534

// confined returns a command that works in dir, dies with this process, and is not root, which PostgreSQL refuses.
func confined(dir, program string, args ...string) (*exec.Cmd, error) {
	cmd := exec.CommandContext(context.Background(), program, args...)
	cmd.Dir = dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() != 0 {
		return cmd, nil
	}
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	return cmd, os.Chown(dir, nobody, nobody)
}

func keepUser(cmd *exec.Cmd) { cmd.SysProcAttr.Credential = nil }
